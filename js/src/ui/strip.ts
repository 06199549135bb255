// The strip of stages, XLA's passes under it, and the choice of overlay.
import { count, figure } from "../data/format";
import type { Outline, StageInfo, Wish } from "../schema";
import { button, div, fill, h, pressed, scrollWithin, span } from "./dom";

export class Strip {
  readonly element = div("gx-strip");
  private outline: Outline | undefined;
  private everyPass = false;

  constructor(private readonly ask: (change: Partial<Wish>) => void) {}

  show(outline: Outline): void {
    this.outline = outline;
    const { shown, modules, stages, overlays, can } = outline;
    const scrolled = this.element.querySelector(".gx-passes")?.scrollLeft ?? 0;
    const previous = this.neighbour(shown.stage, -1);
    const compare = () => this.ask({ against: shown.against ? "" : previous });
    fill(
      this.element,
      div(
        "gx-bar",
        modules.length > 1 &&
          picker(
            "Module",
            modules.map((name) => [name, name]),
            shown.module,
            (module) => this.ask({ module }),
          ),
        div("gx-stages", ...stages.map((stage) => this.stageButton(stage))),
        can.includes("passes") &&
          pressed(
            button("gx-toggle", "List XLA's passes", () => this.ask({ passes: !shown.passes }), "Passes"),
            shown.passes,
          ),
        can.includes("diff") &&
          (previous || shown.against) &&
          pressed(button("gx-toggle", "Compare with the stage before (d)", compare, "Diff"), !!shown.against),
        shown.against && this.basePicker(),
        overlays.length > 0 && this.overlayPicker(),
      ),
      shown.passes && this.passRow(),
    ).hidden = stages.length < 2 && modules.length < 2 && !overlays.length;
    for (const row of this.element.querySelectorAll<HTMLElement>(".gx-passes, .gx-stages")) {
      if (row.matches(".gx-passes")) row.scrollLeft = scrolled;
      scrollWithin(row, row.querySelector('[aria-pressed="true"]'));
    }
  }

  /** The stage that an arrow key leads to. While the passes are listed, it goes through them. */
  neighbour(key: string, step: 1 | -1): string | undefined {
    const keys = this.sequence().map((stage) => stage.key);
    return keys.includes(key) ? keys[keys.indexOf(key) + step] : undefined;
  }

  has(key: string): boolean {
    return [...this.outline!.stages, ...this.outline!.passes].some((stage) => stage.key === key);
  }

  private sequence(): StageInfo[] {
    const { stages } = this.outline!;
    const compile = stages.findIndex((stage) => stage.key === "compile");
    return stages.toSpliced(compile < 0 ? -1 : compile, 0, ...this.listedPasses());
  }

  private listedPasses(): StageInfo[] {
    const { passes, shown } = this.outline!;
    const listed = (pass: StageInfo) => this.everyPass || pass.changed !== false || pass.key === shown.stage;
    return shown.passes ? passes.filter(listed) : [];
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
      () => this.ask({ stage: stage.key }),
      name,
      span("gx-figures", figures.join(" · ")),
    );
    element.dataset.stage = stage.key;
    return pressed(element, stage.key === this.outline!.shown.stage);
  }

  private passRow(): HTMLElement {
    const { passes } = this.outline!;
    const unchanged = passes.filter((pass) => pass.changed === false).length;
    const toggle = () => {
      this.everyPass = !this.everyPass;
      this.show(this.outline!);
    };
    return div(
      "gx-bar",
      div(
        "gx-passes",
        ...this.listedPasses().map((pass) => this.stageButton(pass)),
        !passes.length && "No passes are recorded.",
      ),
      unchanged > 0 &&
        pressed(
          button("gx-toggle", "List the passes that changed nothing too", toggle, `${unchanged} unchanged`),
          this.everyPass,
        ),
    );
  }

  private overlayPicker(): HTMLElement {
    const { overlays, shown } = this.outline!;
    const titled = overlays.map(({ name, title, runs_program }) => [
      name,
      runs_program ? `${title} (runs the program)` : title,
    ]);
    return picker("Overlay", [["", "No overlay"], ...titled], shown.overlay, (overlay) =>
      this.ask({ overlay }),
    );
  }

  private basePicker(): HTMLElement {
    const { stage, against } = this.outline!.shown;
    const others = this.sequence().filter(({ key }) => key !== stage && key !== against);
    const options = [against, ...others.map(({ key }) => key)].map((key) => [key, `since ${key}`]);
    return picker("Compare with", options, against, (key) => this.ask({ against: key }));
  }
}

function picker(
  label: string,
  options: string[][],
  value: string,
  choose: (value: string) => void,
): HTMLElement {
  const items = options.map(([name, text]) => h("option", { value: name, selected: name === value }, text));
  const element = h("select", { title: label, ariaLabel: label }, ...items);
  element.onchange = () => choose(element.value);
  return element;
}
