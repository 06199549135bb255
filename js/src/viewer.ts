// One explorer. It holds the state that the user wants, asks its source for that, and shows the snapshot.
import { obtain, sameItems } from "./data/collections";
import { Layer } from "./data/layer";
import { readPacket } from "./data/packet";
import { Program } from "./data/program";
import { type Theme, hostTheme, watchTheme } from "./draw/theme";
import { startEngine } from "./layout/engine";
import { Scene } from "./scene";
import type { GraphPacket, ListingPacket, Overlay, State, TreePacket } from "./schema";
import type { Listener, Snapshot, Source, Status } from "./source";
import { Banner } from "./ui/banner";
import { details, nanButton } from "./ui/details";
import { div, fill, h } from "./ui/dom";
import { HELP, listenToKeys } from "./ui/keys";
import { legend } from "./ui/legend";
import { Panes } from "./ui/panes";
import { Progress } from "./ui/progress";
import { SearchBox } from "./ui/searchbox";
import { Slot } from "./ui/side";
import { Strip } from "./ui/strip";
import { Toolbar } from "./ui/toolbar";
import { renderBlock } from "./ui/blocks";

/** So many stages stay unpacked, so that going back to one is quick. */
const MOST_PROGRAMS = 6;
const IDLE: Status = { busy: false, message: "" };

/** The part of a state that only a source can show. */
const choices = (state?: State) =>
  JSON.stringify({ ...state, chosen: 0, toggled: 0, focus: 0 }, Object.keys(state ?? {}).sort());

export class Viewer implements Listener {
  readonly element = h("div", {
    className: "gx",
    tabIndex: 0,
    role: "application",
    ariaLabel: "Graph explorer",
  });
  readonly scene = new Scene(this);
  readonly search = new SearchBox(this);
  readonly strip = new Strip(this);
  readonly toolbar = new Toolbar(this);
  /** What the user wants to see. It is that of `shown` unless the source is at work. */
  state!: State;
  shown: Snapshot | undefined;
  private readonly select = (ids: string[]) => this.scene.select(this.scene.program!.find(ids));
  private readonly report = new Slot("gx-report", () => this.banner.toggleReport());
  private readonly detail = new Slot("", () => this.clear());
  private readonly panes = new Panes(this.select);
  private readonly banner = new Banner(this.scene);
  private readonly progress = new Progress(() => this.stop());
  private readonly closed = new AbortController();
  private readonly programs = new Map<string, Promise<Program>>();
  private readonly ask: (state: State) => void;
  private status = IDLE;
  private drawing = IDLE;
  /** The snapshot that is being unpacked. */
  private coming: Snapshot | undefined;
  private legendOpen = false;

  constructor(
    source: Source,
    /** The explorer is the whole page. */
    private readonly standalone: boolean,
    /** Hears whether there is a picture, each time that one has been drawn or has failed. */
    private readonly onPicture: (drawn: boolean) => void = () => {},
  ) {
    startEngine();
    const { element, scene, toolbar } = this;
    scene.canvas.element.append(toolbar.zoom, this.search.list, this.progress.element);
    const body = div(
      "gx-body",
      scene.canvas.element,
      div("gx-side", this.report.element, this.detail.element),
    );
    fill(element, this.strip.element, toolbar.element, this.banner.element, body, this.panes.element);
    element.classList.toggle("gx-standalone", standalone);
    // A host's frame grows with what is in it, so there the screen is the limit, and not the window.
    element.style.setProperty("--gx-window", window === top ? "100vh" : `${screen.availHeight - 150}px`);
    listenToKeys(this, this.closed.signal);
    watchTheme(() => void scene.draw(), this.closed.signal);
    this.ask = source(this, this.closed.signal);
  }

  destroy(): void {
    this.closed.abort();
    this.scene.destroy();
    this.element.remove();
  }

  /** The scene has shown a change of the selection or the open groups already. Any other waits for the source. */
  change(change: Partial<State>): void {
    if (!this.shown) return;
    if (change.chosen) [this.legendOpen, this.shown.links] = [false, []];
    this.coming = undefined;
    this.ask((this.state = { ...this.state, ...change }));
    this.tell(this.waiting ? { busy: true, message: "Working" } : IDLE);
  }

  tell(status = this.status): void {
    this.status = status;
    this.element.ariaBusy = String(this.waiting || this.drawing.busy || !!this.coming);
    if (!status.busy || status.message) return this.progress.show(status.message ? status : this.drawing);
    const cause = "the kernel is busy, or no longer has this explorer";
    const unseen = `Python has not seen this yet: ${cause}. A cell that was already queued reads the selection before.`;
    this.progress.show({ busy: this.waiting, message: this.waiting ? `Waiting: ${cause}` : unseen });
  }

  async show(snapshot: Snapshot): Promise<void> {
    const before = this.shown;
    this.coming = snapshot;
    this.tell();
    const [program, overlay, listing] = await Promise.all([
      this.program(snapshot),
      snapshot.layer && snapshot.layer !== before?.layer && readPacket<Overlay>(snapshot.layer),
      snapshot.listing && snapshot.listing !== before?.listing && readPacket<ListingPacket>(snapshot.listing),
    ]);
    if (this.coming !== snapshot || this.closed.signal.aborted) return;
    [this.coming, this.shown, this.state] = [undefined, snapshot, snapshot.state];
    const { scene } = this;
    const moved = program !== scene.program;
    const same = !moved && snapshot.layer === before?.layer;
    if (moved) this.search.reset();
    if (!same) this.banner.reset();
    this.strip.show(snapshot);
    this.panes.show(program, snapshot.listing && (listing || this.panes.listing), snapshot.state.stage);
    const layer = same ? scene.layer : snapshot.layer && new Layer(overlay || scene.layer!.overlay, program);
    const selected =
      !moved &&
      sameItems(
        snapshot.selection,
        scene.selection.map(({ id }) => id),
      );
    scene.load(program, layer, selected ? scene.selection : program.find(snapshot.selection));
    this.tell();
  }

  /** The scene has a new picture or selection. */
  showPanels(): void {
    const { program, selection, layer } = this.scene;
    this.banner.show(this.shown!);
    const { report } = this.banner;
    this.report.show([JSON.stringify(report)], () => report.map((block) => renderBlock(block, this.select)));
    const search = () =>
      this.shown!.outline.can.includes("search") &&
      nanButton(selection, this.standalone ? undefined : (id) => this.change({ search: id }));
    const about = () =>
      selection.length ? details(program!, selection, layer?.overlay.notes ?? {}, this.select, search()) : [];
    this.detail.show([this.legendOpen, selection, layer], this.legendOpen ? () => legend(HELP) : about);
    this.toolbar.show(this.shown!);
    this.panes.highlight(selection);
  }

  working(busy: boolean, failure?: unknown): void {
    this.drawing = {
      busy,
      message: failure ? `The graph could not be drawn: ${failure}` : busy ? "Laying out" : "",
    };
    this.tell();
    if (!busy) this.onPicture(!!this.scene.picture);
  }

  toggle(what: "raw" | "text"): void {
    if (this.shown?.outline.can.includes(what)) this.change({ [what]: !this.state[what] });
  }

  toggleLegend(): void {
    this.legendOpen = !this.legendOpen;
    this.scene.present();
  }

  toggleFullScreen(): void {
    if (document.fullscreenElement === this.element) return void document.exitFullscreen();
    // Where the host forbids the real thing, the explorer fills the host's window.
    const fillWindow = () => this.element.classList.toggle("gx-full");
    if (document.fullscreenEnabled && !this.element.matches(".gx-full"))
      this.element.requestFullscreen().catch(fillWindow);
    else fillWindow();
  }

  clear(): void {
    this.scene.select([]);
  }

  theme(): Theme {
    const theme = hostTheme();
    for (const name of ["paper", "ink", "quiet", "edge", "accent"] as const) {
      this.element.style.setProperty(`--gx-${name}`, theme[name]);
    }
    this.element.style.colorScheme = this.element.dataset.theme = theme.dark ? "dark" : "light";
    return theme;
  }

  private get waiting(): boolean {
    return !this.shown || choices(this.state) !== choices(this.shown.state);
  }

  /** Gives up what was asked for, or puts away a message. */
  private stop(): void {
    const { chosen, toggled } = this.state;
    if (!this.waiting) return this.tell((this.drawing = IDLE));
    this.change({ ...this.shown!.state, chosen, toggled });
  }

  private program({ digest, graph, tree }: Snapshot): Promise<Program> {
    const read = async () =>
      new Program(await readPacket<TreePacket>(tree), await readPacket<GraphPacket>(graph));
    const program = obtain(this.programs, digest, read);
    if (this.programs.size > MOST_PROGRAMS) this.programs.delete(this.programs.keys().next().value!);
    return program;
  }
}
