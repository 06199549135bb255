// The user's source and the stage's own text, under the graph. They light up with the selection, and set it.
import { groupBy } from "../data/collections";
import type { GraphNode, Program } from "../data/program";
import type { ListingPacket } from "../schema";
import type { Select } from "./blocks";
import { div, fill, span } from "./dom";

interface Row {
  number: string;
  text: string;
  nodes: GraphNode[];
}

const ROW_HEIGHT = 17;
const LONGEST_ROW = 2000;

/** Only the rows in sight are in the page, so a text of any length scrolls freely. */
class Pane {
  private readonly heading = div("gx-heading");
  private readonly rowsInSight = div("gx-lines");
  private readonly spacer = div("", this.rowsInSight);
  private readonly scroller = div("gx-scroller gx-code", this.spacer);
  readonly element = div("gx-pane", this.heading, this.scroller);
  private rows: Row[] = [];
  private selected = new Set<GraphNode>();

  constructor(private readonly select: Select) {
    this.scroller.onscroll = () => this.paint();
  }

  show(title: string, rows: Row[]): void {
    this.rows = rows;
    this.element.hidden = !rows.length;
    fill(this.heading, title);
    this.spacer.style.height = `${rows.length * ROW_HEIGHT}px`;
  }

  highlight(selection: GraphNode[]): void {
    this.selected = new Set(selection);
    const main = this.rows.findIndex((row) => row.nodes.includes(selection[0]));
    const top = ROW_HEIGHT * (main >= 0 ? main : this.rows.findIndex((row) => this.isLit(row)));
    const { scrollTop, clientHeight } = this.scroller;
    if (top >= 0 && (top < scrollTop || top + ROW_HEIGHT > scrollTop + clientHeight)) {
      this.scroller.scrollTop = top - clientHeight / 2;
    }
    this.paint();
  }

  private isLit(row: Row): boolean {
    return row.nodes.some((node) => this.selected.has(node));
  }

  private paint(): void {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 10);
    const lines = this.rows.slice(first, first + 80).map((row) => {
      const state = this.isLit(row) ? "gx-lit" : row.nodes.length ? "gx-linked" : "";
      const text = row.text.length > LONGEST_ROW ? `${row.text.slice(0, LONGEST_ROW)} …` : row.text;
      const line = div(`gx-line ${state}`, span("gx-gutter", row.number), text);
      // Dragging over the text is for copying it.
      line.onclick = () =>
        row.nodes.length && getSelection()?.isCollapsed && this.select(row.nodes.map((node) => node.id));
      return line;
    });
    fill(this.rowsInSight, ...lines).style.transform = `translateY(${first * ROW_HEIGHT}px)`;
  }
}

export class Panes {
  readonly element: HTMLElement;
  listing: ListingPacket | undefined;
  private program: Program | undefined;
  private readonly source: Pane;
  private readonly text: Pane;

  constructor(select: Select) {
    [this.source, this.text] = [new Pane(select), new Pane(select)];
    this.element = div("gx-panes", this.source.element, this.text.element);
    this.element.hidden = true;
  }

  show(program: Program, listing: ListingPacket | undefined, stage: string): void {
    if (program === this.program && listing === this.listing) return;
    [this.program, this.listing] = [program, listing];
    this.element.hidden = !listing;
    const source = listing ? sourceRows(program) : [];
    this.source.show("Source", source);
    this.text.show(stage, listing && (listing.text || !source.length) ? textRows(program, listing) : []);
  }

  highlight(selection: GraphNode[]): void {
    if (this.element.hidden) return;
    this.source.highlight(selection);
    this.text.highlight(selection);
  }
}

function textRows(program: Program, listing: ListingPacket): Row[] {
  let line = 0;
  const byLine = groupBy(program.nodes, (node) => (line += listing.steps[node.index]));
  const lines = (listing.text || "There is no text for this stage.").split("\n");
  return lines.map((text, i) => ({ number: String(i + 1), text, nodes: byLine.get(i + 1) ?? [] }));
}

function sourceRows({ nodes, frames, files }: Program): Row[] {
  const byLine = groupBy(nodes, ({ source }) => `${frames[source]?.file} ${frames[source]?.line}`);
  return files.flatMap(({ name, lines }, file) =>
    lines.flatMap(([line, text], i) => {
      const row = { number: String(line), text, nodes: byLine.get(`${file} ${line}`) ?? [] };
      const gap = i === 0 ? `# ${name}` : lines[i - 1][0] < line - 1 ? "⋯" : "";
      return gap ? [{ number: "", text: gap, nodes: [] }, row] : [row];
    }),
  );
}
