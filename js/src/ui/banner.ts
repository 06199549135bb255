// The lines above the graph: an error or an overlay's summary and key, and what became of the selection.
// It also decides which report stands beside the graph.
import type { Scene } from "../scene";
import type { Block, Outline } from "../schema";
import { button, div, fill, h, pressed, span } from "./dom";
import { overlayKey } from "./legend";

/** For each side of a diff, the mark that it leaves out. */
const SIDES = { Before: "added", Both: undefined, After: "removed" } as const;

export class Banner {
  readonly element = h("div", { className: "gx-banner", role: "status" });
  /** The blocks that stand beside the graph. */
  report: Block[] = [];
  /** Undefined until the user has opened or closed this overlay's report. */
  private reportOpen: boolean | undefined;

  constructor(private readonly scene: Scene) {}

  /** Forgets the choices that were made for the last overlay. */
  reset(): void {
    this.scene.hide = this.reportOpen = undefined;
  }

  toggleReport(): void {
    this.reportOpen = !this.report.length;
    this.scene.present();
  }

  show({ shown, error, findings, fate }: Outline): void {
    const { layer, picture } = this.scene;
    const own = layer?.packet.blocks ?? [];
    const blocks = own.length ? own : findings;
    // Only what a stage says unasked about its translation starts closed.
    const aside = own.length > 0 && !(layer!.hasMarks || shown.overlay || shown.against || error);
    const open = this.reportOpen ?? !aside;
    this.report = open ? blocks : [];

    const summary = layer?.packet.summary;
    const key = picture ? overlayKey(picture).filter(Boolean) : [];
    const toggle = button("gx-toggle", "", () => this.toggleReport(), own.length ? "Report" : "Findings");
    fill(
      this.element,
      error ? h("pre", { className: "gx-error" }, error) : summary && span("gx-summary", summary),
      key.length > 0 && div("gx-key", ...key),
      layer && Object.values(layer.packet.marks).includes("removed") && this.sidePicker(),
      (own.length > 0 || (findings.length > 0 && !open)) && pressed(toggle, open),
      fate && div("gx-fate", fate),
    );
  }

  /** Nothing moves when a side is left out, since the layout is that of both. */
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
}
