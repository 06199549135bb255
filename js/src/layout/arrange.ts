// Lays out a view. Each open group is a sheet of its own, solved from the inside out and a fixed-size cell in
// its parent. A line that crosses a border goes through a gate there, and its stretches are joined at the end.
import { group, max, sum } from "d3-array";
import simplify from "simplify-js";
import { obtain } from "../data/collections";
import { type Box, commonGroup } from "../data/program";
import { type Item, isStub, outerEnds } from "../data/stubs";
import type { Visible, Wire } from "../data/visible";
import type { Solver } from "./dot";
import { type Point, type Rect, type Size, clamp } from "./geometry";
import { type Cell, type End, Sheet } from "./sheet";

/** The `pill` is the room for its label. */
export type Route<End = Item> = Wire<End> & { points: Point[]; pill?: Rect };

const PADDING = 12;
const STUB_GAP = { beside: 16, between: 3 };
/** This many lines from one group to one box leave the group as a bundle. */
const BUNDLE = 4;
const WEIGHTS = { data: 8, far: 2, order: 1, loop: 1 };
/** How far a drawn line may stray from the curve that it follows. */
const TOLERANCE = 0.12;

/** Moves the rectangles and the routes to their places. An open group comes with the size of its heading. */
export async function arrange(
  visible: Visible,
  rects: Map<Item, Rect>,
  routes: Route[],
  solver: Solver,
): Promise<Size> {
  const sideways = visible.program.tree.direction === "LR";
  /** All sheets run downwards, so a sideways picture is mirrored on the way in and on the way out. */
  const turn = ({ x = 0, y = 0, width = 0, height = 0 }: Partial<Rect>): Rect =>
    sideways ? { x: y, y: x, width: height, height: width } : { x, y, width, height };
  const top = new Sheet();
  const cells = new Map<Box, Cell>();
  const sheetOf = (box: Box) => cells.get(box)?.inside ?? top;
  for (const box of visible.boxes) {
    const cell = sheetOf(box.parent).add("box", turn(rects.get(box)!));
    cells.set(box, Object.assign(cell, { inside: visible.open.has(box) ? new Sheet() : undefined }));
  }

  /** Stubs stand in a pile beside their box: its sources to the left, its users to the right. */
  function addPile(pile: Route[]): () => void {
    const stubs = pile.map(({ source, target }) => [source, target].find(isStub)!);
    const cell = cells.get(stubs[0].box)!;
    const side = stubs[0].end === "source" ? -1 : 1;
    const sizes = stubs.map((stub) => turn(rects.get(stub)!));
    const below = (i: number) => sum(sizes.slice(0, i), ({ height }) => height + STUB_GAP.between);
    const height = below(pile.length) - STUB_GAP.between;
    cell.room[side < 0 ? "left" : "right"] = STUB_GAP.beside + max(sizes, ({ width }) => width)!;
    cell.room.height = Math.max(cell.room.height, height);
    return () =>
      sizes.forEach((size, i) => {
        const y = below(i) + (size.height - height) / 2;
        const reach = cell.height / 2 - 6;
        const border = { x: cell.x + (side * cell.width) / 2, y: cell.y + clamp(y, -reach, reach) };
        const tip = { x: border.x + side * STUB_GAP.beside, y: cell.y + y };
        Object.assign(rects.get(stubs[i])!, turn({ ...size, x: tip.x + (side * size.width) / 2, y: tip.y }));
        pile[i].points = (side < 0 ? [tip, border] : [border, tip]).map(turn);
      });
  }

  function addRoute(route: Route<Box>, bundle?: string): () => void {
    const { source, target, kind, pill } = route;
    const common = commonGroup(route);
    /** The legs between a box and the borders around it, from the inside out, and its end in the common group. */
    const climb = (box: Box, role: "entry" | "exit") => {
      let end: End = { cell: cells.get(box)! };
      const legs = box.path
        .slice(common.path.length + 1)
        .reverse()
        .map((around) => {
          const sheet = sheetOf(around);
          const inner = end;
          const gate = obtain(sheet.gates, `${role} ${kind === "loop"} ${bundle ?? source.index}`, () =>
            sheet.add(role),
          );
          end = { cell: cells.get(around)!, gate };
          return role === "exit"
            ? { sheet, from: inner, to: { cell: gate } }
            : { sheet, from: { cell: gate }, to: inner };
        });
      return { legs, end };
    };
    const out = climb(source, "exit");
    const into = climb(target, "entry");
    const middle = { sheet: sheetOf(common), from: out.end, to: into.end };
    const legs = [...out.legs, middle, ...into.legs.reverse()];
    // The label goes on a leg that no other line shares.
    const labelled = bundle ? legs[0] : legs.at(-1)!;
    const label = pill && labelled.sheet.add("label", turn(pill));
    const stretches = legs.flatMap((leg) => {
      const backwards = leg === middle && (kind === "loop" || source === target);
      return leg.sheet.connect(
        { ...leg, weight: WEIGHTS[kind] },
        backwards,
        leg === labelled ? label : undefined,
      );
    });
    return () => {
      route.points = simplify(
        stretches.flatMap(({ points }) => points),
        TOLERANCE,
        true,
      ).map(turn);
      if (label) Object.assign(pill, turn(label));
    };
  }

  async function solve(sheet: Sheet, heading?: Size): Promise<Size> {
    const open = sheet.cells.filter(({ inside }) => inside);
    await Promise.all(open.map(async (cell) => Object.assign(cell, await solve(cell.inside!, cell))));
    if (!heading) return sheet.solve(solver, { top: 0, left: 0, right: 0, bottom: 0 }, turn({}));
    const has = (role: Cell["role"]) => sheet.cells.some((cell) => cell.role === role);
    const margin = { top: PADDING, left: PADDING, right: PADDING, bottom: has("exit") ? 0 : PADDING };
    if (sideways) margin.left = heading.width + 2;
    else margin.top = heading.height + (has("entry") ? -4 : 4);
    return sheet.solve(solver, margin, heading);
  }

  // Routes are grouped by the pile or the bundle that they are in. Adding one gives the way to read its place.
  const keyOf = (route: Route) => {
    const stub = [route.source, route.target].find(isStub);
    return stub
      ? `${stub.box.index} ${stub.end}`
      : `${outerEnds(route as Wire)[0].index} to ${route.target.id}`;
  };
  const readers = [...group(routes, keyOf)].flatMap(([key, alike]) =>
    isStub(alike[0].source) || isStub(alike[0].target)
      ? addPile(alike)
      : alike.map((route) => addRoute(route as Route<Box>, alike.length >= BUNDLE ? key : undefined)),
  );
  const size = await solve(top);
  top.moveTo({ x: 0, y: 0 });
  for (const [box, cell] of cells) Object.assign(rects.get(box)!, turn(cell));
  for (const read of readers) read();
  return turn(size);
}
