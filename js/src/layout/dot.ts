// The two questions that a sheet asks Graphviz, and reading the "plain" output that answers them.
import { groupBy, unique } from "../data/collections";
import type { Point } from "./geometry";
import type { Cell, End, Step } from "./sheet";

const POINTS_PER_INCH = 72;
/** Beyond this many steps, Graphviz is told to try less hard. */
const CROWDED = 1500;
const WIDEST_TABLE_CELL = 60_000;

export function toDot(question: "ranks" | "places", cells: Cell[], steps: Step[]): string {
  const sized = question === "places";
  const effort = !sized
    ? "nslimit=0 mclimit=0.01"
    : steps.length > CROWDED
      ? "nslimit=1 mclimit=0.2"
      : "nslimit=20";
  const lines = [
    `digraph { graph [nodesep=0.17 splines=none ${effort}] node [shape=box fixedsize=true label=""]`,
    ...cells.map((cell) => `${cell.name} ${sized ? attributes(cell) : ""}`),
  ];
  const rankOf = ({ role, rank }: Cell) =>
    sized ? rank : role === "entry" ? "source" : role === "exit" ? "sink" : "";
  for (const [rank, members] of groupBy(cells, rankOf)) {
    if (rank !== "")
      lines.push(`{ rank=${sized ? "same" : rank} ${members.map((cell) => cell.name).join(" ")} }`);
    // A chain of spare nodes holds parts that are not connected to the ranks they were given.
    if (sized)
      lines.push(`{ rank=same ${members[0].name} r${rank} [width=0] } r${rank} -> r${Number(rank) + 1}`);
  }
  for (const { from, to, weight } of steps) {
    const [tail, head] = [from, to].map((end) => (sized ? port(end) : end.cell.name));
    lines.push(`${tail} -> ${head} [weight=${weight}]`);
  }
  return `${lines.join("\n")}\n}`;
}

/** The centre of each cell and the room beside it, with y growing upwards. */
export function readPlaces(plain: string): Point[] {
  const places: Point[] = [];
  for (const [, index, x, y] of plain.matchAll(/^node n(\d+) (\S+) (\S+)/gm)) {
    places[Number(index)] = { x: Number(x) * POINTS_PER_INCH, y: Number(y) * POINTS_PER_INCH };
  }
  return places;
}

function gatesOf({ inside }: Cell): Cell[] {
  return inside?.cells.filter(({ role }) => role === "entry" || role === "exit") ?? [];
}

function hasPorts(cell: Cell): boolean {
  return cell.room.left !== cell.room.right || gatesOf(cell).length > 0;
}

/** Where a line meets a cell, counted from the left of its room, on a grid that keeps ports apart. */
function portX({ cell, gate }: End): number {
  return 2 * Math.floor((cell.room.left + (gate ? gate.x : cell.width / 2)) / 2);
}

function port(end: End): string {
  return hasPorts(end.cell) ? `${end.cell.name}:x${portX(end)}` : end.cell.name;
}

/** A cell whose lines do not all aim at its middle is a one-row table, with a narrow named column at each port. */
function attributes(cell: Cell): string {
  const width = cell.room.left + cell.width + cell.room.right;
  const size = `width=${(width / POINTS_PER_INCH).toFixed(3)}`;
  if (!hasPorts(cell)) return `[${size}]`;
  const column = (wide: number, name = "") =>
    `<td ${name} width="${wide}" height="36" fixedsize="true"></td>`;
  let [row, x] = ["", 0];
  const skipTo = (stop: number) => {
    for (; stop - x >= 1; x += Math.min(stop - x, WIDEST_TABLE_CELL))
      row += column(Math.min(stop - x, WIDEST_TABLE_CELL));
  };
  for (const at of unique([undefined, ...gatesOf(cell)].map((gate) => portX({ cell, gate }))).sort(
    (a, b) => a - b,
  )) {
    skipTo(at - 1);
    row += column(2, `port="x${at}"`);
    x += 2;
  }
  skipTo(Math.floor(width));
  return `[${size} margin=0 label=<<table border="0" cellspacing="0" cellpadding="0"><tr>${row}</tr></table>>]`;
}
