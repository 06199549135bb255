// One open group's own small graph: written as DOT, and read back from Graphviz's "plain" output.
// It holds sizes only, never text, and always runs downwards.
import { type Point, type Size, sampleCurve } from "./geometry";

export interface Cell extends Size, Point {
  name: string;
  /** A `label` sits on a line. Lines come into the group at an `entry` and leave it at an `exit`. */
  role: "box" | "label" | "entry" | "exit";
  /** For an open group, its own sheet, which is solved before this one. */
  inside?: Sheet;
}

export interface End {
  cell: Cell;
  /** The entry or exit of `cell.inside` where the line goes on. */
  gate?: Cell;
}

export interface Stretch {
  from: End;
  to: End;
  /** In half ranks: labels have the ranks between those of the boxes. */
  length: number;
  weight: number;
  points: Point[];
}

const POINTS_PER_INCH = 72;
/** Beyond this many lines, Graphviz is told to try less hard. */
const CROWDED = 400;

export class Sheet implements Size {
  width = 0;
  height = 0;
  readonly cells: Cell[] = [];
  private readonly stretches = new Map<string, Stretch>();

  add(role: Cell["role"], { width, height }: Size, inside?: Sheet): Cell {
    const cell = { name: `n${this.cells.length}`, role, width, height, x: 0, y: 0, inside };
    this.cells.push(cell);
    return cell;
  }

  /** A line between two cells. Lines that leave from or lead to a border are shared. */
  join(from: End, to: End, length: number, weight: number): Stretch {
    const shared = from.gate || to.gate || from.cell.role === "entry" || to.cell.role === "exit";
    const ends = [from.cell, from.gate, to.cell, to.gate].map((cell) => cell?.name).join();
    const key = shared ? ends : String(this.stretches.size);
    if (!this.stretches.has(key)) this.stretches.set(key, { from, to, length, weight, points: [] });
    return this.stretches.get(key)!;
  }

  toDot(): string {
    const effort = this.stretches.size > CROWDED ? "nslimit=2 nslimit1=2 mclimit=0.2" : "nslimit=40";
    const splines = this.stretches.size > 4 * CROWDED ? "line" : "spline";
    const lines = [
      `digraph { graph [ranksep=0.17 nodesep=0.2 splines=${splines} ${effort}]`,
      'node [shape=box fixedsize=true label=""] edge [dir=none]',
      ...this.cells.map((cell) => `${cell.name} [${cellAttributes(cell)}]`),
    ];
    for (const [role, rank] of Object.entries({ entry: "source", exit: "sink" })) {
      const names = this.cells.filter((cell) => cell.role === role).map((cell) => cell.name);
      if (names.length) lines.push(`{ rank=${rank} ${names.join(" ")} }`);
    }
    [...this.stretches.values()].forEach(({ from, to, length, weight }, i) => {
      // The plain format has no ids for edges, but it does repeat their styles.
      lines.push(`${port(from, "s")} -> ${port(to, "n")} [minlen=${length} weight=${weight} style=e${i}]`);
    });
    return `${lines.join("\n")}\n}`;
  }

  /** Takes Graphviz's answer, and puts a margin around it that is at least `least` in size. */
  solve(
    plain: string,
    margin: { top: number; left: number; right: number; bottom: number },
    least: Size,
  ): void {
    const rows = plain
      .replaceAll("\\\n", "")
      .split("\n")
      .map((line) => line.split(" "));
    const [width, height] = rows[0].slice(2).map((inches) => Number(inches) * POINTS_PER_INCH);
    this.width = 2 * Math.ceil(Math.max(width + margin.left + margin.right, least.width) / 2);
    this.height = Math.ceil(Math.max(height + margin.top + margin.bottom, least.height));
    const left = margin.left + (this.width - width - margin.left - margin.right) / 2;
    const point = (row: string[], at: number): Point => ({
      x: left + Number(row[at]) * POINTS_PER_INCH,
      y: margin.top + height - Number(row[at + 1]) * POINTS_PER_INCH,
    });
    const stretches = [...this.stretches.values()];
    for (const row of rows) {
      if (row[0] === "node") Object.assign(this.cells[Number(row[1].slice(1))], point(row, 2));
      if (row[0] !== "edge") continue;
      const controls = Array.from({ length: Number(row[3]) }, (_, i) => point(row, 4 + 2 * i));
      stretches[Number(row.at(-2)!.slice(1))].points = sampleCurve(controls);
    }
    for (const stretch of stretches) this.anchor(stretch);
  }

  /** Makes a line start and end exactly where its neighbours on other sheets do. */
  private anchor({ from, to, points }: Stretch): void {
    const at = ({ cell, gate }: End, side: number): Point => ({
      x: gate ? cell.x - cell.width / 2 + gate.x : cell.x,
      y: cell.y + (side * cell.height) / 2,
    });
    const [start, end] = [at(from, 1), at(to, -1)];
    if (points.length < 2) points.push(start, end);
    if (isPinned(from)) points[0] = start;
    if (isPinned(to)) points[points.length - 1] = end;
  }
}

function isPinned({ cell, gate }: End): boolean {
  return gate !== undefined || cell.role !== "box";
}

function port(end: End, compass: "n" | "s"): string {
  if (end.gate) return `${end.cell.name}:x${slot(end.gate)}:${compass}`;
  return isPinned(end) ? `${end.cell.name}:${compass}` : end.cell.name;
}

/** Gates lie on a grid of this pitch, so that each has a cell of its own in the group's table. */
const PITCH = 4;
const WIDEST_TABLE_CELL = 60_000;

function slot(gate: Cell): number {
  return Math.floor(gate.x / PITCH);
}

function cellAttributes({ width, height, inside }: Cell): string {
  const size = `width=${(width / POINTS_PER_INCH).toFixed(3)} height=${(height / POINTS_PER_INCH).toFixed(3)}`;
  const gates = inside?.cells.filter((cell) => cell.role === "entry" || cell.role === "exit") ?? [];
  if (!gates.length) return size;
  // An open group is a one-row table with a narrow named cell under each of its gates.
  const tall = Math.min(height, WIDEST_TABLE_CELL);
  const td = (wide: number, name = "") =>
    `<td ${name} width="${wide}" height="${tall}" fixedsize="true"></td>`;
  let [row, x] = ["", 0];
  const skipTo = (stop: number) => {
    for (; x < stop; x += Math.min(stop - x, WIDEST_TABLE_CELL))
      row += td(Math.min(stop - x, WIDEST_TABLE_CELL));
  };
  for (const at of [...new Set(gates.map(slot))].sort((a, b) => a - b)) {
    skipTo(at * PITCH);
    row += td(PITCH, `port="x${at}"`);
    x += PITCH;
  }
  skipTo(width);
  const table = `<table border="0" cellborder="0" cellspacing="0" cellpadding="0"><tr>${row}</tr></table>`;
  return `${size} margin=0 label=<${table}>`;
}
