// A picture as SVG. A cytoscape node has one label in one face, so the canvas has the lettering laid over it too.
import type { Point, Rect } from "../layout/geometry";
import { svg } from "../ui/dom";
import { type Label, STACK_OFFSET } from "./look";
import type { Line, Picture, Shape, States } from "./picture";
import { FADED, streamColours } from "./style";

const CHEVRON = 3.5;
const ARROW = 6.5;

/** What cytoscape draws on the canvas: the boxes with their titles, and the lines with their labels. */
export function drawing(picture: Picture, states: States): SVGElement[] {
  const shapes = [...picture.shapes.values()];
  const lines = picture.lines.filter(({ wire }) => wire.source !== wire.target);
  const card = (shape: Shape) => [...outline(shape), text(shape.look.labels[0], shape.origin)];
  return [
    ...each(
      shapes.filter(({ open }) => open),
      states,
      outline,
    ),
    ...each(lines, states, (line) => stroke(line, picture, states)),
    ...each(
      shapes.filter(({ open }) => !open),
      states,
      card,
    ),
    ...each(lines, states, pill),
  ];
}

/** All other text, the selection's rings, and the lines from a box to itself, which cytoscape routes its own way. */
export function lettering(picture: Picture, states: States): SVGElement[] {
  const words = (shape: Shape) => {
    const { look, origin, open } = shape;
    const behind = { x: origin.x + 7, y: origin.y + 6, width: look.width - 11, height: look.height - 11 };
    return [
      ...(open ? [svg("rect", { ...behind, fill: look.fill })] : []), // Lines pass behind a heading.
      ...look.labels.slice(open ? 0 : 1).map((label) => text(label, origin)),
      ...(look.toggle
        ? [chevron(origin.x + look.toggle.x, origin.y + look.toggle.y, open, look.toggle.colour)]
        : []),
      ...(states.get(shape)?.includes("chosen") ? [ring(shape, picture.theme.accent)] : []),
    ];
  };
  const extras = (line: Line) => [
    ...(line.wire.source === line.wire.target ? [...stroke(line, picture, states), ...pill(line)] : []),
    ...(line.operand ? [text(line.operand, { x: 0, y: 0 })] : []),
  ];
  return [...each([...picture.shapes.values()], states, words), ...each(picture.lines, states, extras)];
}

export function ring({ rect, look }: Shape, stroke: string): SVGElement {
  const pen = { fill: "none", stroke, "stroke-width": 2, "vector-effect": "non-scaling-stroke" };
  return box(
    { ...rect, width: rect.width + 2, height: rect.height + 2 },
    { rx: look.radius + 1, class: "gx-ring", ...pen },
  );
}

export function box({ x, y, width, height }: Rect, attributes: Record<string, string | number>): SVGElement {
  return svg("rect", { x: x - width / 2, y: y - height / 2, width, height, ...attributes });
}

function each<T extends Shape | Line>(
  parts: T[],
  states: States,
  draw: (part: T) => SVGElement[],
): SVGElement[] {
  return parts.flatMap((part) => {
    if (states.get(part)?.includes("hidden")) return [];
    return states.get(part)?.includes("faded") ? svg("g", { opacity: FADED }, ...draw(part)) : draw(part);
  });
}

function outline({ rect, look }: Shape): SVGElement[] {
  const pen = {
    stroke: look.stroke,
    "stroke-width": look.strokeWidth,
    "stroke-dasharray": look.dashed ? "3 2" : "none",
  };
  return (look.stacked ? [STACK_OFFSET, 0] : [0]).map((offset) =>
    box({ ...rect, x: rect.x + offset, y: rect.y + offset }, { rx: look.radius, fill: look.fill, ...pen }),
  );
}

function stroke(line: Line, { theme }: Picture, states: States): SVGElement[] {
  const { points, look } = line;
  const stream = Object.entries(streamColours(theme)).find(([role]) => states.get(line)?.includes(role));
  const [colour, width] = stream ? [stream[1], 2] : [look.colour, look.width];
  const [before, tip] = points.slice(-2);
  const angle = Math.atan2(before.y - tip.y, before.x - tip.x);
  const barb = (turn: number) => ({
    x: tip.x + ARROW * Math.cos(angle + turn),
    y: tip.y + ARROW * Math.sin(angle + turn),
  });
  const spell = (all: Point[]) => all.map(({ x, y }) => `${x.toFixed(1)},${y.toFixed(1)}`).join(" ");
  const pen = { stroke: colour, "stroke-width": width, "stroke-dasharray": look.dashes?.join(" ") ?? "none" };
  return [
    svg("polyline", { points: spell(points), fill: "none", ...pen }),
    svg("polygon", { points: spell([tip, barb(0.45), barb(-0.45)]), fill: colour }),
  ];
}

function pill({ label, look }: Line): SVGElement[] {
  if (!label || !look.label) return [];
  return [box(label, { rx: 4, fill: look.label.fill }), text({ ...look.label, x: 0, y: 0 }, label)];
}

/** It points down on an open group and sideways on a closed one. */
function chevron(x: number, y: number, open: boolean, stroke: string): SVGElement {
  const r = CHEVRON;
  const d = open
    ? `M${x - r} ${y - r / 2}l${r} ${r}l${r} ${-r}`
    : `M${x - r / 2} ${y - r}l${r} ${r}l${-r} ${r}`;
  return svg("path", { d, fill: "none", stroke, "stroke-width": 1.5, "stroke-linecap": "round" });
}

function text({ text, font, colour, x, y }: Label, origin: Point): SVGElement {
  const face = { "font-family": font.family, "font-size": font.size, "font-weight": font.weight };
  const place = { x: origin.x + x, y: origin.y + y + font.size * 0.33, "text-anchor": "middle" };
  // XML has no way to write most control characters.
  return svg("text", { ...place, fill: colour, ...face }, text.replace(/\p{Cc}/gu, "\ufffd"));
}
