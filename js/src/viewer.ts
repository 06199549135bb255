// One explorer. It reads its source's state into the scene and the panels, and passes on the user's wishes.
import { sameItems } from "./data/collections";
import { Layer } from "./data/layer";
import { readPacket } from "./data/packet";
import { Program } from "./data/program";
import { type Theme, hostTheme, themeNamed, watchTheme } from "./draw/theme";
import { startEngine } from "./layout/engine";
import { type Frame, Scene } from "./scene";
import type { GraphPacket, LayerPacket, ListingPacket, TreePacket, Wish } from "./schema";
import type { Packet, Shared, Source, State } from "./source";
import { details } from "./ui/details";
import { button, div, fill, h, pressed, span } from "./ui/dom";
import { HELP, handleKey } from "./ui/keys";
import { legend, overlayKey } from "./ui/legend";
import { Panes } from "./ui/panes";
import { SearchBox } from "./ui/searchbox";
import { Side } from "./ui/side";
import { Strip } from "./ui/strip";
import { Toolbar } from "./ui/toolbar";

const SIDES = { Before: "added", Both: undefined, After: "removed" } as const;

export class Viewer implements Frame {
  readonly element = h("div", {
    className: "gx",
    tabIndex: 0,
    role: "application",
    ariaLabel: "Graph explorer",
  });
  readonly scene = new Scene(this);
  readonly search = new SearchBox(
    ({ box, nodes }) => (box.group || !nodes.length ? this.scene.selectBox(box) : this.scene.select(nodes)),
    () => this.element.focus(),
  );
  private readonly select = (ids: string[]) => this.scene.select(this.scene.program!.find(ids));
  private readonly strip = new Strip((change) => this.ask(change));
  private readonly toolbar = new Toolbar(this);
  private readonly side = new Side(this.select);
  private readonly panes = new Panes(this.select);
  private readonly banner = h("div", { className: "gx-banner", role: "status" });
  private readonly progress = div("gx-progress");
  private readonly body = div("gx-body", this.scene.canvas.element, this.side.element, this.progress);
  private readonly alive = new AbortController();
  private readonly opened = new WeakMap<Packet, Promise<unknown>>();
  /** The state that is on screen. */
  private state: State | undefined;
  /** What was last asked for, while the source works on it. */
  private wish: Wish | undefined;
  private updates = 0;
  private legendOpen = false;
  /** Undefined until the user has opened or closed this overlay's report. */
  private reportOpen: boolean | undefined;
  private drawing = { busy: true, failure: "" };

  constructor(
    private readonly source: Source,
    /** The explorer is the whole page. */
    private readonly standalone: boolean,
    private readonly onPicture: () => void = () => {},
  ) {
    startEngine();
    const { signal } = this.alive;
    fill(this.element, this.strip.element, this.toolbar.element, this.banner, this.body, this.panes.element);
    this.element.classList.toggle("gx-standalone", standalone);
    this.element.dataset.lmSuppressShortcuts = "true";
    this.element.onkeydown = (event) => handleKey(this, event);
    // Notebooks take the focus to the cell on a click, and the strip's buttons do not outlive theirs.
    this.element.onclick = ({ target }) => {
      if (!(target as Element).closest(".gx-search, select, tr")) this.element.focus({ preventScroll: true });
    };
    this.element.onpointerenter = () => (this.state?.outline.stages.length ?? 0) > 1 && source.prepare?.();
    const resizes = new ResizeObserver(() => this.scene.resized());
    resizes.observe(this.scene.canvas.element);
    signal.addEventListener("abort", () => resizes.disconnect());
    signal.addEventListener(
      "abort",
      source.watch(() => this.refresh()),
    );
    watchTheme(() => void this.scene.draw(), signal);
    this.refresh();
  }

  destroy(): void {
    this.alive.abort();
    this.scene.destroy();
    this.element.remove();
  }

  stepStage(step: 1 | -1): void {
    const stage = this.state && this.strip.neighbour(this.wanted().stage, step);
    if (stage) this.ask({ stage });
  }

  toggle(what: "raw" | "text"): void {
    if (this.state?.outline.can.includes(what)) this.ask({ [what]: !this.wanted()[what] });
  }

  toggleDiff(): void {
    if (!this.state?.outline.can.includes("diff")) return;
    const { stage, against } = this.wanted();
    this.ask({ against: against ? "" : (this.strip.neighbour(stage, -1) ?? "") });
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

  escape(): void {
    if (!this.scene.selection.length && !this.legendOpen) this.element.classList.remove("gx-full");
    this.legendOpen = false;
    this.scene.select([]);
  }

  theme(): Theme {
    const theme = themeNamed(hostTheme());
    for (const name of ["paper", "ink", "quiet", "edge", "accent"] as const) {
      this.element.style.setProperty(`--gx-${name}`, theme[name]);
    }
    this.element.style.colorScheme = this.element.dataset.theme = hostTheme();
    return theme;
  }

  ownsWheel(): boolean {
    return this.standalone || this.element.matches(":fullscreen, .gx-full");
  }

  share(change: Partial<Shared>): void {
    if (change.selection) this.legendOpen = false;
    Object.assign(this.state!, change);
    this.source.share(change);
  }

  changed(wantedHeight: number): void {
    this.body.style.setProperty("--gx-height", `${Math.ceil(wantedHeight)}px`);
    this.showPanels();
    this.panes.highlight(this.scene.selection);
  }

  working(busy: boolean, failure?: unknown): void {
    this.drawing = { busy, failure: failure ? `The graph could not be drawn: ${failure}` : "" };
    this.showStatus();
    if (!busy && !failure) this.onPicture();
  }

  private wanted(): Wish {
    return this.wish ?? this.state!.outline.shown;
  }

  private ask(change: Partial<Wish>): void {
    const wish = { ...this.wanted(), ...change };
    // A diff within the run goes along with the stage, to show what each one changed.
    if (change.stage && this.strip.has(wish.against))
      wish.against = this.strip.neighbour(change.stage, -1) ?? "";
    if (change.overlay) wish.against = "";
    if (change.against) wish.overlay = "";
    this.source.ask((this.wish = wish));
  }

  private refresh(): void {
    this.update().catch((error) => this.working(false, error));
  }

  private async update(): Promise<void> {
    const update = ++this.updates;
    const state = this.source.state();
    const [graph, tree, layer, listing] = await Promise.all([
      this.read<GraphPacket>(state.graph),
      this.read<TreePacket>(state.tree),
      this.read<LayerPacket>(state.layer),
      this.read<ListingPacket>(state.listing),
    ]);
    if (update !== this.updates || this.alive.signal.aborted || !graph || !tree) return;
    const before = this.state;
    this.state = state;
    if (!state.status.busy) this.wish = undefined;
    if (state.outline !== before?.outline) this.strip.show(state.outline);

    const newProgram = state.graph !== before?.graph || state.tree !== before.tree;
    const program = newProgram ? new Program(graph, tree) : this.scene.program!;
    const newLayer = newProgram || state.layer !== before.layer;
    const newSelection = newProgram || !sameItems(state.selection, before.selection);
    if (newProgram) this.search.reset(program);
    if (newLayer) this.scene.hide = this.reportOpen = undefined;
    if (newProgram || state.listing !== before.listing) {
      this.panes.show(program, listing, state.outline.shown.stage);
      this.panes.highlight(program.find(state.selection));
    }
    if (newLayer || newSelection || !sameItems(state.expanded, before.expanded)) {
      this.scene.load(
        program,
        newLayer ? layer && new Layer(layer, program) : this.scene.layer,
        state,
        newSelection,
      );
    } else if (!this.drawing.busy) this.showPanels();
    this.showStatus();
  }

  private async read<T>(packet: Packet | null): Promise<T | undefined> {
    if (!packet) return undefined;
    if (!this.opened.has(packet)) this.opened.set(packet, readPacket(packet));
    return this.opened.get(packet) as Promise<T>;
  }

  private showPanels(): void {
    const { outline, notes } = this.state!;
    const { program, selection, layer, picture } = this.scene;
    this.toolbar.show(outline);
    const report = layer?.packet.blocks.length ? layer.packet.blocks : outline.findings;
    // What a stage says unasked about its translation is the only report that starts closed.
    const asked =
      !layer ||
      report === outline.findings ||
      layer.hasMarks ||
      outline.shown.overlay ||
      outline.shown.against ||
      outline.error;
    const reportOpen = this.reportOpen ?? !!asked;
    const toggleReport = () => {
      this.reportOpen = !reportOpen;
      this.scene.present();
    };
    this.side.showReport(reportOpen ? report : [], toggleReport);
    const about = () => (selection.length ? details(program!, selection, notes, this.select) : []);
    this.side.showDetail(
      [this.legendOpen, selection, notes],
      this.legendOpen ? () => legend(HELP) : about,
      () => this.escape(),
    );

    const summary = layer?.packet.summary;
    const key = picture ? overlayKey(picture).filter(Boolean) : [];
    fill(
      this.banner,
      outline.error
        ? h("pre", { className: "gx-error" }, outline.error)
        : summary && span("gx-summary", summary),
      key.length > 0 && div("gx-key", ...key),
      layer?.hasMarks && Object.values(layer.packet.marks).includes("removed") && this.sidePicker(),
      report.length > 0 &&
        (!reportOpen || report !== outline.findings) &&
        pressed(
          button("gx-toggle", "", toggleReport, report === outline.findings ? "Findings" : "Report"),
          reportOpen,
        ),
      outline.fate && div("gx-fate", outline.fate),
    );
  }

  /** Leaves out one side of a diff. Nothing moves, since the layout is that of both. */
  private sidePicker(): HTMLElement {
    const sides = Object.entries(SIDES).map(([name, mark]) => {
      const choose = () => {
        this.scene.hide = mark;
        this.scene.present();
      };
      return pressed(button("gx-toggle", "", choose, name), this.scene.hide === mark);
    });
    return span("", ...sides);
  }

  private showStatus(): void {
    const { busy, message, fraction } = this.source.state().status;
    const failure = this.drawing.failure || (busy ? "" : message);
    const bar = h("progress", fraction === null ? {} : { value: fraction });
    this.element.ariaBusy = String(busy || this.drawing.busy);
    this.progress.className = failure ? "gx-progress gx-error" : "gx-progress";
    this.progress.hidden = !failure && !busy && !this.drawing.busy;
    const stop = button("gx-toggle", "", () => this.source.stop(), busy ? "Stop" : "Dismiss");
    fill(
      this.progress,
      !failure && bar,
      failure || (busy ? message : "Laying out"),
      (busy || message) && stop,
    );
  }
}
