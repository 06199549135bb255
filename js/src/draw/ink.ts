// A cytoscape node has one label in one face. All other text, and the selection's rings, are drawn over it here.
import { type Rect, grow, overlaps } from "../layout/geometry";
import type { Label } from "./look";
import { arrowPath, linePath, togglePath } from "./paths";
import type { Line, Picture, Shape } from "./picture";
import { FADED } from "./style";
import { cssFont } from "./theme";

/** Below this zoom the small text cannot be read. */
const SMALLEST_ZOOM = 0.3;

export interface Emphasis {
  chosen: Set<Shape>;
  faded: Set<Shape>;
  hidden: Set<Shape>;
  hovered?: Shape;
}

export function drawInk(
  pen: CanvasRenderingContext2D,
  picture: Picture,
  window: Rect,
  zoom: number,
  emphasis: Emphasis,
): void {
  Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round", lineCap: "round" });
  const reach = grow(window, 8);
  for (const shape of picture.shapes.values()) {
    if (!overlaps(shape.rect, reach) || emphasis.hidden.has(shape)) continue;
    if (emphasis.chosen.has(shape)) drawRing(pen, shape, picture.theme.accent, 1, Math.max(2, 1.5 / zoom));
    else if (emphasis.hovered === shape) drawRing(pen, shape, picture.theme.accent, 0.4, 2);
    pen.globalAlpha = emphasis.faded.has(shape) ? FADED : 1;
    if (zoom >= SMALLEST_ZOOM) drawText(pen, shape);
  }
  pen.globalAlpha = 1;
  for (const line of zoom >= SMALLEST_ZOOM ? picture.lines : []) {
    if (line.wire.source === line.wire.target) drawLoop(pen, line);
    if (line.operand) write(pen, line.operand);
  }
}

function write(
  pen: CanvasRenderingContext2D,
  { text, font, colour, x, y }: Label,
  origin = { x: 0, y: 0 },
): void {
  Object.assign(pen, { font: cssFont(font), fillStyle: colour });
  pen.fillText(text, origin.x + x, origin.y + y);
}

function drawLoop(pen: CanvasRenderingContext2D, { points, look, label }: Line): void {
  Object.assign(pen, { strokeStyle: look.colour, fillStyle: look.colour, lineWidth: look.width });
  pen.setLineDash(look.dashes ?? []);
  pen.stroke(new Path2D(linePath(points)));
  pen.fill(new Path2D(arrowPath(points)));
  if (!label || !look.label) return;
  pen.fillStyle = look.label.fill;
  pen.fillRect(label.x - label.width / 2, label.y - label.height / 2, label.width, label.height);
  write(pen, { ...look.label, ...label });
}

function drawRing(
  pen: CanvasRenderingContext2D,
  { rect, look }: Shape,
  colour: string,
  alpha: number,
  width: number,
): void {
  Object.assign(pen, { strokeStyle: colour, globalAlpha: alpha, lineWidth: width });
  pen.beginPath();
  pen.roundRect(
    rect.x - rect.width / 2 - 1,
    rect.y - rect.height / 2 - 1,
    rect.width + 2,
    rect.height + 2,
    look.radius + 1,
  );
  pen.stroke();
}

function drawText(pen: CanvasRenderingContext2D, { look, origin, open }: Shape): void {
  // Lines pass behind a heading.
  pen.fillStyle = look.fill;
  if (open) pen.fillRect(origin.x + 7, origin.y + 6, look.width - 11, look.height - 11);
  for (const label of open ? look.labels : look.labels.slice(1)) write(pen, label, origin);
  if (!look.toggle) return;
  Object.assign(pen, { strokeStyle: look.toggle.colour, lineWidth: 1.5 });
  pen.stroke(new Path2D(togglePath(origin.x + look.toggle.x, origin.y + look.toggle.y, open)));
}
