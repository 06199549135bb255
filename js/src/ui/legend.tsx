// What the colours, lines and keys mean.
import { HEAT, HUES, MARKS } from "#palette";
import { figure } from "../data/format";
import type { Picture } from "../draw/picture";
import { BINDINGS } from "./keys";
import { facts, section, swatch } from "./parts";

const KINDS = [
  [HUES.input, "inputs and results"],
  [HUES.contraction, "matmul, convolution; forward pass"],
  [HUES.elementwise, "elementwise; optimizer"],
  [HUES.reduction, "reduction; backward pass"],
  [HUES.movement, "data movement, constants"],
  [HUES.control, "control flow, calls"],
  [HUES.collective, "communication"],
  [HUES.effect, "effects"],
];

const SIGNS = [
  ["[0]  .w", "a part of the value"],
  ["!f32", "a cast; red if it loses precision"],
  ["→ 4×8  T", "a broadcast or reshape; a transpose"],
  ["as ['loss']", "what the value is called where it arrives"],
  ["?1", "chooses that branch"],
  ["@name", "a tag or a sharding constraint"],
  ["×12", "like groups, folded; the box says how they differ"],
  ["inferred", "named for what it computes, not by the program"],
  ["dashed tag", "a value from far away; click to go there"],
  ["dashed line", "back to the next iteration"],
  ["dotted line", "runs first; no value flows"],
  ["blue, orange", "upstream and downstream of the selection"],
];

const MOUSE = [
  ["click", "open or close a group; select a box or an edge"],
  ["right click", "select a group without opening it"],
  ["drag", "move the view"],
  ["Ctrl + wheel", "zoom"],
];

const BASES = { measured: "measured", xla: "XLA's own figures", estimate: "our estimate", exact: "exact" };

export function legend() {
  const kinds = KINDS.map(([hue, text]) => <div>{[swatch(hue), text]}</div>);
  return [
    <div class="gx-title">Legend</div>,
    section("Boxes", kinds),
    section("Edges and signs", facts(SIGNS)),
    section("Mouse and keys", facts([...MOUSE, ...BINDINGS.map(([, shown, meaning]) => [shown, meaning])])),
  ];
}

/** The scale and the marks of the overlay in a picture. */
export function overlayKey({ layer, hottest, visible }: Picture) {
  if (!layer) return [];
  const { marks, partial } = layer.ofBox(visible.program.root);
  const { unit, basis } = layer.overlay;
  // Colour goes by the square root of the figure, so that small figures differ too.
  const stops = HEAT.map((colour, k) => `${colour} ${100 * (k / (HEAT.length - 1)) ** 2}%`);
  const ramp = swatch(`linear-gradient(to right, ${stops})`, "gx-swatch gx-ramp");
  return [
    hottest > 0 && <span>{[0, ramp, figure(hottest, unit)]}</span>,
    (hottest > 0 || basis !== "exact") && <span class="gx-badge">{BASES[basis]}</span>,
    partial && <span>≥ some figures are unknown</span>,
    ...marks.map((mark) => <span>{[swatch(MARKS[mark].hue), `${MARKS[mark].sign} ${mark}`]}</span>),
  ];
}
