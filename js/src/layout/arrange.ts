// Lays out a view. Each open group is a sheet of its own, solved from the inside out and a fixed-size cell in
// its parent. A line that crosses a border goes through a gate there, and its stretches are joined at the end.
import { groupBy, obtain } from "../data/collections";
import { type Box, commonGroup } from "../data/program";
import type { Visible } from "../data/visible";
import { type Point, type Rect, type Size, simplify } from "./geometry";
import { type Cell, type End, Sheet, type Stretch } from "./sheet";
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

export type Solver = (dot: string) => Promise<string>;

const PADDING = 12;
const GATE = { width: 1, height: 1 };
/** This many lines from one group to one box leave the group as a bundle. */
const BUNDLE = 4;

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
  for (const item of [...visible.boxes, ...stubs]) plan.addItem(item);
  const paths = new Map<Wire, Path>();
  const fanIn = groupBy(wires, bundleKey);
  for (const wire of wires) paths.set(wire, plan.addWire(wire, fanIn.get(bundleKey(wire))!.length >= BUNDLE));
  await plan.solve(visible.program.root, solver);
  return plan.assemble(paths);
}

function bundleKey({ source, target }: Wire): string {
  return JSON.stringify([childOf(groupOf(source, target), source).id, target.id]);
}

function groupOf(a: Item, b: Item): Box {
  return isStub(a) || isStub(b) ? a.parent! : commonGroup(a, b);
}

class Plan {
  private readonly sheets = new Map<Box, Sheet>();
  private readonly cells = new Map<Item, Cell>();
  private readonly gates = new Map<string, Cell>();
  private readonly sideways: boolean;

  constructor(
    private readonly visible: Visible,
    private readonly measure: Measure,
  ) {
    this.sideways = visible.program.tree.direction === "LR";
    this.sheets.set(visible.program.root, new Sheet());
  }

  addItem(item: Item): void {
    const inside = !isStub(item) && this.visible.isOpen(item) ? new Sheet() : undefined;
    if (inside) this.sheets.set(item as Box, inside);
    this.cells.set(
      item,
      this.sheets.get(item.parent!)!.add("box", this.turn(this.measure.item(item)), inside),
    );
  }

  addWire(wire: Wire, bundled: boolean): Path {
    // A loop is laid out as if it ran forwards, and turned round afterwards.
    const [source, target] = wire.kind === "loop" ? [wire.target, wire.source] : [wire.source, wire.target];
    const top = groupOf(source, target);
    const legs: { group: Box; from: End; to: End }[] = [];
    const gate = (group: Box, role: "entry" | "exit", key: string) =>
      obtain(this.gates, `${group.index} ${role} ${wire.kind === "loop"} ${key}`, () =>
        this.sheets.get(group)!.add(role, GATE),
      );

    let from: End = { cell: this.cells.get(source)! };
    for (let group = source.parent!; group !== top; group = group.parent!) {
      const exit = gate(group, "exit", bundled ? `to ${target.id}` : `from ${source.id}`);
      legs.push({ group, from, to: { cell: exit } });
      from = { cell: this.cells.get(group)!, gate: exit };
    }
    const ascent = legs.length;
    let to: End = { cell: this.cells.get(target)! };
    for (let group = target.parent!; group !== top; group = group.parent!) {
      const entry = gate(group, "entry", bundled ? `to ${bundleKey(wire)}` : `from ${source.id}`);
      legs.splice(ascent, 0, { group, from: { cell: entry }, to });
      to = { cell: this.cells.get(group)!, gate: entry };
    }
    legs.splice(ascent, 0, { group: top, from, to });

    // The label goes on a leg that no other line shares.
    const labelled = bundled ? legs[0] : legs.at(-1);
    const size = this.measure.label(wire);
    const stubbed = isStub(source) || isStub(target);
    const weight = wire.kind === "loop" ? 0 : wire.kind === "data" || stubbed ? 3 : 1;
    const path: Path = { stretches: [] };
    for (const leg of legs) {
      const { group, from, to } = leg;
      const sheet = this.sheets.get(group)!;
      if (leg === labelled && size) {
        const cell = sheet.add("label", this.turn(size));
        path.label = { group, cell };
        path.stretches.push({ group, stretch: sheet.join(from, { cell }, 1, weight) });
        path.stretches.push({ group, stretch: sheet.join({ cell }, to, 1, weight + 1) });
      } else {
        const short = stubbed || from.cell.role === "entry" || to.cell.role === "exit";
        path.stretches.push({ group, stretch: sheet.join(from, to, short ? 1 : 2, weight) });
      }
    }
    return path;
  }

  async solve(group: Box, solver: Solver): Promise<void> {
    const open = group.children.filter((child) => this.sheets.has(child));
    await Promise.all(open.map((child) => this.solve(child, solver)));
    const sheet = this.sheets.get(group)!;
    const plain = await solver(sheet.toDot());
    if (!group.parent) return sheet.solve(plain, { top: 0, left: 0, right: 0, bottom: 0 }, GATE);

    const heading = this.measure.item(group);
    const has = (role: Cell["role"]) => sheet.cells.some((cell) => cell.role === role);
    const margin = {
      top: has("entry") ? 0 : PADDING,
      left: PADDING,
      right: PADDING,
      bottom: has("exit") ? 0 : PADDING,
    };
    if (this.sideways) margin.left = heading.height + PADDING / 2;
    else margin.top = heading.height + (has("entry") ? -PADDING / 2 : PADDING / 2);
    sheet.solve(plain, margin, this.turn(heading));
    Object.assign(this.cells.get(group)!, { width: sheet.width, height: sheet.height });
  }

  /** Everything in the coordinates of the whole picture. */
  assemble(paths: Map<Wire, Path>): Arrangement {
    const root = this.visible.program.root;
    const corners = new Map<Item, Point>([[root, { x: 0, y: 0 }]]);
    const place = (group: Box, { x, y }: Point): Point => {
      const corner = corners.get(group)!;
      return this.sideways ? { x: corner.y + y, y: corner.x + x } : { x: corner.x + x, y: corner.y + y };
    };
    const rects = new Map<Item, Rect>();
    for (const [item, cell] of this.cells) {
      const corner = corners.get(item.parent!)!;
      corners.set(item, { x: corner.x + cell.x - cell.width / 2, y: corner.y + cell.y - cell.height / 2 });
      rects.set(item, { ...place(item.parent!, cell), ...this.turn(cell) });
    }
    const routes = new Map<Wire, Route>();
    for (const [wire, { stretches, label }] of paths) {
      const points = stretches.flatMap(({ group, stretch }) =>
        stretch.points.map((point) => place(group, point)),
      );
      routes.set(wire, {
        points: simplify(wire.kind === "loop" ? points.reverse() : points),
        label: label && { ...place(label.group, label.cell), ...this.turn(label.cell) },
      });
    }
    return { ...this.turn(this.sheets.get(root)!), rects, routes };
  }

  /** A sideways picture is laid out downwards, with width and height swapped. */
  private turn({ width, height }: Size): Size {
    return this.sideways ? { width: height, height: width } : { width, height };
  }
}
