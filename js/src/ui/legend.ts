// What the colours, lines and keys mean.
import { figure } from "../data/format";
import { marksOf } from "../data/layer";
import type { Picture } from "../draw/picture";
import { HEAT, HUES, MARKS, type Overlay } from "../schema";
import { facts, section } from "./blocks";
import { swatch } from "./chart";
import { type Child, div, span } from "./dom";

const KINDS: [keyof typeof HUES, string][] = [
  ["input", "inputs and results"],
  ["contraction", "matmul, convolution; forward pass"],
  ["elementwise", "elementwise; optimizer"],
  ["reduction", "reduction; backward pass"],
  ["movement", "data movement, constants"],
  ["control", "control flow, calls"],
  ["collective", "communication"],
  ["effect", "effects"],
];

const SIGNS: [string, string][] = [
  ["[0]  .w", "a part of the value"],
  ["!f32", "a cast; red if it loses precision"],
  ["→ 4×8  T", "a broadcast or reshape; a transpose"],
  ["?1", "chooses that branch"],
  ["@name", "a tag or a sharding constraint"],
  ["×12", "like groups, folded; the box says how they differ"],
  ["inferred", "named for what it computes, not by the program"],
  ["dashed tag", "a value from far away; click to go there"],
  ["dashed line", "back to the next iteration"],
  ["dotted line", "runs first; no value flows"],
  ["blue, orange", "upstream and downstream of the selection"],
];

const BASES: Record<Overlay["basis"], string> = {
  measured: "measured",
  xla: "XLA's own figures",
  estimate: "our estimate",
  exact: "exact",
};

export function legend(keys: [string, string][]): Child[] {
  return [
    div("gx-title", "Legend"),
    section("Boxes", ...KINDS.map(([kind, text]) => div("", swatch(HUES[kind]), text))),
    section("Edges and signs", facts(SIGNS)),
    section("Mouse and keys", facts(keys)),
  ];
}

/** The scale and the marks of the overlay in a picture. */
export function overlayKey({ layer, hottest, visible }: Picture): Child[] {
  if (!layer) return [];
  const all = layer.ofBox(visible.program.root);
  const marks = marksOf(all).map((mark) => span("", swatch(MARKS[mark].hue), `${MARKS[mark].sign} ${mark}`));
  const ramp = span("gx-ramp");
  // Colour goes by the square root of the figure, so that small figures differ too.
  const stops = HEAT.map((colour, i) => `${colour} ${100 * (i / (HEAT.length - 1)) ** 2}%`);
  ramp.style.background = `linear-gradient(to right, ${stops.join()})`;
  const { unit, basis } = layer.overlay;
  return [
    hottest > 0 && span("", "0", ramp, figure(hottest, unit)),
    (hottest > 0 || basis !== "exact") && span("gx-badge", BASES[basis]),
    all.unknown && span("", "≥ some figures are unknown"),
    ...marks,
  ];
}
