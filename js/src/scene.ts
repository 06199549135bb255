// The graph on screen: which groups are open and what is selected, and keeping the canvas in step with both.
import { sameItems, unique } from "./data/collections";
import { Focus, wholeGroup } from "./data/focus";
import { count } from "./data/format";
import type { Layer } from "./data/layer";
import {
  type Box,
  type GraphNode,
  type Program,
  ancestors,
  contents,
  groupsAround,
  lastOf,
} from "./data/program";
import { Visible } from "./data/visible";
import { type Camera, LEGIBLE_ZOOM, MARGIN } from "./draw/camera";
import { Canvas, type Target } from "./draw/canvas";
import { type Line, type Picture, type Shape, makePicture, statesOf } from "./draw/picture";
import { runGraphviz } from "./layout/engine";
import { type Rect, bounds } from "./layout/geometry";
import { isStub } from "./layout/wires";
import type { Mark } from "./schema";
import type { Viewer } from "./viewer";

/** Of a selection in more groups than this, only the first node is brought on screen; of a larger one, none. */
const MOST_GROUPS_OPENED = 4;
const MOST_NODES_SOUGHT = 50;
/** A picture that does not fit starts with this many of its first boxes in the middle. */
const FIRST_BOXES = 8;
const TALLEST = 860;

export class Scene {
  readonly canvas = new Canvas({
    tap: (target, aside) => this.tapped(target, aside),
    describe: (target) => this.describe(target),
  });
  program: Program | undefined;
  layer: Layer | undefined;
  selection: GraphNode[] = [];
  expanded = new Set<string>();
  /** Where the keyboard and the breadcrumbs are. */
  current: Box | undefined;
  /** In a diff, the side that is left out. */
  hide: Mark | undefined;
  private drawing = new AbortController();
  private readonly resizes = new ResizeObserver(() => this.resized());

  constructor(private readonly viewer: Viewer) {
    this.resizes.observe(this.canvas.element);
  }

  get camera(): Camera {
    return this.canvas.camera;
  }

  get picture(): Picture | undefined {
    return this.canvas.picture;
  }

  /** Takes up a snapshot. */
  load(program: Program, layer: Layer | undefined, selection: GraphNode[]): void {
    const [seek, same] = [selection !== this.selection, program === this.program && layer === this.layer];
    if (program !== this.program) this.current = undefined;
    [this.program, this.layer, this.selection] = [program, layer, selection];
    const toggled = Object.entries(this.viewer.state.toggled);
    const [before, own] = [this.expanded, [...program.tree.expanded, ...toggled.map(([id]) => id)]];
    this.expanded = new Set(own.filter((id) => this.viewer.state.toggled[id] !== false));
    if (seek) this.openAround(selection);
    if (!same || !sameItems([...before], [...this.expanded])) void this.draw({ seek });
    else if (seek) this.present(seek);
    else this.viewer.showPanels();
  }

  /** Selects nodes, opening the groups that hide them. */
  select(nodes: GraphNode[], seek = true): void {
    this.choose(nodes, seek, seek && this.openAround(nodes));
  }

  /** Selects a box, or a group with all that is inside, opening the groups that hide it. */
  selectBox(box: Box, seek = true): void {
    this.current = box;
    this.choose([...contents(box)], seek, this.set(ancestors(box), true));
  }

  toggle(group: Box): void {
    this.set([group], !this.expanded.has(group.id));
    void this.draw({ anchor: (this.current = group) });
  }

  /** Closes everything inside a group; for the root, goes back to the first view. */
  collapseTo(group: Box): void {
    if (group.parent) {
      this.set(
        this.picture!.visible.boxes.filter((box) => ancestors(box).includes(group)),
        false,
      );
      return void this.draw({ anchor: (this.current = group) });
    }
    [this.selection, this.current, this.expanded] = [[], undefined, new Set(this.program!.tree.expanded)];
    this.viewer.change({ chosen: [], toggled: {} });
    void this.draw({ restart: true });
  }

  toggleCurrent(): void {
    if (this.current?.children.length) this.toggle(this.current);
  }

  closeAround(): void {
    const group = this.current && (this.expanded.has(this.current.id) ? this.current : this.current.parent);
    if (group?.parent) this.toggle(group);
  }

  /** Moves the selection along an edge, or through the boxes in program order. */
  walk(way: "up" | "down" | "previous" | "next"): void {
    if (!this.picture) return;
    const { visible } = this.picture;
    const boxes = visible.boxes.filter((box) => !visible.isOpen(box));
    const here = this.current && visible.shown(this.current);
    let next: Box | undefined;
    if (!here || visible.isOpen(here)) next = boxes.find((box) => !here || ancestors(box).includes(here));
    else if (way === "previous" || way === "next")
      next = boxes[boxes.indexOf(here) + (way === "next" ? 1 : -1)];
    else {
      const [near, far] = way === "up" ? (["target", "source"] as const) : (["source", "target"] as const);
      const links = visible.links.filter((link) => link[near] === here && link.kind !== "loop");
      next = (links.find((link) => link.kind === "data") ?? links[0])?.[far];
    }
    if (next) this.selectBox(next);
  }

  /** Lays out and shows the picture. A newer call abandons this one. */
  async draw({
    anchor,
    seek = false,
    restart = false,
  }: { anchor?: Box; seek?: boolean; restart?: boolean } = {}): Promise<void> {
    if (!this.program) return;
    this.drawing.abort();
    const { signal } = (this.drawing = new AbortController());
    this.viewer.working(true);
    try {
      const visible = new Visible(this.program, this.expanded);
      const picture = await makePicture(visible, this.layer, this.viewer.theme(), (dot) =>
        runGraphviz(dot, signal),
      );
      if (signal.aborted) return;
      this.replace(picture, restart ? undefined : this.picture, anchor);
      this.present(seek, anchor);
      this.viewer.working(false);
    } catch (error) {
      if (!signal.aborted) this.viewer.working(false, error);
    }
  }

  /** Shows the selection on the picture as it is. */
  present(seek = false, anchor?: Box): void {
    const picture = this.picture;
    if (!picture || picture.visible.program !== this.program) return;
    const focus = this.selection.length ? new Focus(picture.visible, this.selection) : undefined;
    if (focus && !anchor && !focus.chosen.includes(this.current!))
      this.current = focus.chosen[0] ?? this.current;
    this.canvas.emphasise(statesOf(picture, focus, this.hide));
    const resized = this.fitCanvas(picture);
    if (resized) this.camera.confine();
    const chosen = focus ? this.rectsOf(picture, focus) : [];
    if (anchor && picture.shapes.has(anchor)) this.camera.reveal(picture.shapes.get(anchor)!.rect);
    else if (chosen.length) {
      const [all, window] = [bounds(chosen), this.camera.window];
      const rect = all.width < window.width && all.height < window.height ? all : chosen[0];
      if (seek) this.camera.seek(rect);
      else if (resized) this.camera.reveal(rect);
    }
  }

  /** The page has changed the canvas's size, or given it its first. */
  private resized(): void {
    const [old, { x, y, height }] = [this.canvas.size, this.camera.window];
    if (!this.canvas.resize() || !this.picture) return;
    if (old)
      return this.camera.hold(
        this.picture,
        { x, y: y - height / 2 },
        { x: this.canvas.size!.width / 2, y: 0 },
      );
    this.start(this.picture);
    this.present(true);
  }

  destroy(): void {
    this.drawing.abort();
    this.resizes.disconnect();
    this.canvas.destroy();
  }

  private fitCanvas({ height }: Picture): boolean {
    const natural = height + 2 * MARGIN;
    const wanted = natural <= TALLEST ? natural : Math.min(TALLEST, height * LEGIBLE_ZOOM + 2 * MARGIN);
    this.viewer.element.style.setProperty("--gx-height", `${Math.ceil(wanted)}px`);
    this.viewer.showPanels();
    return this.canvas.resize();
  }

  /** Swaps the picture so that the toggled group, or else the box nearest the middle, keeps its place. */
  private replace(picture: Picture, old: Picture | undefined, anchor: Box | undefined): void {
    const twin = (shape: Shape) => picture.shapes.get(this.program!.boxById.get(shape.item.id)!);
    const window = this.camera.window;
    const offCentre = ({ rect }: Shape) => Math.hypot(rect.x - window.x, rect.y - window.y);
    const kept = [...(old?.shapes.values() ?? [])].filter((shape) => !shape.open && twin(shape));
    const steady = old?.shapes.get(anchor!) ?? kept.sort((a, b) => offCentre(a) - offCentre(b))[0];
    const top = ({ x, y, height }: Rect) => ({ x, y: y - height / 2 });
    const screen = steady && this.camera.toScreen(top(steady.rect));
    this.canvas.show(picture);
    this.fitCanvas(picture);
    if (steady && twin(steady)) return this.camera.hold(picture, top(twin(steady)!.rect), screen);
    this.start(picture);
  }

  private start(picture: Picture): void {
    const along = this.program!.tree.direction === "LR" ? "x" : "y";
    const rects = [...picture.shapes.values()].filter(({ open }) => !open).map(({ rect }) => rect);
    const first = rects.sort((a, b) => a[along] - b[along]).slice(0, FIRST_BOXES);
    this.camera.start(picture, { x: 0, y: 0, ...(first.length && bounds(first)), [along]: 0 });
  }

  private rectsOf(picture: Picture, focus: Focus): Rect[] {
    const lines = picture.lines.filter(({ wire }) => focus.roleOf(wire.edges) === "chosen");
    const rects = focus.chosen.map((box) => picture.shapes.get(box)!.rect);
    return rects.length
      ? rects
      : lines.map(({ label, wire }) => label ?? picture.shapes.get(wire.target)!.rect);
  }

  private openAround(nodes: GraphNode[]): boolean {
    const group = wholeGroup(nodes);
    const paths = group ? [ancestors(group)] : nodes.map(groupsAround);
    const innermost = unique(paths.map((path) => path.at(-1)));
    if (innermost.length <= MOST_GROUPS_OPENED) return this.set(paths.flat(), true);
    return nodes.length <= MOST_NODES_SOUGHT && this.set(paths[0], true);
  }

  /** Opens or closes groups, and tells whether that changed any. */
  private set(groups: Box[], open: boolean): boolean {
    const ids = groups.map(({ id }) => id).filter((id) => this.expanded.has(id) !== open);
    for (const id of ids) this.expanded[open ? "add" : "delete"](id);
    const changes = Object.fromEntries(ids.map((id) => [id, open]));
    if (ids.length) this.viewer.change({ toggled: { ...this.viewer.state.toggled, ...changes } });
    return ids.length > 0;
  }

  private choose(nodes: GraphNode[], seek: boolean, opened: boolean): void {
    this.selection = nodes;
    this.viewer.change({ chosen: nodes.map(({ id }) => id) });
    if (opened) void this.draw({ seek });
    else this.present(seek);
  }

  private tapped(target: Target, aside: boolean): void {
    if (!target) return this.select([]);
    if ("wire" in target) {
      // A plain edge stands for no operation, so the one whose result it carries is selected.
      const { edges } = target.wire;
      const nodes = unique(edges.flatMap((edge) => edge.members));
      return this.select(nodes.length ? nodes : unique(edges.flatMap((edge) => edge.value ?? [])), false);
    }
    const { item } = target;
    if (isStub(item)) {
      const dressed = unique(item.edges.flatMap((edge) => edge.members));
      return aside && dressed.length ? this.select(dressed, false) : this.selectBox(item.edges[0][item.end]);
    }
    if (item.children.length && !aside) this.toggle(item);
    else this.selectBox(item, false);
  }

  private describe(target: Shape | Line): string {
    if ("wire" in target) {
      const { edges, label } = target.wire;
      const values = unique(edges.map((edge) => lastOf(edge.members) ?? edge.value));
      return [
        label,
        values.length > 1 ? count(values.length, "value") : values[0]?.types.slice(0, 8).join(", "),
      ]
        .filter(Boolean)
        .join("\n");
    }
    const { item, open } = target;
    if (isStub(item)) return `${item.label}\nClick to go there`;
    const frame = this.program!.frames[item.members[0]?.source];
    const hint = item.children.length > 0 && `Click to ${open ? "close" : "open"}, right-click to select`;
    return (
      item.tooltip ||
      [item.label, item.detail, frame && this.program!.place(frame), hint].filter(Boolean).join("\n")
    );
  }
}
