// A picture as cytoscape's elements. Cytoscape lays out nothing: it is told every position.
import type { Core, ElementDefinition } from "cytoscape";
import { groupBy } from "../data/collections";
import { type Point, type Rect, bounds, grow, project } from "../layout/geometry";
import { type Item, isStub } from "../layout/wires";
import type { Line, Picture, Shape } from "./picture";
import { styleSheet } from "./style";

export function elementId(item: Item): string {
  return item.id || " ";
}

/** Styling an element is what takes cytoscape its time, so those that have only moved are kept. */
export function showElements(cy: Core, picture: Picture): void {
  const sheet = styleSheet(picture.theme, picture.visible.program.tree.style);
  if (cy.scratch("sheet") !== JSON.stringify(sheet)) {
    cy.elements().remove();
    cy.style(sheet);
    cy.scratch("sheet", JSON.stringify(sheet));
  }
  const shapes = [...picture.shapes.values()];
  const wanted = new Map<string, ElementDefinition>();
  for (const element of [...shapes.map(toNode), ...picture.lines.map((line) => toEdge(line, picture))]) {
    wanted.set(element.data.id!, {
      ...element,
      scratch: { look: JSON.stringify([element.data, element.classes]) },
    });
  }
  cy.remove(cy.elements().filter((each) => each.scratch("look") !== wanted.get(each.id())?.scratch.look));
  for (const node of cy.nodes().not(".open")) {
    const { x, y } = wanted.get(node.id())!.position!;
    if (x !== node.position("x") || y !== node.position("y")) node.position({ x, y });
  }
  cy.add([...wanted.values()].filter(({ data }) => !cy.hasElementWithId(data.id!)));
  const inside = groupBy(shapes, ({ item }) => item.parent as Item);
  for (const { item, rect } of shapes.filter(({ open }) => open)) {
    const [group, size] = [cy.getElementById(elementId(item)), groupSize(rect, inside.get(item)!)];
    if (group.scratch("size") !== JSON.stringify(size))
      group.style(size).scratch("size", JSON.stringify(size));
  }
}

/** Cytoscape draws a group around its children, and shares out the room that the layout has given it beyond them. */
function groupSize(rect: Rect, children: Shape[]): Record<string, number> {
  const inner = bounds(children.map((child) => grow(child.rect, 1 + child.look.strokeWidth / 2)));
  const room = (side: "width" | "height", shift: number) =>
    Math.max(0, (rect[side] - inner[side]) / 2 + shift);
  return {
    "min-width": rect.width,
    "min-height": rect.height,
    "min-width-bias-left": room("width", inner.x - rect.x),
    "min-width-bias-right": room("width", rect.x - inner.x),
    "min-height-bias-top": room("height", inner.y - rect.y),
    "min-height-bias-bottom": room("height", rect.y - inner.y),
  };
}

function toNode({ item, rect, look, open }: Shape): ElementDefinition {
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
    fill: look.fill,
    stroke: look.stroke,
    strokeWidth: look.strokeWidth,
    radius: look.radius,
    ...(!open && { width: rect.width, height: rect.height }),
    ...(!open && { textX: title.x, textY: title.y, ink: title.colour, ...title.font }),
  };
  // Dragging anywhere moves the view, since boxes stay where the layout put them.
  return { group: "nodes", data, classes, pannable: true, position: { x: rect.x, y: rect.y } };
}

function toEdge({ id, wire, look, points, label }: Line, picture: Picture): ElementDefinition {
  const [start, end] = [points[0], points.at(-1)!];
  const offset = (point: Point, item: Item) => {
    const { x, y } = picture.shapes.get(item)!.rect;
    return `${round(point.x - x)}px ${round(point.y - y)}px`;
  };
  const bends = points.length > 2 ? points.slice(1, -1) : [midway(start, end)];
  const projected = bends.map((point) => project(point, start, end));
  // Cytoscape puts a label at the middle bend, or between the two middle ones.
  const middle = midway(bends[Math.floor((bends.length - 1) / 2)], bends[Math.floor(bends.length / 2)]);
  const data = {
    id,
    source: elementId(wire.source),
    target: elementId(wire.target),
    label: look.label?.text ?? "",
    colour: look.colour,
    width: look.width,
    from: offset(start, wire.source),
    to: offset(end, wire.target),
    weights: projected.map(({ along }) => round(along, 5)),
    distances: projected.map(({ across }) => round(across)),
    dashes: look.dashes,
    ...(label && { textX: round(label.x - middle.x), textY: round(label.y - middle.y) }),
    ...(look.label && { ink: look.label.colour, fill: look.label.fill, weight: look.label.font.weight }),
  };
  const classes = [wire.kind, ...new Set(wire.edges.flatMap((edge) => edge.classes))];
  if (look.mark) classes.push(look.mark);
  return { group: "edges", data, classes };
}

function midway(a: Point, b: Point): Point {
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 };
}

/** So that an element which has only moved has the very same data. */
function round(value: number, digits = 2): number {
  return Number(value.toFixed(digits));
}
