// Moving between stages.
import { least } from "d3-array";
import type { StageInfo } from "./schema";
import type { Viewer } from "./viewer";

/** The stages in order, and the passes while they are listed. */
export function sequence({ state, shown, open }: Viewer): StageInfo[] {
  const listed = ({ changed, key }: StageInfo) => open.everyPass || changed !== false || key === state.stage;
  return shown?.outline.stages.filter((stage) => !stage.is_pass || (state.passes && listed(stage))) ?? [];
}

export function neighbour(viewer: Viewer, step: 1 | -1, key = viewer.state?.stage): string {
  const keys = sequence(viewer).map((stage) => stage.key);
  return (keys.includes(key) && keys[keys.indexOf(key) + step]) || "";
}

/** A diff within the run goes along with the stage, to show what each one changed. */
export function goTo(viewer: Viewer, stage: string): void {
  if (!stage) return;
  const { against, chosen } = viewer.state;
  const within = viewer.shown!.outline.stages.some(({ key }) => key === against);
  viewer.change({ stage, against: within ? neighbour(viewer, -1, stage) : against, focus: !chosen.length });
}

export function toggleDiff(viewer: Viewer): void {
  viewer.change({ against: viewer.state?.against ? "" : neighbour(viewer, -1), overlay: "" });
}

/** Without its row a pass cannot be left, so the nearer of the stages around the passes takes its place. */
export function togglePasses(viewer: Viewer): void {
  const all = sequence(viewer);
  const at = all.findIndex(({ key }) => key === viewer.state.stage);
  viewer.state = { ...viewer.state, passes: !viewer.state.passes };
  goTo(viewer, least(all, (stage) => (stage.is_pass ? Infinity : Math.abs(all.indexOf(stage) - at)))!.key);
}
