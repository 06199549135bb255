// The blocks that an overlay is made of. The viewer knows these, and no analysis.
import { figure } from "../data/format";
import type { Block, Grid, Row, Table } from "../schema";
import { chart } from "./chart";
import { type Child, button, div, fill, h, span } from "./dom";

export type Select = (ids: string[]) => void;

const ROWS_AT_A_TIME = 12;

export function renderBlock(block: Block, select: Select): HTMLElement {
  switch (block.block) {
    case "text":
      return h(block.code ? "pre" : "p", {}, block.text);
    case "facts":
      return section(block.title, facts(block.items));
    case "table":
      return section(block.title, table(block, select));
    case "chart":
      return section(block.title, chart(block, select));
    case "grid":
      return section(block.title, grid(block));
  }
}

export function section(title: string, ...children: Child[]): HTMLElement {
  return div("gx-section", title && div("gx-heading", title), ...children);
}

export function facts(items: [string, Child][]): HTMLElement {
  return div("gx-facts", ...items.flatMap(([name, value]) => [span("gx-quiet", name), span("", value)]));
}

/** Rows that are shown a batch at a time, so that a long list costs no more than a short one. */
export function batches<T>(
  holder: HTMLElement,
  items: readonly T[],
  render: (item: T) => Node,
  size = ROWS_AT_A_TIME,
): HTMLElement {
  let shown = 0;
  const more = button("gx-link", "", showMore);
  function showMore(): void {
    holder.append(...items.slice(shown, (shown += size)).map(render));
    fill(more, `${figure(items.length - shown)} more`).hidden = shown >= items.length;
    size *= 2;
  }
  fill(holder);
  showMore();
  return more;
}

function table({ columns, rows, units }: Table, select: Select): HTMLElement {
  const numeric = columns.map((_, i) => rows.some((row) => typeof row.cells[i] === "number"));
  const align = (i: number) => (numeric[i] ? "gx-number" : "");
  const body = h("tbody");
  const foot = div("");

  const renderRow = (row: Row) => {
    const cells = row.cells.map((cell, i) => {
      const text = typeof cell === "number" ? figure(cell, units[i]) : (cell ?? "unknown");
      return h("td", { className: `${align(i)} ${cell === null ? "gx-quiet" : ""}` }, text);
    });
    const element = h("tr", {}, ...cells);
    if (!row.nodes.length) return element;
    element.tabIndex = 0;
    element.onclick = () => {
      for (const other of body.children) other.ariaSelected = String(other === element);
      select(row.nodes);
    };
    element.onkeydown = (event) => void (event.key === "Enter" && element.click());
    return element;
  };
  const sortBy = (i: number) => {
    const descending = heads[i].ariaSort ? heads[i].ariaSort === "ascending" : numeric[i];
    heads.forEach((head, k) => (head.ariaSort = k !== i ? null : descending ? "descending" : "ascending"));
    const sorted = rows.toSorted((a, b) => compare(a.cells[i], b.cells[i], descending ? -1 : 1));
    fill(foot, batches(body, sorted, renderRow));
  };
  const heads = columns.map((name, i) =>
    h(
      "th",
      { className: align(i) },
      button("", "Sort", () => sortBy(i), name),
    ),
  );
  fill(foot, batches(body, rows, renderRow));
  return div("gx-table", h("table", {}, h("thead", {}, h("tr", {}, ...heads)), body), foot);
}

/** Unknown figures come last in either order. */
function compare(a: Row["cells"][number], b: Row["cells"][number], sign: number): number {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * String(a).localeCompare(String(b), "en", { numeric: true });
}

function grid({ cells, row_label, column_label }: Grid): HTMLElement {
  const tiles = div("gx-grid", ...cells.flat().map((text) => span("", text)));
  tiles.style.gridTemplateColumns = `repeat(${cells[0]?.length || 1}, 1fr)`;
  const axes = [row_label && `↓ ${row_label}`, column_label && `→ ${column_label}`].filter(Boolean);
  return div("", div("gx-quiet", axes.join("   ")), tiles);
}
