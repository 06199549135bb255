// A picture as cytoscape's elements. Cytoscape lays out nothing: it is told every position.
import type { Core, ElementDefinition } from "cytoscape";
import { group } from "d3-array";
import { type Point, bounds, grow } from "../layout/geometry";
import type { Line } from "./lines";
import type { Picture } from "./picture";
import type { Shape } from "./shapes";
import { styleSheet } from "./style";

/** Styling takes cytoscape most of its time, and it restyles all of a group that loses a child. So elements are kept. */
export function showElements(cy: Core, picture: Picture, old?: Picture): void {
  const sheetOf = ({ theme, visible }: Picture) => styleSheet(theme, visible.program.tree.style);
  if (!old || JSON.stringify(sheetOf(picture)) !== JSON.stringify(sheetOf(old))) {
    cy.elements().remove();
    cy.style(sheetOf(picture));
  }
  const nodes = picture.shapes.map((shape) => toNode(shape, picture));
  const edges = picture.lines.map((line) => toEdge(line, picture));
  const wanted = new Map([...nodes, ...edges].map((each) => [each.data.id!, each]));
  const stays = (id: string, parent?: string) => wanted.has(id) && wanted.get(id)!.data.parent === parent;
  cy.remove(cy.elements().filter((each) => !stays(each.id(), each.data("parent"))));
  cy.elements().forEach((kept) => {
    const { data } = wanted.get(kept.id())!;
    if (JSON.stringify(kept.data()) !== JSON.stringify(data)) kept.removeData().data(data);
  });
  cy.add([...wanted.values()].filter(({ data }) => !cy.hasElementWithId(data.id!)));
  cy.nodes(":childless").positions((node) => wanted.get(node.id())!.position!);
  const inside = group(picture.shapes, ({ item }) => picture.shapeOf.get(item.parent));
  for (const [frame, children] of inside)
    if (frame) cy.getElementById(frame.id).style(groupSize(frame, children));
}

/** Cytoscape draws a group around its children, and shares out the room that the layout has given it beyond them. */
function groupSize(frame: Shape, children: Shape[]): Record<string, number> {
  const inner = bounds(children.map((child) => grow(child, 1 + child.strokeWidth / 2)));
  const room = (side: "width" | "height", shift: number) =>
    Math.max(0, (frame[side] - inner[side]) / 2 + shift);
  return {
    "min-width": frame.width,
    "min-height": frame.height,
    "min-width-bias-left": room("width", inner.x - frame.x),
    "min-width-bias-right": room("width", frame.x - inner.x),
    "min-height-bias-top": room("height", inner.y - frame.y),
    "min-height-bias-bottom": room("height", frame.y - inner.y),
  };
}

function toNode(shape: Shape, { shapeOf }: Picture): ElementDefinition {
  const { id, item, x, y, width, height, fill, stroke, strokeWidth, radius, classes, labels } = shape;
  const title = labels[0];
  const parent = shapeOf.get(item.parent)?.id;
  const detail = "detail" in item ? item.detail : "";
  const card = !shape.open && {
    width,
    height,
    textX: title.x,
    textY: title.y,
    ink: title.colour,
    ...title.font,
  };
  const data = { id, parent, label: title.text, detail, fill, stroke, strokeWidth, radius, ...card };
  // Dragging anywhere moves the view, since boxes stay where the layout put them.
  return { group: "nodes", data, classes, pannable: true, position: { x, y } };
}

function toEdge(
  { id, colour, width, dashes, classes, points, pill, ...line }: Line,
  { shapeOf }: Picture,
): ElementDefinition {
  const source = shapeOf.get(line.source)!;
  const target = shapeOf.get(line.target)!;
  const start = points[0];
  const end = points.at(-1)!;
  const offset = (point: Point, from: Point) => `${round(point.x - from.x)}px ${round(point.y - from.y)}px`;
  // A bend is given by its share of the way from start to end, and its distance to the side of that line.
  const bends = points.length > 2 ? points.slice(1, -1) : [midway(start, end)];
  const dx = end.x - start.x;
  const dy = end.y - start.y;
  const length = Math.hypot(dx, dy) || 1;
  const weights = bends.map(({ x, y }) => round(((x - start.x) * dx + (y - start.y) * dy) / length ** 2, 5));
  const distances = bends.map(({ x, y }) => round(((y - start.y) * dx - (x - start.x) * dy) / length));
  const course = { from: offset(start, source), to: offset(end, target), weights, distances };
  // Cytoscape puts a label at the middle bend, or between the two middle ones.
  const middle = midway(bends[Math.floor((bends.length - 1) / 2)], bends[Math.floor(bends.length / 2)]);
  const place = pill && { textX: round(pill.x - middle.x), textY: round(pill.y - middle.y) };
  const text = {
    label: pill?.text ?? "",
    ink: pill?.colour,
    fill: pill?.fill,
    weight: pill?.font.weight,
    ...place,
  };
  const data = { id, source: source.id, target: target.id, colour, width, dashes, ...course, ...text };
  return { group: "edges", data, classes };
}

const midway = (a: Point, b: Point): Point => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });

/** So that an element which has only moved has the very same data. */
const round = (value: number, digits = 2) => Number(value.toFixed(digits));
