import { extent } from "d3-array";

export type Point = Record<"x" | "y", number>;
export type Size = Record<"width" | "height", number>;
/** A rectangle, by its centre. */
export type Rect = Point & Size;

export function bounds(rects: Rect[]): Rect {
  const [left = 0, right = 0] = extent(rects.flatMap(({ x, width }) => [x - width / 2, x + width / 2]));
  const [top = 0, bottom = 0] = extent(rects.flatMap(({ y, height }) => [y - height / 2, y + height / 2]));
  return { x: (left + right) / 2, y: (top + bottom) / 2, width: right - left, height: bottom - top };
}

export function corner({ x, y, width, height }: Rect): Point {
  return { x: x - width / 2, y: y - height / 2 };
}

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

export function grow({ x, y, width, height }: Rect, margin: number): Rect {
  return { x, y, width: width + 2 * margin, height: height + 2 * margin };
}

export function overlaps(a: Rect, b: Rect): boolean {
  return 2 * Math.abs(a.x - b.x) <= a.width + b.width && 2 * Math.abs(a.y - b.y) <= a.height + b.height;
}

export function covers(outer: Rect, inner: Rect): boolean {
  return overlaps(outer, { ...inner, width: -inner.width, height: -inner.height });
}
