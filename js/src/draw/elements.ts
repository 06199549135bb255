// A picture as cytoscape's elements and style sheet. Cytoscape lays out nothing: it is told every position.
import type { ElementDefinition, StylesheetJson } from "cytoscape";
import { groupBy } from "../data/collections";
import { type Point, type Rect, bounds, project } from "../layout/geometry";
import { type Item, isStub } from "../layout/wires";
import { HUES } from "../schema";
import { STACK_OFFSET } from "./look";
import type { Line, Picture, Shape } from "./picture";
import { FONTS, type Theme } from "./theme";

export const FADED = 0.38;

export function elementId(item: Item): string {
  return item.id || " ";
}

export function toElements(picture: Picture): ElementDefinition[] {
  const children = groupBy(picture.shapes.values(), (shape) => shape.item.parent as Item);
  const nodes = [...picture.shapes.values()].map((shape) => toNode(shape, children.get(shape.item) ?? []));
  return [...nodes, ...picture.lines.map((line, i) => toEdge(line, i, picture))];
}

function toNode({ item, rect, look, open }: Shape, children: Shape[]): ElementDefinition {
  const [title] = look.labels;
  const classes = isStub(item) ? ["stub"] : [item.category, ...item.classes];
  if (!isStub(item) && item.children.length) classes.push(open ? "open" : "closed");
  if (look.stacked) classes.push("stacked");
  if (look.dashed) classes.push("dashed");
  if (look.mark) classes.push(look.mark);
  const data = {
    id: elementId(item),
    parent: item.parent!.parent ? elementId(item.parent!) : undefined,
    label: title?.text ?? "",
    detail: isStub(item) ? "" : item.detail,
    width: rect.width,
    height: rect.height,
    fill: look.fill,
    stroke: look.stroke,
    strokeWidth: look.strokeWidth,
    radius: look.radius,
    ...(open ? bias(rect, children) : { textX: title.x, textY: title.y, ink: title.colour, ...title.font }),
  };
  return { group: "nodes", data, classes, position: { x: rect.x, y: rect.y } };
}

/** Cytoscape sizes a parent around its children, so it is told how to share out the room that is left. */
function bias(rect: Rect, children: Shape[]): Record<string, string> {
  const inner = bounds(children.map((child) => child.rect));
  const share = (offset: number, room: number) => (room > 0 ? 50 + (100 * offset) / room : 50);
  const left = share(inner.x - rect.x, rect.width - inner.width - 3);
  const top = share(inner.y - rect.y, rect.height - inner.height - 3);
  const percent = (value: number) => `${Math.max(0, value).toFixed(3)}%`;
  return { left: percent(left), right: percent(100 - left), top: percent(top), bottom: percent(100 - top) };
}

function toEdge({ wire, look, points, label }: Line, index: number, picture: Picture): ElementDefinition {
  const [start, end] = [points[0], points.at(-1)!];
  const offset = (point: Point, item: Item) => {
    const { x, y } = picture.shapes.get(item)!.rect;
    return `${(point.x - x).toFixed(2)}px ${(point.y - y).toFixed(2)}px`;
  };
  const bends = points.length > 2 ? points.slice(1, -1) : [midway(start, end)];
  const projected = bends.map((point) => project(point, start, end));
  // Cytoscape puts a label at the middle bend, or between the two middle ones.
  const middle = midway(bends[Math.floor((bends.length - 1) / 2)], bends[Math.floor(bends.length / 2)]);
  const data = {
    id: `line ${index}`,
    source: elementId(wire.source),
    target: elementId(wire.target),
    label: look.label?.text ?? "",
    colour: look.colour,
    width: look.width,
    from: offset(start, wire.source),
    to: offset(end, wire.target),
    weights: projected.map(({ along }) => along),
    distances: projected.map(({ across }) => across),
    dashes: look.dashes,
    ...(label && { textX: label.x - middle.x, textY: label.y - middle.y }),
    ...(look.label && { ink: look.label.colour, fill: look.label.fill, weight: look.label.font.weight }),
  };
  const classes = [wire.kind, ...new Set(wire.edges.flatMap((edge) => edge.classes))];
  if (look.mark) classes.push(look.mark);
  return { group: "edges", data, classes };
}

function midway(a: Point, b: Point): Point {
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}

export function styleSheet(theme: Theme, extra: object[]): StylesheetJson {
  const text = {
    label: "data(label)",
    color: "data(ink)",
    "font-weight": "data(weight)",
    "text-margin-x": "data(textX)",
    "text-margin-y": "data(textY)",
    "min-zoomed-font-size": 3,
  };
  const stream = (colour: string) => ({
    "line-color": colour,
    "target-arrow-color": colour,
    width: 2,
    "z-index": 2,
  });
  const rules = {
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      "corner-radius": "data(radius)",
      width: "data(width)",
      height: "data(height)",
      "background-color": "data(fill)",
      "border-color": "data(stroke)",
      "border-width": "data(strokeWidth)",
      "overlay-opacity": 0,
    },
    "node[ink]": {
      ...text,
      "font-size": "data(size)",
      "font-family": "data(family)",
      "text-valign": "center",
    },
    "node.open": {
      padding: 0,
      "min-width": "data(width)",
      "min-height": "data(height)",
      "min-width-bias-left": "data(left)",
      "min-width-bias-right": "data(right)",
      "min-height-bias-top": "data(top)",
      "min-height-bias-bottom": "data(bottom)",
      "compound-sizing-wrt-labels": "exclude",
      "z-compound-depth": "auto",
    },
    "node.dashed": { "border-style": "dashed", "border-dash-pattern": [3, 2] },
    "node.stacked": {
      ghost: "yes",
      "ghost-offset-x": STACK_OFFSET,
      "ghost-offset-y": STACK_OFFSET,
      "ghost-opacity": 0.7,
    },
    edge: {
      "curve-style": "segments",
      "edge-distances": "endpoints",
      "source-endpoint": "data(from)",
      "target-endpoint": "data(to)",
      "segment-weights": "data(weights)",
      "segment-distances": "data(distances)",
      width: "data(width)",
      "line-color": "data(colour)",
      "target-arrow-color": "data(colour)",
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.7,
      "overlay-opacity": 0,
      "z-compound-depth": "top",
    },
    "edge[dashes]": { "line-style": "dashed", "line-dash-pattern": "data(dashes)" },
    "edge[ink]": {
      ...text,
      "font-size": FONTS.code.size,
      "font-family": FONTS.code.family,
      "text-background-color": "data(fill)",
      "text-background-opacity": 1,
      "text-background-padding": 2.5,
      "text-background-shape": "round-rectangle",
      "text-events": "yes",
      "z-index": 3,
    },
    // Cytoscape has its own course for an edge from a node to itself, so ink.ts draws those.
    "edge:loop": { "line-opacity": 0, "text-opacity": 0, events: "no" },
    ".faded": { opacity: FADED },
    ".hidden": { visibility: "hidden" },
    "edge.upstream": stream(theme.dark ? HUES.input : HUES.contraction),
    "edge.downstream": stream(HUES.collective),
    "edge.chosen": { ...stream(theme.accent), width: 3 },
    "edge[ink].upstream, edge[ink].downstream, edge[ink].chosen": { "z-index": 4 },
    "node.chosen": { "border-color": theme.accent },
  };
  return [
    ...Object.entries(rules).map(([selector, style]) => ({ selector, style })),
    ...extra,
  ] as StylesheetJson;
}
