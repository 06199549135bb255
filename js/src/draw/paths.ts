// SVG path data, which a canvas can draw too.
import type { Point } from "../layout/geometry";

const CHEVRON = 3.5;
const ARROW = 6.5;

export function linePath(points: Point[]): string {
  return `M${points.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;
}

/** The head at the end of a line. */
export function arrowPath(points: Point[]): string {
  const [before, tip] = points.slice(-2);
  const angle = Math.atan2(before.y - tip.y, before.x - tip.x);
  const corner = (turn: number) => ({
    x: tip.x + ARROW * Math.cos(angle + turn),
    y: tip.y + ARROW * Math.sin(angle + turn),
  });
  return `${linePath([tip, corner(0.45), corner(-0.45)])}z`;
}

/** A chevron that points down on an open group and sideways on a closed one. */
export function togglePath(x: number, y: number, open: boolean): string {
  const r = CHEVRON;
  return open ? `M${x - r} ${y - r / 2}l${r} ${r}l${r} ${-r}` : `M${x - r / 2} ${y - r}l${r} ${r}l${-r} ${r}`;
}
