// The strip of stages, XLA's passes under it, and the choice of overlay.
import { groupBy, unique } from "../data/collections";
import { count, figure } from "../data/format";
import type { Screen, StageInfo, Table } from "../schema";
import type { Viewer } from "../viewer";
import { renderBlock } from "./blocks";
import { button, div, fill, h, scrollWithin, span, pressed, toggle } from "./dom";

export class Strip {
  readonly element = div("gx-strip");
  private everyPass = false;
  /** What is drawn. The controls are kept while it stays, or one that is in use would be replaced. */
  private drawn = "";

  constructor(private readonly viewer: Viewer) {}

  show({ state, outline }: Screen): void {
    const { modules, programs, stages, overlays, questions, can, bases } = outline;
    const picked = [...this.element.querySelectorAll("select")].every(
      (each) => each.value === each.dataset.value,
    );
    const drawn = JSON.stringify([outline, { ...state, chosen: 0, toggled: 0 }, this.everyPass]);
    if (drawn === this.drawn && picked) return;
    this.drawn = drawn;
    const scrolled = this.element.querySelector(".gx-passes")?.scrollLeft ?? 0;
    const main = stages.filter((stage) => !stage.is_pass);
    const others = this.sequence().flatMap(({ key }) => (bases.includes(key) ? key : []));
    const change = this.viewer.change.bind(this.viewer);
    fill(
      this.element,
      programs && this.programTable(programs, modules),
      div(
        "gx-bar",
        modules.length > 1 &&
          !programs &&
          picker(
            "Module",
            modules.map((name) => [name, name]),
            state.module,
            (module) => change({ module }),
          ),
        div("gx-stages", ...main.map((stage) => this.stageButton(stage))),
        can.includes("passes") &&
          toggle("Passes", "List XLA's passes", state.passes, () => this.togglePasses()),
        (others.length > 0 || state.against) &&
          toggle("Diff", "Compare with the stage before (d)", !!state.against, () => this.toggleDiff()),
        state.against &&
          picker(
            "Compare with",
            unique([...others, state.against]).map((key) => [key, `since ${key}`]),
            state.against,
            (against) => change({ against }),
          ),
        overlays.length > 0 &&
          picker(
            "Overlay",
            [["", "No overlay"], ...overlays.map((row) => [...row, questions[row[0]]])],
            state.overlay,
            (overlay) => change({ overlay, against: "", focus: true }),
          ),
      ),
      state.passes && this.passRow(),
    ).hidden = main.length < 2 && modules.length < 2 && !overlays.length && !programs;
    for (const row of this.element.querySelectorAll<HTMLElement>(".gx-passes, .gx-stages, .gx-programs")) {
      if (row.matches(".gx-passes")) row.scrollLeft = scrolled;
      scrollWithin(row, row.querySelector('[aria-pressed="true"], [aria-selected="true"]'));
    }
  }

  /** Goes to the next or the previous stage, and through the passes while they are listed. */
  step(step: 1 | -1): void {
    const stage = this.viewer.shown && this.neighbour(this.viewer.state.stage, step);
    if (stage) this.go(stage);
  }

  toggleDiff(): void {
    const { stage, against } = this.viewer.state;
    this.viewer.change({ against: against ? "" : this.neighbour(stage, -1), overlay: "" });
  }

  /** Without its row a pass cannot be left, so the nearer of the stages around the passes takes its place. */
  private togglePasses(): void {
    const [{ stage, passes }, all] = [this.viewer.state, this.sequence()];
    const at = all.findIndex(({ key }) => key === stage);
    const main = all.flatMap(({ key, is_pass }, i) => (is_pass ? [] : { key, away: Math.abs(i - at) }));
    this.viewer.state = { ...this.viewer.state, passes: !passes };
    this.go(main.sort((a, b) => a.away - b.away)[0].key);
  }

  /** A diff within the run goes along with the stage, to show what each one changed. */
  private go(stage: string): void {
    const { against, chosen } = this.viewer.state;
    const within = this.viewer.shown!.outline.stages.some(({ key }) => key === against);
    this.viewer.change({
      stage,
      against: within ? this.neighbour(stage, -1) : against,
      focus: !chosen.length,
    });
  }

  private neighbour(key: string, step: 1 | -1): string {
    const keys = this.sequence().map((stage) => stage.key);
    return (keys.includes(key) && keys[keys.indexOf(key) + step]) || "";
  }

  private sequence(): StageInfo[] {
    const { state, shown } = this.viewer;
    const listed = ({ changed, key }: StageInfo) =>
      this.everyPass || changed !== false || key === state.stage;
    return shown!.outline.stages.filter((stage) => !stage.is_pass || (state.passes && listed(stage)));
  }

  private stageButton(stage: StageInfo): HTMLElement {
    const figures = [
      stage.error && "failed",
      stage.nodes !== null && !stage.error && count(stage.nodes, "node"),
      stage.seconds !== null && figure(stage.seconds, "seconds"),
      stage.changed === false && "unchanged",
    ].filter(Boolean);
    const state = stage.error ? "gx-failed" : !stage.computed || stage.changed === false ? "gx-idle" : "";
    const title = stage.error || (stage.computed ? figures.join(", ") : "Not computed yet");
    const name = span("gx-name", stage.error ? `✕ ${stage.name}` : stage.name);
    const element = button(
      `gx-stage ${state}`,
      title,
      () => this.go(stage.key),
      name,
      span("gx-figures", figures.join(" · ")),
    );
    element.dataset.stage = stage.key;
    return pressed(element, stage.key === this.viewer.state.stage);
  }

  /** A click on a row opens its program, if the source has that. */
  private programTable(table: Table, modules: string[]): HTMLElement {
    const rows = table.rows.map((row) => ({
      ...row,
      nodes: row.nodes.filter((name) => modules.includes(name)),
    }));
    const block = renderBlock({ ...table, rows }, ([module]) => this.viewer.change({ module }));
    const current = rows.findIndex(({ nodes }) => nodes[0] === this.viewer.state.module);
    block.querySelectorAll("tbody tr").forEach((row, i) => (row.ariaSelected = String(i === current)));
    return div("gx-programs", block);
  }

  private passRow(): HTMLElement {
    const passes = this.viewer.shown!.outline.stages.filter((stage) => stage.is_pass);
    const unchanged = passes.filter((pass) => pass.changed === false).length;
    const listed = this.sequence().flatMap((stage) => (stage.is_pass ? this.stageButton(stage) : []));
    const flip = () => {
      this.everyPass = !this.everyPass;
      this.show(this.viewer.shown!);
    };
    return div(
      "gx-bar",
      div("gx-passes", ...listed, !passes.length && "No passes are recorded."),
      unchanged > 0 &&
        toggle(`${unchanged} unchanged`, "List the passes that changed nothing too", this.everyPass, flip),
    );
  }
}

/** An option is its value, its text, and maybe a heading to stand under. */
function picker(
  label: string,
  options: string[][],
  value: string,
  choose: (value: string) => void,
): HTMLElement {
  const option = ([name, text]: string[]) => h("option", { value: name, selected: name === value }, text);
  const items = [...groupBy(options, ([, , heading]) => heading)].flatMap(([heading, rows]): HTMLElement[] =>
    heading ? [h("optgroup", { label: heading }, ...rows.map(option))] : rows.map(option),
  );
  const element = h("select", { title: label, ariaLabel: label }, ...items);
  element.dataset.value = value;
  element.onchange = () => choose(element.value);
  return element;
}
