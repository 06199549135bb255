export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

/** A rectangle, by its centre. */
export interface Rect extends Point, Size {}

/** How far a drawn line may stray from the curve that it follows. */
const TOLERANCE = 0.12;
const SAMPLES = 24;

/** Points along a curve that is upright at both ends: an S, or with `dip` a U that goes that far down. */
export function bend(from: Point, to: Point, dip = 0): Point[] {
  if (from.x === to.x) return [from, to];
  const half = (to.y - from.y) / 2;
  const [leave, arrive] = [from.y + (half || (4 * dip) / 3), to.y - (half || (-4 * dip) / 3)];
  return Array.from({ length: SAMPLES + 1 }, (_, step) => {
    const t = (1 - Math.cos((Math.PI * step) / SAMPLES)) / 2;
    const u = 1 - t;
    const at = (a: number, b: number, c: number, d: number) =>
      u ** 3 * a + 3 * u * t * (u * b + t * c) + t ** 3 * d;
    return { x: at(from.x, from.x, to.x, to.x), y: at(from.y, leave, arrive, to.y) };
  });
}

/** The same line through fewer points, by Douglas and Peucker's method. */
export function simplify(points: Point[]): Point[] {
  if (points.length < 3) return points;
  const [first, last] = [points[0], points.at(-1)!];
  let [farthest, distance] = [0, TOLERANCE];
  for (let i = 1; i < points.length - 1; i++) {
    const { along, across } = project(points[i], first, last);
    const off = along < 0 || along > 1 ? Math.max(Math.abs(across), 1) : Math.abs(across);
    if (off > distance) [farthest, distance] = [i, off];
  }
  if (!farthest) return [first, last];
  return [...simplify(points.slice(0, farthest + 1)).slice(0, -1), ...simplify(points.slice(farthest))];
}

/** A point's share of the way from `from` to `to`, and its distance to the side of that line. */
export function project(point: Point, from: Point, to: Point): { along: number; across: number } {
  const [dx, dy, px, py] = [to.x - from.x, to.y - from.y, point.x - from.x, point.y - from.y];
  const length = Math.hypot(dx, dy);
  if (!length) return { along: 0, across: Math.hypot(px, py) };
  return { along: (px * dx + py * dy) / length ** 2, across: (py * dx - px * dy) / length };
}

export function bounds(rects: readonly Rect[]): Rect {
  let [left, top, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const { x, y, width, height } of rects) {
    left = Math.min(left, x - width / 2);
    right = Math.max(right, x + width / 2);
    top = Math.min(top, y - height / 2);
    bottom = Math.max(bottom, y + height / 2);
  }
  return { x: (left + right) / 2, y: (top + bottom) / 2, width: right - left, height: bottom - top };
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

export function grow(rect: Rect, margin: number): Rect {
  return { ...rect, width: rect.width + 2 * margin, height: rect.height + 2 * margin };
}

export function overlaps(a: Rect, b: Rect): boolean {
  return 2 * Math.abs(a.x - b.x) <= a.width + b.width && 2 * Math.abs(a.y - b.y) <= a.height + b.height;
}

export function covers(outer: Rect, inner: Rect): boolean {
  const [across, down] = [Math.abs(outer.x - inner.x), Math.abs(outer.y - inner.y)];
  return 2 * across <= outer.width - inner.width && 2 * down <= outer.height - inner.height;
}
