// One open group's own small graph. It holds sizes only, never text, and always runs downwards.
// Graphviz is asked twice: for the ranks, and, once each long line has a waypoint in every rank that it passes,
// for the order and the x of everything. The y of each rank and the curves are ours; see route.ts.
import { bisectLeft, extent, sort } from "d3-array";
import { obtain, unique } from "../data/collections";
import { type Solver, findColumns, findDepths } from "./dot";
import { type Point, type Rect, type Size, corner } from "./geometry";
import { route } from "./route";

export interface Cell extends Rect {
  name: string;
  /** A `label` sits on a line. Lines come into the group at an `entry` and leave it at an `exit`. */
  role: "box" | "label" | "entry" | "exit" | "waypoint";
  rank: number;
  /** Room that is kept free beside the cell, and the height of what stands there. */
  room: { left: number; right: number; height: number };
  /** For an open group, its own sheet. */
  inside?: Sheet;
}

/** At an open group, the line goes on inside from the `gate`. */
export type End = { cell: Cell; gate?: Cell };
/** The `weight` is how much it matters that the line is short and straight. */
export type Step = { from: End; to: End; weight: number };
export type Stretch = Step & { waypoints: Cell[]; points: Point[] };
type Margin = Record<"top" | "left" | "right" | "bottom", number>;

export class Sheet {
  readonly cells: Cell[] = [];
  /** The entries and exits, by what shares them. */
  readonly gates = new Map<string, Cell>();
  private readonly stretches = new Map<string, Stretch>();
  private readonly order = new Map<string, Step>();
  private readonly labels = new Map<Cell, Step>();

  add(role: Cell["role"], { width, height }: Size = { width: 0, height: 0 }, rank = 0): Cell {
    const room = { left: 0, right: 0, height: 0 };
    this.cells.push({ name: `n${this.cells.length}`, role, rank, width, height, x: 0, y: 0, room });
    return this.cells.at(-1)!;
  }

  /** A line between two cells, which are to lie in that order unless it runs `backwards`. */
  connect(step: Step, backwards: boolean, label?: Cell): Stretch[] {
    if (!backwards) this.order.set(`${step.from.cell.name} ${step.to.cell.name}`, step);
    if (!label) return [this.join(step)];
    this.labels.set(label, step);
    const before = this.join({ ...step, to: { cell: label } });
    return [before, this.join({ ...step, from: { cell: label }, weight: step.weight + 1 })];
  }

  /** Places the cells and routes the lines, inside a margin and in at least the given size. */
  async solve(solver: Solver, margin: Margin, least: Size): Promise<Size> {
    await this.rank(solver);
    const stretches = [...this.stretches.values()];
    const steps = stretches.flatMap((stretch) => this.divide(stretch));
    await findColumns(this.cells, steps, solver);
    const sides = this.cells.flatMap(({ x, width, room }) => [
      x - width / 2 - room.left,
      x + width / 2 + room.right,
    ]);
    const [left = 0, right = 0] = extent(sides);
    const needed = right - left + margin.left + margin.right;
    const width = 2 * Math.ceil(Math.max(needed, least.width) / 2);
    for (const cell of this.cells) cell.x = Math.round(cell.x - left + margin.left + (width - needed) / 2);
    const bottom = route(this.cells, stretches, margin.top, least.height - margin.bottom);
    return { width, height: bottom + margin.bottom };
  }

  /** Brings this sheet, and those in it, into the coordinates of the whole picture. */
  moveTo({ x, y }: Point): void {
    for (const point of [...this.cells, ...[...this.stretches.values()].flatMap(({ points }) => points)])
      Object.assign(point, { x: point.x + x, y: point.y + y });
    for (const cell of this.cells) cell.inside?.moveTo(corner(cell));
  }

  /** Lines that leave from or lead to a border are shared. */
  private join(step: Step): Stretch {
    const { from, to } = step;
    const shared = from.gate || to.gate || from.cell.role === "entry" || to.cell.role === "exit";
    const ends = [from.cell, from.gate, to.cell, to.gate].map((cell) => cell?.name).join();
    const key = shared ? ends : String(this.stretches.size);
    return obtain(this.stretches, key, () => ({ ...step, waypoints: [], points: [] }));
  }

  /** Graphviz ranks all but the labels. They get ranks of their own, each just above its line's end. */
  private async rank(solver: Solver): Promise<void> {
    const ranked = this.cells.filter((cell) => cell.role !== "label");
    const depths = await findDepths(ranked, [...this.order.values()], solver);
    for (const [label, { from, to }] of this.labels) {
      const start = depths.get(from.cell)!;
      const end = depths.get(to.cell)!;
      depths.set(label, end > start ? end - 1 : start + 1);
    }
    const levels = sort(unique(depths.values()));
    for (const [cell, depth] of depths) cell.rank = bisectLeft(levels, depth);
  }

  /** Gives a line its waypoints, from top to bottom, and returns its steps from each rank to the next. */
  private divide({ from, to, weight, waypoints }: Stretch): Step[] {
    const upwards = to.cell.rank <= from.cell.rank;
    const [first, last] = upwards ? [to.cell.rank, from.cell.rank] : [from.cell.rank + 1, to.cell.rank - 1];
    for (let rank = first; rank <= last && from.cell !== to.cell; rank++)
      waypoints.push(this.add("waypoint", { width: 1, height: 0 }, rank));
    const ways = waypoints.map((cell): End => ({ cell }));
    const chain = upwards ? ways : [from, ...ways, to];
    const steps = chain.slice(1).map((end, i) => {
      const between = end.cell.role === "waypoint" && chain[i].cell.role === "waypoint";
      return { from: chain[i], to: end, weight: between ? 16 : ways.length ? 1 : weight };
    });
    if (!upwards || ways.length < 2) return steps;
    const top = { from: { cell: to.cell }, to: ways[1], weight: 1 };
    return [...steps, top, { from: ways.at(-2)!, to: { cell: from.cell }, weight: 1 }];
  }
}
