// A picture as cytoscape's elements. Cytoscape lays out nothing: it is told every position.
import type { Core, ElementDefinition } from "cytoscape";
import { type Point, project } from "../layout/geometry";
import { type Item, isStub } from "../layout/wires";
import type { Line, Picture, Shape } from "./picture";
import { styleSheet } from "./style";
import type { Theme } from "./theme";
import { place } from "./thrift";

export function elementId(item: Item): string {
  return item.id || " ";
}

/** Styling an element is what takes cytoscape its time, so those that have only moved are kept. */
export class Elements {
  private looks = new Map<string, string>();
  private sheet = "";

  constructor(private readonly cy: Core) {}

  /** Takes up a style sheet, unless it is the one in use. The elements go with the old one. */
  dress(theme: Theme, extra: object[]): void {
    const sheet = styleSheet(theme, extra);
    if (JSON.stringify(sheet) === this.sheet) return;
    this.cy.elements().remove();
    this.cy.style(sheet);
    this.sheet = JSON.stringify(sheet);
  }

  show(picture: Picture): void {
    const { cy } = this;
    const wanted = new Map(toElements(picture).map((element) => [element.data.id!, element]));
    const looks = new Map(
      [...wanted].map(([id, { data, classes }]) => [id, JSON.stringify([data, classes])]),
    );
    this.dress(picture.theme, picture.visible.program.tree.style);
    const changed = cy
      .elements()
      .filter((element) => looks.get(element.id()) !== this.looks.get(element.id()));
    // A group that stays open is resized, since removing it would remove all that is inside.
    const resized = changed.nodes(".open").filter((node) => {
      const { data, classes } = wanted.get(node.id()) ?? {};
      return !!classes?.includes("open") && data!.parent === node.data("parent");
    });
    changed.difference(resized).remove();
    for (const node of resized)
      node.data(wanted.get(node.id())!.data).classes(wanted.get(node.id())!.classes!);
    for (const node of cy.nodes()) place(node, wanted.get(node.id())!.position!);
    cy.add([...wanted.values()].filter(({ data }) => !cy.hasElementWithId(data.id!)));
    this.looks = looks;
  }
}

function toElements(picture: Picture): ElementDefinition[] {
  return [...[...picture.shapes.values()].map(toNode), ...picture.lines.map((line) => toEdge(line, picture))];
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
    width: rect.width,
    height: rect.height,
    fill: look.fill,
    stroke: look.stroke,
    strokeWidth: look.strokeWidth,
    radius: look.radius,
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
