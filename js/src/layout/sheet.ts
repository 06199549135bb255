// One open group's own small graph. It holds sizes only, never text, and always runs downwards.
// Graphviz is asked twice: for the ranks, and, once each long line has a waypoint in every rank that it passes,
// for the order and the x of everything. The y of each rank and the curves are ours; see route.ts.
import { obtain, unique } from "../data/collections";
import { readPlaces, toDot } from "./dot";
import type { Point, Size } from "./geometry";
import { route } from "./route";

export type Solver = (dot: string) => Promise<string>;

export interface Cell extends Size, Point {
  name: string;
  /** A `label` sits on a line. Lines come into the group at an `entry` and leave it at an `exit`. */
  role: "box" | "label" | "entry" | "exit" | "waypoint";
  rank: number;
  /** Room that is kept free beside the cell, and the height of the cell and what stands there. */
  room: { left: number; right: number; height: number };
  /** For an open group, its own sheet, which is solved before this one. */
  inside?: Sheet;
}

export interface End {
  cell: Cell;
  /** The entry or exit of `cell.inside` where the line goes on. */
  gate?: Cell;
}

export interface Step {
  from: End;
  to: End;
  /** How much it matters that the line is short and straight. */
  weight: number;
}

export interface Stretch extends Step {
  /** From top to bottom. */
  waypoints: Cell[];
  points: Point[];
}

export interface Margin {
  top: number;
  left: number;
  right: number;
  bottom: number;
}

export class Sheet implements Size {
  width = 0;
  height = 0;
  readonly cells: Cell[] = [];
  private readonly stretches = new Map<string, Stretch>();
  private readonly order = new Map<string, Step>();
  private readonly labels = new Map<Cell, Step>();

  add(role: Cell["role"], { width, height }: Size, inside?: Sheet): Cell {
    const room = { left: 0, right: 0, height: 0 };
    const cell = { name: `n${this.cells.length}`, role, rank: 0, width, height, x: 0, y: 0, room, inside };
    this.cells.push(cell);
    return cell;
  }

  /** A line between two cells, which are to lie in that order unless it runs `backwards`. */
  connect(step: Step, backwards: boolean, labelSize?: Size): { stretches: Stretch[]; label?: Cell } {
    if (!backwards) this.order.set(`${step.from.cell.name} ${step.to.cell.name}`, step);
    if (!labelSize) return { stretches: [this.join(step)] };
    const label = this.add("label", labelSize);
    this.labels.set(label, step);
    const [before, after] = [
      { ...step, to: { cell: label } },
      { ...step, from: { cell: label }, weight: step.weight + 1 },
    ];
    return { stretches: [this.join(before), this.join(after)], label };
  }

  /** Places the cells and routes the lines, inside a margin and in at least the given size. */
  async solve(solver: Solver, margin: Margin, least: Size): Promise<void> {
    await this.rank(solver);
    const stretches = [...this.stretches.values()];
    const steps = stretches.flatMap((stretch) => this.divide(stretch));
    const places = readPlaces(await solver(toDot("places", this.cells, steps)));
    this.cells.forEach((cell, i) => (cell.x = places[i].x + (cell.room.left - cell.room.right) / 2));
    const left = this.cells.reduce(
      (x, cell) => Math.min(x, cell.x - cell.width / 2 - cell.room.left),
      Infinity,
    );
    const right = this.cells.reduce(
      (x, cell) => Math.max(x, cell.x + cell.width / 2 + cell.room.right),
      left,
    );
    const needed = (this.cells.length ? right - left : 0) + margin.left + margin.right;
    this.width = 2 * Math.ceil(Math.max(needed, least.width) / 2);
    for (const cell of this.cells)
      cell.x = Math.round(cell.x - left + margin.left + (this.width - needed) / 2);

    const bottom = route(this.cells, stretches, margin.top, least.height - margin.bottom);
    this.height = bottom + margin.bottom;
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
    const places = readPlaces(await solver(toDot("ranks", ranked, [...this.order.values()])));
    const depths = new Map(this.cells.map((cell, i) => [cell, -places[i]?.y]));
    for (const [label, { from, to }] of this.labels) {
      const [start, end] = [depths.get(from.cell)!, depths.get(to.cell)!];
      depths.set(label, end > start ? end - 1 : start + 1);
    }
    const levels = new Map(
      unique(depths.values())
        .sort((a, b) => a - b)
        .map((depth, rank) => [depth, rank]),
    );
    for (const [cell, depth] of depths) cell.rank = levels.get(depth)!;
  }

  /** Gives a line its waypoints, and returns its steps from each rank to the next. */
  private divide(stretch: Stretch): Step[] {
    const { from, to, weight } = stretch;
    const upwards = to.cell.rank <= from.cell.rank;
    const [first, last] = upwards ? [to.cell.rank, from.cell.rank] : [from.cell.rank + 1, to.cell.rank - 1];
    for (let rank = first; rank <= last && from.cell !== to.cell; rank++) {
      stretch.waypoints.push(Object.assign(this.add("waypoint", { width: 1, height: 0 }), { rank }));
    }
    const ways = stretch.waypoints.map((cell): End => ({ cell }));
    const chain = upwards ? ways : [from, ...ways, to];
    const steps = chain.slice(1).map((end, i) => {
      const between = end.cell.role === "waypoint" && chain[i].cell.role === "waypoint";
      return { from: chain[i], to: end, weight: between ? 16 : ways.length ? 1 : weight };
    });
    if (upwards && ways.length > 1) {
      steps.push({ from: { cell: to.cell }, to: ways[1], weight: 1 });
      steps.push({ from: ways.at(-2)!, to: { cell: from.cell }, weight: 1 });
    }
    return steps;
  }
}
