// Lays out a view. Each open group is a sheet of its own, solved from the inside out and a fixed-size cell in
// its parent. A line that crosses a border goes through a gate there, and its stretches are joined at the end.
import { groupBy, obtain } from "../data/collections";
import { type Box, commonGroup } from "../data/program";
import type { Visible } from "../data/visible";
import { type Point, type Rect, type Size, clamp, simplify } from "./geometry";
import { type Cell, type End, Sheet, type Solver, type Stretch } from "./sheet";
import { type Item, type Stub, type Wire, childOf, isStub } from "./wires";

export interface Route {
  points: Point[];
  label?: Rect;
}

export interface Arrangement extends Size {
  rects: Map<Item, Rect>;
  routes: Map<Wire, Route>;
}

export interface Measure {
  /** For an open group, the size of its heading. */
  item(item: Item): Size;
  label(wire: Wire): Size | undefined;
}

const PADDING = 12;
const STUB_GAP = { beside: 16, between: 3 };
const NOTHING = { width: 0, height: 0 };
/** This many lines from one group to one box leave the group as a bundle. */
const BUNDLE = 4;
const WEIGHTS = { data: 8, far: 2, order: 1, loop: 1 };

type BoxWire = Wire & { source: Box; target: Box };

interface Path {
  stretches: { group: Box; stretch: Stretch }[];
  label?: { group: Box; cell: Cell };
}

export async function arrange(
  visible: Visible,
  { stubs, wires }: { stubs: Stub[]; wires: Wire[] },
  measure: Measure,
  solver: Solver,
): Promise<Arrangement> {
  const plan = new Plan(visible, measure);
  for (const box of visible.boxes) plan.addBox(box);
  for (const beside of groupBy(stubs, (stub) => `${stub.box.index} ${stub.end}`).values())
    plan.addStubs(beside);
  const routed = wires.filter((wire): wire is BoxWire => !isStub(wire.source) && !isStub(wire.target));
  for (const [key, alike] of groupBy(routed, bundleKey)) {
    for (const wire of alike) plan.addWire(wire, alike.length >= BUNDLE ? key : undefined);
  }
  await plan.solve(visible.program.root, solver);
  return plan.assemble(wires);
}

function bundleKey({ source, target }: BoxWire): string {
  return `${childOf(commonGroup(source, target), source).index} to ${target.index}`;
}

/** All that is in here runs downwards. A sideways picture has its widths and heights swapped until the end. */
class Plan {
  private readonly sheets = new Map<Box, Sheet>();
  private readonly cells = new Map<Box, Cell>();
  private readonly gates = new Map<string, Cell>();
  private readonly paths = new Map<Wire, Path>();
  /** Each stub's y counts from the middle of its box. */
  private readonly stubs = new Map<Stub, Size & { y: number }>();
  private readonly sideways: boolean;

  constructor(
    private readonly visible: Visible,
    private readonly measure: Measure,
  ) {
    this.sideways = visible.program.tree.direction === "LR";
    this.sheets.set(visible.program.root, new Sheet());
  }

  addBox(box: Box): void {
    const inside = this.visible.isOpen(box) ? new Sheet() : undefined;
    if (inside) this.sheets.set(box, inside);
    this.cells.set(box, this.sheets.get(box.parent!)!.add("box", this.turn(this.measure.item(box)), inside));
  }

  /** Stubs stand in a pile beside their box: its sources to the left, its users to the right. */
  addStubs(stubs: Stub[]): void {
    const { room } = this.cells.get(stubs[0].box)!;
    const sizes = stubs.map((stub) => this.turn(this.measure.item(stub)));
    const height = sizes.reduce((sum, size) => sum + size.height + STUB_GAP.between, -STUB_GAP.between);
    room[stubs[0].end === "source" ? "left" : "right"] =
      STUB_GAP.beside + Math.max(...sizes.map((s) => s.width));
    room.height = Math.max(room.height, height);
    let top = -height / 2;
    sizes.forEach((size, i) => {
      this.stubs.set(stubs[i], { ...size, y: top + size.height / 2 });
      top += size.height + STUB_GAP.between;
    });
  }

  addWire(wire: BoxWire, bundle: string | undefined): void {
    const { source, target, kind } = wire;
    const top = commonGroup(source, target);
    const legs: { group: Box; from: End; to: End }[] = [];
    const gate = (group: Box, role: "entry" | "exit") =>
      obtain(this.gates, `${group.index} ${role} ${kind === "loop"} ${bundle ?? source.index}`, () =>
        this.sheets.get(group)!.add(role, NOTHING),
      );

    let from: End = { cell: this.cells.get(source)! };
    for (let group = source.parent!; group !== top; group = group.parent!) {
      legs.push({ group, from, to: { cell: gate(group, "exit") } });
      from = { cell: this.cells.get(group)!, gate: gate(group, "exit") };
    }
    const ascent = legs.length;
    let to: End = { cell: this.cells.get(target)! };
    for (let group = target.parent!; group !== top; group = group.parent!) {
      legs.splice(ascent, 0, { group, from: { cell: gate(group, "entry") }, to });
      to = { cell: this.cells.get(group)!, gate: gate(group, "entry") };
    }
    legs.splice(ascent, 0, { group: top, from, to });

    // The label goes on a leg that no other line shares.
    const labelled = bundle ? legs[0] : legs.at(-1);
    const size = this.measure.label(wire);
    const path: Path = { stretches: [] };
    for (const leg of legs) {
      const { group, from, to } = leg;
      const backwards = group === top && (kind === "loop" || source === target);
      const { stretches, label } = this.sheets
        .get(group)!
        .connect(
          { from, to, weight: WEIGHTS[kind] },
          backwards,
          leg === labelled && size ? this.turn(size) : undefined,
        );
      path.stretches.push(...stretches.map((stretch) => ({ group, stretch })));
      if (label) path.label = { group, cell: label };
    }
    this.paths.set(wire, path);
  }

  async solve(group: Box, solver: Solver): Promise<void> {
    const open = group.children.filter((child) => this.sheets.has(child));
    await Promise.all(open.map((child) => this.solve(child, solver)));
    const sheet = this.sheets.get(group)!;
    if (!group.parent) return sheet.solve(solver, { top: 0, left: 0, right: 0, bottom: 0 }, NOTHING);

    const heading = this.measure.item(group);
    const has = (role: Cell["role"]) => sheet.cells.some((cell) => cell.role === role);
    const margin = { top: PADDING, left: PADDING, right: PADDING, bottom: has("exit") ? 0 : PADDING };
    if (this.sideways) margin.left = heading.height + 2;
    else margin.top = heading.height + (has("entry") ? -4 : 4);
    await sheet.solve(solver, margin, this.turn(heading));
    Object.assign(this.cells.get(group)!, { width: sheet.width, height: sheet.height });
  }

  /** Everything in the coordinates of the whole picture. */
  assemble(wires: Wire[]): Arrangement {
    const root = this.visible.program.root;
    const corners = new Map<Box, Point>([[root, { x: 0, y: 0 }]]);
    const place = (group: Box, { x, y }: Point): Point => {
      const corner = corners.get(group)!;
      return this.sideways ? { x: corner.y + y, y: corner.x + x } : { x: corner.x + x, y: corner.y + y };
    };
    const rects = new Map<Item, Rect>();
    for (const [box, cell] of this.cells) {
      const corner = corners.get(box.parent!)!;
      corners.set(box, { x: corner.x + cell.x - cell.width / 2, y: corner.y + cell.y - cell.height / 2 });
      rects.set(box, { ...place(box.parent!, cell), ...this.turn(cell) });
    }
    const routes = new Map<Wire, Route>();
    for (const [wire, { stretches, label }] of this.paths) {
      const points = stretches.flatMap(({ group, stretch }) =>
        stretch.points.map((point) => place(group, point)),
      );
      routes.set(wire, {
        points: simplify(points),
        label: label && { ...place(label.group, label.cell), ...this.turn(label.cell) },
      });
    }
    for (const wire of wires) {
      const stub = [wire.source, wire.target].find(isStub);
      if (!stub) continue;
      const [cell, size, side] = [
        this.cells.get(stub.box)!,
        this.stubs.get(stub)!,
        stub.end === "source" ? -1 : 1,
      ];
      const border = {
        x: cell.x + (side * cell.width) / 2,
        y: cell.y + clamp(size.y, 6 - cell.height / 2, cell.height / 2 - 6),
      };
      const tip = { x: border.x + side * STUB_GAP.beside, y: cell.y + size.y };
      rects.set(stub, {
        ...place(stub.parent, { x: tip.x + (side * size.width) / 2, y: tip.y }),
        ...this.turn(size),
      });
      routes.set(wire, {
        points: (side < 0 ? [tip, border] : [border, tip]).map((point) => place(stub.parent, point)),
      });
    }
    return { ...this.turn(this.sheets.get(root)!), rects, routes };
  }

  private turn({ width, height }: Size): Size {
    return this.sideways ? { width: height, height: width } : { width, height };
  }
}
