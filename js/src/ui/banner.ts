// The lines above the graph: an error or an overlay's summary and key, and what became of the selection.
// It also decides which report stands beside the graph.
import type { Scene } from "../scene";
import { type Block, GHOST, MOST_FATES, type Screen } from "../schema";
import { groupBy } from "../data/collections";
import { count } from "../data/format";
import { div, fill, h, span, toggle } from "./dom";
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

  show(screen: Screen): void {
    const [shown, { error, findings, notices }] = [screen.state, screen.outline];
    const { layer, picture } = this.scene;
    const own = layer?.overlay.blocks ?? [];
    const blocks = own.length ? own : findings;
    // Only what a stage says unasked about its translation starts closed.
    const aside = own.length > 0 && !(layer!.hasMarks || shown.overlay || shown.against || error);
    const open = this.reportOpen ?? !aside;
    this.report = open ? blocks : [];

    const summary = layer?.overlay.summary;
    const key = picture ? overlayKey(picture).filter(Boolean) : [];
    fill(
      this.element,
      error ? h("pre", { className: "gx-error" }, error) : summary && span("gx-summary", summary),
      key.length > 0 && div("gx-key", ...key),
      layer && Object.values(layer.overlay.marks).includes("removed") && this.sidePicker(),
      (own.length > 0 || (findings.length > 0 && !open)) &&
        toggle(own.length ? "Report" : "Findings", "", open, () => this.toggleReport()),
      ...notices.map((notice) => div("gx-notice", `! ${notice}`)),
      screen.links.length > 0 && div("gx-fate", fateOf(screen)),
    );
  }

  /** Nothing moves when a side is left out, since the layout is that of both. */
  private sidePicker(): HTMLElement {
    const sides = Object.entries(SIDES).map(([name, mark]) => {
      const choose = () => {
        this.scene.hide = mark;
        this.scene.present();
      };
      return toggle(name, "", this.scene.hide === mark, choose);
    });
    return span("", ...sides);
  }
}

/** What became of the chosen nodes on their way to this stage. */
function fateOf({ state, selection, links }: Screen): string {
  const homes = state.chosen.map((id) => id.replace(GHOST, "").split(":")[0]);
  const [home, single] = [homes.find((key) => key !== state.stage)?.split("#")[0], links.length === 1];
  const found = selection.filter((id) => !id.startsWith(GHOST)).length;
  const result = found
    ? `${count(found, "node")} here${links.some((link) => link.inferred) ? " (inferred)" : ""}`
    : "nothing here";
  const told = links.filter(({ kind }) => single || kind === "op");
  const fates = [...groupBy(told.length <= MOST_FATES ? told : [], ({ fate }) => fate)].map(
    ([fate, alike]) => (single || !fate ? fate : `${alike.map(({ op }) => op).join(", ")}: ${fate}`),
  );
  return [
    `${single ? links[0].op : count(links.length, "node")} of ${home}: ${result}`,
    ...fates.filter(Boolean),
  ].join("; ");
}
