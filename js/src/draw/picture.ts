// A finished drawing: what is on screen, how it looks and where it is.
import { group, max } from "d3-array";
import { ROLES, rolesOf } from "../data/focus";
import type { Layer } from "../data/layer";
import type { Edge, GraphNode } from "../data/program";
import { type Item, isStub, withStubs } from "../data/stubs";
import type { Visible } from "../data/visible";
import { arrange } from "../layout/arrange";
import type { Solver } from "../layout/dot";
import type { Size } from "../layout/geometry";
import type { Mark } from "../schema";
import { type Line, lineOf, nameOperands } from "./lines";
import { type Shape, shapeOf } from "./shapes";
import type { Theme } from "./theme";

/** The figure that is `hottest` is the greatest on screen. */
export type Setting = { visible: Visible; layer: Layer | undefined; theme: Theme; hottest: number };
/** Parents come before their children. */
export type Picture = Setting & Size & { shapes: Shape[]; shapeOf: Map<Item, Shape>; lines: Line[] };
export type Part = Shape | Line;
/** What the selection, and leaving out one side of a diff, make of a part. */
export type States = Map<Part, string[]>;

export async function makePicture(
  visible: Visible,
  layer: Layer | undefined,
  theme: Theme,
  solver: Solver,
): Promise<Picture> {
  const hottest = max(visible.boxes, (box) => (visible.open.has(box) ? 0 : layer?.ofBox(box).heat)) ?? 0;
  const setting = { visible, layer, theme, hottest };
  const wires = withStubs(visible);
  const stubs = wires.flatMap(({ source, target }) => [source, target].filter(isStub));
  const shapes = new Map([...visible.boxes, ...stubs].map((item) => [item, shapeOf(item, setting)]));
  const byEnds = group(wires, ({ source, target }) => JSON.stringify([source.id, target.id]));
  const lines = [...byEnds].flatMap(([ends, alike]) =>
    alike.map((wire, k) => lineOf(wire, `line ${ends} ${k}`, setting)),
  );
  const { width, height } = await arrange(visible, shapes, lines, solver);
  const picture = { ...setting, width, height, shapes: [...shapes.values()], shapeOf: shapes, lines };
  nameOperands(picture);
  return picture;
}

export function statesOf(
  { shapes, lines, visible, layer }: Picture,
  selection: GraphNode[],
  hide?: Mark,
): States {
  const roles = rolesOf(visible, selection);
  const strongest = (edges: Edge[]) => ROLES.find((role) => edges.some((edge) => roles.get(edge) === role));
  // An overlay's colours are the message, so they are neither dimmed nor drawn over.
  const dims = !layer?.hasMarks && !layer?.total && [...roles.keys()].some((part) => "source" in part);
  const states = (part: Part, drawn: string | false | undefined, involved: unknown): [Part, string[]] => {
    const all = [drawn, dims && !involved && "faded", hide && part.classes.includes(hide) && "hidden"];
    return [part, all.flatMap((state) => state || [])];
  };
  const ofShapes = shapes.map((shape) => {
    if (isStub(shape.item)) return states(shape, false, strongest(shape.item.edges));
    return states(shape, roles.get(shape.item) === "chosen" && "chosen", shape.open || roles.has(shape.item));
  });
  const ofLines = lines.map((line) => {
    const role = strongest(line.edges);
    return states(line, (role === "chosen" || !layer?.hasMarks) && role, role);
  });
  return new Map([...ofShapes, ...ofLines]);
}
