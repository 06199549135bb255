// Gives each rank its y, and draws the lines. A line runs straight down within a rank, at an x that Graphviz
// has kept free for it, and bends only in the gaps between ranks. So it never crosses a box.
import { group, max, minIndex, range, sort } from "d3-array";
import { type Point, clamp } from "./geometry";
import type { Cell, End, Stretch } from "./sheet";

/** The distance between lines where they meet one box. */
const PITCH = 12;
const CLEARANCE = 10;
const ARROW = 6;
const TURN = 9;
const SAMPLES = 24;

type Band = Record<"top" | "bottom", number>;

/** Returns the y at which the last rank ends, which is at least `leastBottom`. */
export function route(cells: Cell[], stretches: Stretch[], top: number, leastBottom: number): number {
  const fromLeft = sort(cells, (cell) => cell.x);
  const ranks = group(fromLeft, (cell) => cell.rank);
  for (const stretch of stretches) if (!isUpward(stretch)) straighten(stretch, ranks);
  const starts = spread(stretches, "from", (s) => s.waypoints.at(isUpward(s) ? -1 : 0)?.x ?? centre(s.to));
  const ends = spread(stretches, "to", (s) => s.waypoints.at(isUpward(s) ? 0 : -1)?.x ?? starts.get(s)!);
  const columns = (s: Stretch) => [starts.get(s)!, ...s.waypoints.map(({ x }) => x), ends.get(s)!];

  const sways = Array<number>(ranks.size).fill(0);
  for (const stretch of stretches.filter((each) => !isUpward(each))) {
    for (let i = 1, rank = stretch.from.cell.rank, xs = columns(stretch); i < xs.length; i++, rank++)
      sways[rank] = Math.max(sways[rank], Math.abs(xs[i] - xs[i - 1]));
  }
  const bands: Band[] = [];
  const holds = (rank: number, role: Cell["role"]) => !!ranks.get(rank)?.some((cell) => cell.role === role);
  for (let rank = 0, y = top; rank < ranks.size; rank++) {
    const members = ranks.get(rank)!;
    const height = max(members, (cell) => Math.max(cell.height, cell.room.height))!;
    if (holds(rank, "exit")) y = Math.max(y, leastBottom);
    for (const cell of members) cell.y = y + height / 2;
    bands.push({ top: y, bottom: y + height });
    // The farther a line must move sideways in a gap, the more room it gets.
    const least = holds(rank, "box") && holds(rank + 1, "box") ? 20 : holds(rank + 1, "label") ? 7 : 14;
    y += height + Math.round(Math.max(least, Math.min(36, least / 2 + 1.2 * Math.sqrt(sways[rank]))));
  }
  for (const stretch of stretches) {
    const from = stretch.from.cell;
    const to = stretch.to.cell;
    const xs = columns(stretch);
    const start = { x: xs[0], y: from.y + from.height / 2 };
    const end = { x: xs.at(-1)!, y: to.y - to.height / 2 };
    stretch.points = [start, ...(isUpward(stretch) ? around : down)(stretch, xs, bands), end];
  }
  return Math.max(bands.at(-1)?.bottom ?? top, leastBottom);
}

function isUpward({ from, to }: Stretch): boolean {
  return to.cell.rank <= from.cell.rank;
}

function centre({ cell, gate }: End): number {
  return gate ? cell.x - cell.width / 2 + gate.x : cell.x;
}

/** Moves a line's waypoints over one of its ends where there is room, so that it bends once and not twice. */
function straighten({ from, to, waypoints }: Stretch, ranks: Map<number, Cell[]>): void {
  let [low, high] = [-Infinity, Infinity];
  for (const waypoint of waypoints) {
    const rank = ranks.get(waypoint.rank)!;
    const at = rank.indexOf(waypoint);
    const [left, right] = [rank[at - 1], rank[at + 1]];
    if (left) low = Math.max(low, left.x + left.width / 2 + left.room.right + CLEARANCE);
    if (right) high = Math.min(high, right.x - right.width / 2 - right.room.left - CLEARANCE);
  }
  const miss = (end: End) => Math.abs(clamp(centre(end), low, high) - centre(end));
  const slack = ({ cell, gate }: End) => (gate || cell.role !== "box" ? 0 : cell.width / 4);
  const end = [to, from].find((each) => low <= high && miss(each) <= slack(each));
  if (end) for (const waypoint of waypoints) waypoint.x = clamp(centre(end), low, high);
}

/** The x at which each line meets the cell at one of its ends: near where it is heading, and apart from others. */
function spread(
  stretches: Stretch[],
  side: "from" | "to",
  heading: (stretch: Stretch) => number,
): Map<Stretch, number> {
  const xs = new Map(stretches.map((stretch) => [stretch, centre(stretch[side])]));
  const free = stretches.filter((stretch) => !stretch[side].gate && stretch[side].cell.role === "box");
  for (const [cell, lines] of group(free, (stretch) => stretch[side].cell)) {
    lines.sort((a, b) => heading(a) - heading(b));
    const widest = Math.max(0, cell.width / 2 - 14);
    const reach = cell.inside
      ? widest
      : Math.min(widest, Math.max(cell.width / 4, (lines.length * PITCH) / 2));
    const pitch = Math.min(side === "to" ? 2 * PITCH : PITCH, (2 * reach) / Math.max(1, lines.length - 1));
    const wanted = lines.map((line) => clamp(heading(line), cell.x - reach, cell.x + reach));
    // The line that runs straightest keeps its place, and the others make way.
    const pivot = minIndex(lines, (line) => Math.abs(heading(line) - cell.x));
    const last = lines.length - 1;
    const fit = (x: number, i: number) =>
      clamp(x, cell.x - reach + i * pitch, cell.x + reach - (last - i) * pitch);
    wanted[pivot] = fit(wanted[pivot], pivot);
    for (let i = pivot + 1; i <= last; i++) wanted[i] = fit(Math.max(wanted[i], wanted[i - 1] + pitch), i);
    for (let i = pivot - 1; i >= 0; i--) wanted[i] = fit(Math.min(wanted[i], wanted[i + 1] - pitch), i);
    const gates = cell.inside?.cells.filter(({ role }) => role === (side === "to" ? "entry" : "exit")) ?? [];
    const atGate = (x: number) => gates.some((gate) => Math.abs(centre({ cell, gate }) - x) < PITCH / 2);
    lines.forEach((line, i) => xs.set(line, atGate(wanted[i]) ? wanted[i] - PITCH : wanted[i]));
  }
  return xs;
}

function down({ from, to }: Stretch, xs: number[], bands: Band[]): Point[] {
  return xs.slice(1).flatMap((x, i) => {
    const rank = from.cell.rank + i;
    const arrow = i === xs.length - 2 && to.cell.role === "box" && !to.gate;
    return bend({ x: xs[i], y: bands[rank].bottom }, { x, y: bands[rank + 1].top - (arrow ? ARROW : 0) });
  });
}

/** Out at the bottom, up along the waypoints, and in at the top. */
function around({ from, to }: Stretch, xs: number[], bands: Band[]): Point[] {
  const way = xs.length > 2 ? xs.slice(1, -1).reverse() : [to.cell.x + to.cell.width / 2 + ARROW];
  const floor = bands[from.cell.rank].bottom;
  const ceiling = bands[to.cell.rank].top - ARROW / 2;
  const up = way.slice(1).flatMap((x, i) => {
    const rank = from.cell.rank - i;
    return bend({ x: way[i], y: bands[rank].top }, { x, y: bands[rank - 1].bottom });
  });
  const out = bend({ x: xs[0], y: floor }, { x: way[0], y: floor }, TURN);
  return [...out, ...up, ...bend({ x: way.at(-1)!, y: ceiling }, { x: xs.at(-1)!, y: ceiling }, -TURN)];
}

/** Points along a curve that is upright at both ends: an S, or with `dip` a U that goes that far down. */
export function bend(from: Point, to: Point, dip = 0): Point[] {
  if (from.x === to.x) return [from, to];
  const half = (to.y - from.y) / 2;
  const leave = from.y + (half || (4 * dip) / 3);
  const arrive = to.y - (half || (-4 * dip) / 3);
  return range(SAMPLES + 1).map((step) => {
    const t = (1 - Math.cos((Math.PI * step) / SAMPLES)) / 2;
    const at = (a: number, b: number, c: number, d: number) =>
      (1 - t) ** 3 * a + 3 * (1 - t) * t * ((1 - t) * b + t * c) + t ** 3 * d;
    return { x: at(from.x, from.x, to.x, to.x), y: at(from.y, leave, arrive, to.y) };
  });
}
