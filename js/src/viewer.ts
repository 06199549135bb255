// One explorer. It reads its source's state into the scene and the panels, and passes on the user's wishes.
import { sameItems } from "./data/collections";
import { Layer, isAboutNodes } from "./data/layer";
import { readPacket } from "./data/packet";
import { Shelf } from "./data/shelf";
import { type Theme, hostTheme, themeNamed, watchTheme } from "./draw/theme";
import { startEngine } from "./layout/engine";
import { type Frame, Scene } from "./scene";
import { LARGE_STAGE, type LayerPacket, type ListingPacket, type Status, type Wish } from "./schema";
import type { Packet, Shared, Source, State } from "./source";
import { Banner } from "./ui/banner";
import { details } from "./ui/details";
import { div, fill, h } from "./ui/dom";
import { HELP, handleKey } from "./ui/keys";
import { legend } from "./ui/legend";
import { Panes } from "./ui/panes";
import { Progress } from "./ui/progress";
import { SearchBox } from "./ui/searchbox";
import { Side } from "./ui/side";
import { Strip } from "./ui/strip";
import { Toolbar } from "./ui/toolbar";

/** Between two stages that are got ready, so that the page can draw and answer. */
const PAUSE_MS = 150;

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
  private readonly select = (ids: string[]) => {
    const program = this.scene.program!;
    program.withNodes(() => this.scene.select(program.find(ids)));
  };
  private readonly strip = new Strip((change) => this.ask(change));
  private readonly toolbar = new Toolbar(this);
  private readonly side = new Side(this.select);
  private readonly panes = new Panes(this.select);
  private readonly banner = new Banner(this.scene);
  private readonly progress = new Progress(() => this.source.stop());
  private readonly body = div("gx-body", this.scene.canvas.element, this.side.element, this.progress.element);
  private readonly alive = new AbortController();
  private readonly opened = new WeakMap<Packet, Promise<unknown>>();
  private readonly shelf = new Shelf();
  /** The stages that came ahead are got ready one after the other. */
  private rehearsals = Promise.resolve();
  private prepared = false;
  /** The state that is on screen. */
  private state: State | undefined;
  /** What was last asked for, while the source works on it. */
  private wish: Wish | undefined;
  private updates = 0;
  /** The source's state is newer than the one on screen. */
  private reading = false;
  private legendOpen = false;
  private drawing: Status = { busy: true, message: "", fraction: null };

  constructor(
    private readonly source: Source,
    /** The explorer is the whole page. */
    private readonly standalone: boolean,
    /** Hears whether there is a picture, each time that one has been drawn or has failed. */
    private readonly onPicture: (drawn: boolean) => void = () => {},
  ) {
    startEngine();
    const { signal } = this.alive;
    fill(
      this.element,
      this.strip.element,
      this.toolbar.element,
      this.banner.element,
      this.body,
      this.panes.element,
    );
    this.element.classList.toggle("gx-standalone", standalone);
    this.element.dataset.lmSuppressShortcuts = "true";
    this.element.onkeydown = (event) => handleKey(this, event);
    // Notebooks take the focus to the cell on a click, and the strip's buttons do not outlive theirs.
    this.element.onclick = ({ target }) => {
      if (!(target as Element).closest(".gx-search, select, tr")) this.element.focus({ preventScroll: true });
    };
    this.element.onpointerenter = () => this.prepare();
    const resizes = new ResizeObserver(() => this.scene.resized());
    resizes.observe(this.scene.canvas.element);
    signal.addEventListener("abort", () => resizes.disconnect());
    signal.addEventListener(
      "abort",
      source.watch(() => this.refresh()),
    );
    watchTheme(() => void this.scene.draw(), signal);
    this.scene.canvas.getReady(this.theme());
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
    this.source.settled();
  }

  working(busy: boolean, failure?: unknown): void {
    const message = failure ? `The graph could not be drawn: ${failure}` : busy ? "Laying out" : "";
    this.drawing = { busy, message, fraction: null };
    this.showStatus();
    if (failure) this.source.settled();
    if (!busy) this.onPicture(!!this.scene.picture);
    if (busy || failure) return;
    if (!this.prepared && this.state!.outline.stages.every(({ nodes }) => (nodes ?? 0) <= LARGE_STAGE))
      this.prepare();
  }

  /** Has the other stages made, unpacked and laid out while the user reads this one. */
  private prepare(): void {
    if ((this.state?.outline.stages.length ?? 0) < 2) return;
    this.prepared = true;
    this.source.prepare((graph, tree) => {
      const rehearse = async () => {
        await new Promise((go) => setTimeout(go, PAUSE_MS));
        if (this.alive.signal.aborted) return;
        await this.scene.rehearse(await this.shelf.program(graph, tree), this.alive.signal);
      };
      // A failure will be met again, and shown, if the user goes there.
      this.rehearsals = this.rehearsals.then(rehearse).catch(() => {});
    });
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
    this.update().catch((error) => {
      this.reading = false;
      this.working(false, error);
    });
  }

  private async update(): Promise<void> {
    const update = ++this.updates;
    const state = this.source.state();
    this.reading = !!state.tree;
    this.showStatus();
    if (!state.tree) return;
    const [program, layer, listing] = await Promise.all([
      this.shelf.program(state.graph, state.tree),
      this.read<LayerPacket>(state.layer),
      this.read<ListingPacket>(state.listing),
    ]);
    if (update !== this.updates || this.alive.signal.aborted) return;
    this.reading = false;
    if (!program.attached && (state.selection.length || listing || (layer && isAboutNodes(layer))))
      return this.showStatus();
    const before = this.state;
    this.state = state;
    if (!state.status.busy) this.wish = undefined;
    if (state.outline !== before?.outline) this.strip.show(state.outline);

    const newProgram = !before || program !== this.scene.program;
    const newLayer = newProgram || state.layer !== before.layer;
    const newSelection = newProgram || !sameItems(state.selection, before.selection);
    if (newProgram) this.search.reset(program);
    if (newLayer) this.banner.reset();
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
    const { program, selection } = this.scene;
    this.banner.show(outline);
    this.side.showReport(this.banner.report, () => this.banner.toggleReport());
    const about = () => (selection.length ? details(program!, selection, notes, this.select) : []);
    const render = this.legendOpen ? () => legend(HELP) : about;
    this.side.showDetail([this.legendOpen, selection, notes], render, () => this.escape());
    this.toolbar.show(outline);
  }

  private showStatus(): void {
    const { status } = this.source.state();
    this.element.ariaBusy = String(status.busy || this.drawing.busy || this.reading);
    this.progress.show(status, this.drawing);
  }
}
