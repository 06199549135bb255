// A finished drawing: what is on screen, how it looks and where it is.
import { groupBy } from "../data/collections";
import type { Focus } from "../data/focus";
import type { Box } from "../data/program";
import type { Mark } from "../schema";
import type { Layer } from "../data/layer";
import type { Visible } from "../data/visible";
import { type Route, arrange } from "../layout/arrange";
import { type Point, type Rect, type Size, grow, overlaps } from "../layout/geometry";
import type { Solver } from "../layout/sheet";
import { type Item, type Wire, chooseWires, isStub } from "../layout/wires";
import { type BoxLook, type Label, type LineLook, Stylist } from "./look";
import { FONTS, type Theme, textWidth } from "./theme";

export interface Shape {
  item: Item;
  open: boolean;
  rect: Rect;
  look: BoxLook;
  /** The point that the look's labels count from. */
  origin: Point;
}

export interface Line extends Route {
  /** The same for the same two ends in every picture. */
  id: string;
  wire: Wire;
  look: LineLook;
  operand?: Label;
}

export interface Picture extends Size {
  visible: Visible;
  layer: Layer | undefined;
  theme: Theme;
  /** Parents before children. */
  shapes: Map<Item, Shape>;
  lines: Line[];
  hottest: number;
}

/** The classes that the selection, and hiding one side of a diff, give to shapes and lines. */
export type States = Map<Shape | Line, string[]>;

export function statesOf({ shapes, lines, layer }: Picture, focus: Focus | undefined, hide?: Mark): States {
  // An overlay's colours are the message, so they are neither dimmed nor drawn over.
  const streams = !layer?.hasMarks;
  const dims = streams && !layer?.total && !!focus && focus.edges.size > 0;
  const classes = (part: Shape | Line) => {
    const stub = "item" in part && isStub(part.item) && part.item;
    const role =
      "wire" in part
        ? focus?.roleOf(part.wire.edges)
        : stub
          ? focus?.roleOf(stub.edges)
          : focus?.boxes.get(part.item as Box);
    const states = [
      (role === "chosen" ? !stub : streams && "wire" in part) && role,
      dims && !role && !("open" in part && part.open) && "faded",
      hide && part.look.mark === hide && "hidden",
    ];
    return states.filter(Boolean) as string[];
  };
  return new Map([...shapes.values(), ...lines].map((part) => [part, classes(part)]));
}

export async function makePicture(
  visible: Visible,
  layer: Layer | undefined,
  theme: Theme,
  solver: Solver,
): Promise<Picture> {
  const stylist = new Stylist(visible, layer, theme);
  const { stubs, wires } = chooseWires(visible);
  const looks = new Map([...visible.boxes, ...stubs].map((item) => [item, stylist.item(item)]));
  const lineLooks = new Map(wires.map((wire) => [wire, stylist.wire(wire)]));
  const measure = {
    item: (item: Item) => looks.get(item)!,
    label: (wire: Wire) => lineLooks.get(wire)!.label,
  };
  const { rects, routes, width, height } = await arrange(visible, { stubs, wires }, measure, solver);

  const shapes = new Map<Item, Shape>();
  for (const [item, look] of looks) {
    const rect = rects.get(item)!;
    const open = !isStub(item) && visible.isOpen(item);
    const origin = open ? { x: rect.x - rect.width / 2, y: rect.y - rect.height / 2 } : rect;
    shapes.set(item, { item, open, rect, look, origin });
  }
  const lines: Line[] = [
    ...groupBy(wires, ({ source, target }) => JSON.stringify([source.id, target.id])),
  ].flatMap(([ends, alike]) =>
    alike.map((wire, i) => ({
      id: `line ${ends} ${i}`,
      wire,
      look: lineLooks.get(wire)!,
      ...routes.get(wire)!,
    })),
  );
  placeOperands(lines, shapes, theme);
  return { visible, layer, theme, shapes, lines, width, height, hottest: stylist.hottest };
}

/** A name that would be printed over other text is left out. The side panel has it. */
function placeOperands(lines: Line[], shapes: Map<Item, Shape>, theme: Theme): void {
  const boxes = [...shapes.values()].filter(({ open }) => !open).map(({ rect }) => grow(rect, -3));
  const taken = [...boxes, ...lines.flatMap(({ label }) => label ?? [])];
  for (const line of lines) {
    const label = operandLabel(line, theme);
    if (!label) continue;
    const rect = { ...label, width: textWidth(label.text, label.font), height: label.font.size };
    if (taken.some((other) => overlaps(other, rect))) continue;
    line.operand = label;
    taken.push(rect);
  }
}

/** Stands beside the arrowhead, to the right of it or above it. */
function operandLabel({ points, look }: Line, theme: Theme): Label | undefined {
  if (!look.operand) return undefined;
  const [before, tip] = points.slice(-2);
  const reach = textWidth(look.operand, FONTS.small) / 2 + 4;
  const level = Math.abs(tip.x - before.x) > Math.abs(tip.y - before.y);
  const at = level ? { x: tip.x - reach, y: tip.y - 8 } : { x: tip.x + reach, y: tip.y - 6 };
  return { text: look.operand, font: FONTS.small, colour: theme.quiet, ...at };
}
