// Gives each rank its y, and draws the lines. A line runs straight down within a rank, at an x that Graphviz
// has kept free for it, and bends only in the gaps between ranks. So it never crosses a box.
import { groupBy } from "../data/collections";
import { type Point, bend, clamp } from "./geometry";
import type { Cell, End, Stretch } from "./sheet";

/** The distance between lines where they meet one box. */
const PITCH = 12;
const CLEARANCE = 10;
const ARROW = 6;
const TURN = 9;

interface Band {
  top: number;
  bottom: number;
}

/** Returns the y at which the last rank ends, which is at least `leastBottom`. */
export function route(cells: Cell[], stretches: Stretch[], top: number, leastBottom: number): number {
  const ranks = groupBy(
    cells.toSorted((a, b) => a.x - b.x),
    (cell) => cell.rank,
  );
  for (const stretch of stretches) if (!isUpward(stretch)) straighten(stretch, ranks);
  const starts = spread(
    stretches,
    "from",
    (s) => (isUpward(s) ? s.waypoints.at(-1) : s.waypoints[0])?.x ?? centre(s.to),
  );
  const ends = spread(
    stretches,
    "to",
    (s) => (isUpward(s) ? s.waypoints[0] : s.waypoints.at(-1))?.x ?? starts.get(s)!,
  );
  const columns = new Map(
    stretches.map((s) => [s, [starts.get(s)!, ...s.waypoints.map(({ x }) => x), ends.get(s)!]]),
  );

  const sways = Array<number>(ranks.size).fill(0);
  for (const [stretch, xs] of columns) {
    for (let i = 1, rank = stretch.from.cell.rank; i < xs.length && !isUpward(stretch); i++, rank++) {
      sways[rank] = Math.max(sways[rank], Math.abs(xs[i] - xs[i - 1]));
    }
  }
  const bands: Band[] = [];
  const holds = (rank: number, role: Cell["role"]) => !!ranks.get(rank)?.some((cell) => cell.role === role);
  for (let rank = 0, y = top; rank < ranks.size; rank++) {
    const members = ranks.get(rank)!;
    const height = members.reduce((most, cell) => Math.max(most, cell.height, cell.room.height), 0);
    if (holds(rank, "exit")) y = Math.max(y, leastBottom);
    for (const cell of members) cell.y = y + height / 2;
    bands.push({ top: y, bottom: y + height });
    // The farther a line must move sideways in a gap, the more room it gets.
    const least = holds(rank, "box") && holds(rank + 1, "box") ? 20 : holds(rank + 1, "label") ? 7 : 14;
    y += height + Math.round(Math.max(least, Math.min(36, least / 2 + 1.2 * Math.sqrt(sways[rank]))));
  }
  for (const [stretch, xs] of columns)
    stretch.points = (isUpward(stretch) ? around : down)(stretch, xs, bands);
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
  for (const [cell, lines] of groupBy(free, (stretch) => stretch[side].cell)) {
    lines.sort((a, b) => heading(a) - heading(b));
    const widest = Math.max(0, cell.width / 2 - 14);
    const reach = cell.inside
      ? widest
      : Math.min(widest, Math.max(cell.width / 4, (lines.length * PITCH) / 2));
    const pitch = Math.min(side === "to" ? 2 * PITCH : PITCH, (2 * reach) / Math.max(1, lines.length - 1));
    const wanted = lines.map((line) => clamp(heading(line), cell.x - reach, cell.x + reach));
    // The line that runs straightest keeps its place, and the others make way.
    const offsets = lines.map((line) => Math.abs(heading(line) - cell.x));
    const pivot = offsets.reduce((best, offset, i) => (offset < offsets[best] ? i : best), 0);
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
  const points = [{ x: xs[0], y: from.cell.y + from.cell.height / 2 }];
  for (let i = 1, rank = from.cell.rank; i < xs.length; i++, rank++) {
    const arrow = i === xs.length - 1 && to.cell.role === "box" && !to.gate ? ARROW : 0;
    points.push(
      ...bend({ x: xs[i - 1], y: bands[rank].bottom }, { x: xs[i], y: bands[rank + 1].top - arrow }),
    );
  }
  return [...points, { x: xs.at(-1)!, y: to.cell.y - to.cell.height / 2 }];
}

/** Out at the bottom, up along the waypoints, and in at the top. */
function around({ from, to, waypoints }: Stretch, xs: number[], bands: Band[]): Point[] {
  const way = waypoints.length ? waypoints.map(({ x }) => x) : [to.cell.x + to.cell.width / 2 + ARROW];
  const [floor, ceiling] = [bands[from.cell.rank].bottom, bands[to.cell.rank].top - ARROW / 2];
  const points = [
    { x: xs[0], y: from.cell.y + from.cell.height / 2 },
    ...bend({ x: xs[0], y: floor }, { x: way.at(-1)!, y: floor }, TURN),
  ];
  for (let i = way.length - 1, rank = from.cell.rank; i > 0; i--, rank--) {
    points.push(...bend({ x: way[i], y: bands[rank].top }, { x: way[i - 1], y: bands[rank - 1].bottom }));
  }
  points.push(...bend({ x: way[0], y: ceiling }, { x: xs.at(-1)!, y: ceiling }, -TURN));
  return [...points, { x: xs.at(-1)!, y: to.cell.y - to.cell.height / 2 }];
}
