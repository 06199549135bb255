// The graph on screen: which groups are open and what is selected, and keeping the canvas in step with both.
import { unique } from "./data/collections";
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
import { type Line, type Picture, type Shape, makePicture } from "./draw/picture";
import type { Theme } from "./draw/theme";
import { runGraphviz } from "./layout/engine";
import { type Rect, bounds } from "./layout/geometry";
import { isStub } from "./layout/wires";
import type { Mark } from "./schema";
import type { Shared } from "./source";

export interface Frame {
  theme(): Theme;
  ownsWheel(): boolean;
  /** The user has changed the selection or the open groups. */
  share(change: Partial<Shared>): void;
  /** The picture or the selection is new. The frame may resize the canvas. */
  changed(wantedHeight: number): void;
  working(busy: boolean, failure?: unknown): void;
}

/** Of a selection in more groups than this, only the first node is brought on screen; of a larger one, none. */
const MOST_GROUPS_OPENED = 4;
const MOST_NODES_SOUGHT = 50;
/** A picture that does not fit starts with this many of its first boxes in the middle. */
const FIRST_BOXES = 8;
const TALLEST = 860;

export class Scene {
  readonly canvas: Canvas;
  program: Program | undefined;
  layer: Layer | undefined;
  selection: GraphNode[] = [];
  expanded = new Set<string>();
  /** Where the keyboard and the breadcrumbs are. */
  current: Box | undefined;
  /** In a diff, the side that is left out. */
  hide: Mark | undefined;
  private drawing = new AbortController();

  constructor(private readonly frame: Frame) {
    this.canvas = new Canvas({
      tap: (target, aside) => this.tapped(target, aside),
      describe: (target) => this.describe(target),
      ownsWheel: () => frame.ownsWheel(),
    });
  }

  get camera(): Camera {
    return this.canvas.camera;
  }

  get picture(): Picture | undefined {
    return this.canvas.picture;
  }

  /** Takes up what the source has changed. */
  load(
    program: Program,
    layer: Layer | undefined,
    { selection, expanded }: Shared,
    newSelection: boolean,
  ): void {
    if (program !== this.program) this.current = undefined;
    [this.program, this.layer, this.expanded] = [program, layer, new Set(expanded)];
    this.selection = program.find(selection);
    if (newSelection) this.openAround(this.selection);
    void this.draw({ seek: newSelection });
  }

  /** Selects nodes, opening the groups that hide them. */
  select(nodes: GraphNode[], seek = true): void {
    this.selection = nodes;
    this.frame.share({ selection: nodes.map((node) => node.id) });
    if (seek && this.openAround(nodes)) void this.draw({ seek });
    else this.present(seek);
  }

  /** Selects a box, or a group with all that is inside, opening the groups that hide it. */
  selectBox(box: Box, seek = true): void {
    const opened = this.open(ancestors(box));
    this.selection = [...contents(box)];
    this.current = box;
    this.frame.share({ selection: this.selection.map((node) => node.id) });
    if (opened) void this.draw({ seek });
    else this.present(seek);
  }

  toggle(group: Box): void {
    if (!this.expanded.delete(group.id)) this.expanded.add(group.id);
    this.current = group;
    this.frame.share({ expanded: [...this.expanded] });
    void this.draw({ anchor: group });
  }

  /** Closes everything inside a group; for the root, goes back to the first view. */
  collapseTo(group: Box): void {
    const inside = (id: string) => ancestors(this.program!.boxById.get(id) ?? group).includes(group);
    this.expanded = new Set(
      group.parent ? [...this.expanded].filter((id) => !inside(id)) : this.program!.tree.expanded,
    );
    this.current = group.parent ? group : undefined;
    this.frame.share({ expanded: [...this.expanded] });
    void this.draw({ anchor: this.current, restart: !group.parent });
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
    if (next) visible.program.withNodes(() => this.selectBox(next));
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
    this.frame.working(true);
    try {
      const visible = new Visible(this.program, this.expanded);
      const picture = await makePicture(visible, this.layer, this.frame.theme(), (dot) =>
        runGraphviz(dot, signal),
      );
      if (signal.aborted) return;
      this.replace(picture, restart ? undefined : this.picture, anchor);
      this.present(seek, anchor);
      this.frame.working(false);
    } catch (error) {
      if (!signal.aborted) this.frame.working(false, error);
    }
  }

  /** Lays out another program's first view. The engine remembers its answers, so the real drawing is quick. */
  async rehearse(program: Program, signal: AbortSignal): Promise<void> {
    const visible = new Visible(program, new Set(program.tree.expanded));
    await makePicture(visible, undefined, this.frame.theme(), (dot) => runGraphviz(dot, signal));
  }

  /** Shows the selection on the picture as it is. */
  present(seek = false, anchor?: Box): void {
    const picture = this.picture;
    if (!picture || picture.visible.program !== this.program) return;
    const focus = this.selection.length ? new Focus(picture.visible, this.selection) : undefined;
    if (focus && !anchor && !focus.chosen.includes(this.current!))
      this.current = focus.chosen[0] ?? this.current;
    this.canvas.emphasise(focus, this.hide);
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
  resized(): void {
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
    this.canvas.destroy();
  }

  private fitCanvas({ height }: Picture): boolean {
    const natural = height + 2 * MARGIN;
    this.frame.changed(natural <= TALLEST ? natural : Math.min(TALLEST, height * LEGIBLE_ZOOM + 2 * MARGIN));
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
    if (innermost.length <= MOST_GROUPS_OPENED) return this.open(paths.flat());
    return nodes.length <= MOST_NODES_SOUGHT && this.open(paths[0]);
  }

  private open(groups: Box[]): boolean {
    const before = this.expanded.size;
    for (const group of groups) this.expanded.add(group.id);
    if (this.expanded.size > before) this.frame.share({ expanded: [...this.expanded] });
    return this.expanded.size > before;
  }

  private tapped(target: Target, aside: boolean): void {
    if (!target) return this.select([]);
    const group = "item" in target && !isStub(target.item) && target.item.children.length > 0 && target.item;
    if (group && !aside) this.toggle(group);
    else this.program!.withNodes(() => this.choose(target, aside));
  }

  private choose(target: Shape | Line, aside: boolean): void {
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
    this.selectBox(item, false);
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
