// How each box and line looks: its text, size and colours. The canvas and the SVG writer only follow this.
import { figure, shorten } from "../data/format";
import { type Layer, type Tally, marksOf } from "../data/layer";
import { type Box, type Edge, ancestors } from "../data/program";
import type { Visible } from "../data/visible";
import type { Point, Size } from "../layout/geometry";
import { type Item, type Stub, type Wire, isStub } from "../layout/wires";
import { HUES, MARKS, type Mark, THEMES } from "../schema";
import { FONTS, type Font, type Theme, heatColour, mix, textWidth } from "./theme";

/** A line of text, by its centre. In an open group that counts from the top left, else from the centre. */
export interface Label extends Point {
  text: string;
  font: Font;
  colour: string;
}

export interface BoxLook extends Size {
  labels: Label[];
  fill: string;
  stroke: string;
  strokeWidth: number;
  dashed: boolean;
  radius: number;
  /** Drawn as a pile of cards. */
  stacked: boolean;
  /** The sign that opens or closes a group. */
  toggle?: Point & { open: boolean; colour: string };
  mark?: Mark;
}

export interface LineLook {
  colour: string;
  width: number;
  dashes?: number[];
  /** The name of the operand, beside the arrowhead. */
  operand: string;
  label?: Size & Omit<Label, "x" | "y"> & { fill: string };
  mark?: Mark;
}

export const HEADING = 26;
export const STACK_OFFSET = 4;
const LONGEST = 44;
const MOST_SLOTS = 6;
const TOGGLE_ROOM = 16;
const PHASES = ["forward", "backward", "optimizer"];
const DASHES = { data: undefined, far: undefined, order: [2, 3], loop: [6, 4] };

export class Stylist {
  /** The figure that gets the hottest colour: the greatest on screen. */
  readonly hottest: number;

  constructor(
    private readonly visible: Visible,
    private readonly layer: Layer | undefined,
    private readonly theme: Theme,
  ) {
    const closed = visible.boxes.filter((box) => !visible.isOpen(box));
    this.hottest = closed.reduce((most, box) => Math.max(most, layer?.ofBox(box).heat ?? 0), 0);
  }

  item(item: Item): BoxLook {
    if (isStub(item)) return this.stub(item);
    return this.visible.isOpen(item) ? this.frame(item) : this.card(item);
  }

  wire(wire: Wire): LineLook {
    const { paper, ink, edge } = this.theme;
    const [first] = wire.edges;
    const trunk = wire.kind === "far" && !wire.label && wire.edges.length > 1;
    const tally = trunk ? undefined : this.layer?.ofNodes(wire.edges.flatMap((each) => each.members));
    const mark = (tally && marksOf(tally)[0]) ?? this.markBetween(wire);
    const narrowing = wire.edges.some((each) => each.classes.includes("narrowing"));
    const colour = mark ? MARKS[mark].hue : narrowing && wire.label ? HUES.collective : undefined;
    const heat = this.heatOn(tally);
    // A stub's line is too short for a label, so the stub has the text.
    const stubbed = isStub(wire.source) || isStub(wire.target);
    const text = stubbed ? "" : this.annotated(shorten(wire.label, 30), wire.edges, heat);
    const font = narrowing ? { ...FONTS.code, weight: "bold" as const } : FONTS.code;
    const label = {
      text,
      font,
      colour: mix(colour ?? ink, ink, 0.35),
      fill: mix(paper, heat ? HUES.reduction : (colour ?? edge), colour || heat ? 0.22 : 0.14),
      width: Math.ceil(textWidth(text, font)) + 8,
      height: 15,
    };
    return {
      colour:
        colour ?? (wire.kind === "loop" ? HUES.control : wire.kind === "far" ? mix(paper, edge, 0.7) : edge),
      width: mark ? 2 : 1.2 + Math.min(1.3, Math.log2(wire.edges.length) * 0.3),
      dashes: first.classes.includes("index") ? DASHES.order : DASHES[wire.kind],
      operand: wire.edges.length === 1 && first.target === wire.target ? shorten(first.operand, 12) : "",
      label: text ? label : undefined,
      mark,
    };
  }

  /** A line belongs to an added or removed box at either end, and to a marked path if both ends are on it. */
  private markBetween({ edges }: Wire): Mark | undefined {
    if (!this.layer?.hasMarks) return undefined;
    const markOf = (box: Box) => marksOf(this.layer!.ofNodes(box.members.slice(0, 1)))[0];
    const ends = edges.map((edge) => [markOf(edge.source), markOf(edge.target)]);
    const either = (["added", "removed"] as const).find((mark) => ends.every((pair) => pair.includes(mark)));
    const onPath = ends.some((pair) => pair.every((mark) => mark === "path" || mark === "error"));
    return either ?? (onPath ? "path" : undefined);
  }

  private card(box: Box): BoxLook {
    const { paper, dark } = this.theme;
    const tally = this.layer?.ofBox(box);
    const marks = tally ? marksOf(tally) : [];
    const opens = box.children.length > 0;
    const mark = !opens || marks[0] === "error" ? marks[0] : undefined;
    const terminal = !opens && (box.category === "input" || box.category === "output");
    const muted = this.hottest > 0 || (this.layer?.hasMarks && this.layer.overlay.name === "diff");
    const hue = mark ? MARKS[mark].hue : muted ? HUES.movement : hueOf(box);
    let fill = mix(paper, hue, (terminal && !mark ? 0.06 : 0.15) * (dark ? 1.9 : 1));
    let { ink, quiet } = this.theme;
    if (tally?.heat && this.hottest) {
      const share = Math.sqrt(tally.heat / this.hottest);
      fill = heatColour(share);
      ink = quiet = share > 0.7 ? THEMES.light.paper : THEMES.light.ink;
    } else if (mark === "error") [fill, ink, quiet] = [hue, THEMES.light.paper, THEMES.light.paper];

    const slots = box.slots.slice(0, box.slots.length > MOST_SLOTS ? MOST_SLOTS - 1 : MOST_SLOTS);
    if (slots.length < box.slots.length) slots.push(`… ${box.slots.length - slots.length} more`);
    const title = mark ? `${MARKS[mark].sign} ${box.label}` : box.label;
    const rows: [string, Font, string][] = [
      [title || " ", box.category === "constant" ? FONTS.plain : FONTS.title, ink],
      [box.detail, FONTS.detail, quiet],
      ...slots.map((slot): [string, Font, string] => [slot, FONTS.code, quiet]),
      [this.layer?.caption(box) ?? "", FONTS.caption, ink],
      [tally ? this.summary(tally, opens) : "", FONTS.caption, ink],
    ];
    const labels: Label[] = [];
    let [width, height] = [20, 0];
    for (const [full, font, colour] of rows.filter(([text]) => text)) {
      const text = shorten(full, LONGEST);
      labels.push({ text, font, colour, x: opens ? TOGGLE_ROOM / 2 : 0, y: height + (font.size + 3) / 2 });
      [width, height] = [Math.max(width, textWidth(text, font)), height + font.size + 3];
    }
    for (const label of labels) label.y -= height / 2 - 0.5;
    width = 2 * Math.ceil((width + (terminal ? 26 : 20) + (opens ? TOGGLE_ROOM : 0)) / 2);
    height += opens ? 12 : 8;
    const stroke = marks.length ? MARKS[marks[0]].hue : mix(paper, hue, dark ? 0.9 : 0.75);
    return {
      labels,
      width,
      height,
      fill,
      stroke,
      strokeWidth: marks.length ? 2 : opens ? 1.5 : 1,
      dashed: mark === "removed",
      radius: terminal ? Math.min(height / 2, 16) : opens ? 8 : 5,
      stacked: box.repeat > 1,
      toggle: opens ? { x: 14 - width / 2, y: 0, open: false, colour: quiet } : undefined,
      mark: opens ? undefined : mark,
    };
  }

  /** An open group. Its size is that of its heading. */
  private frame(box: Box): BoxLook {
    const { paper, ink, quiet, dark } = this.theme;
    const own = this.layer && marksOf(this.layer.ofNodes(box.members))[0];
    const hue = own ? MARKS[own].hue : hueOf(box);
    const labels: Label[] = [];
    let width = 26;
    const note = (this.layer && this.summary(this.layer.ofBox(box), true)) || box.detail;
    for (const [full, font, colour] of [
      [box.label, FONTS.title, mix(hue, ink, 0.55)],
      [note, FONTS.detail, quiet],
    ] as const) {
      const text = shorten(full, LONGEST);
      const wide = textWidth(text, font);
      if (text) labels.push({ text, font, colour, x: width + wide / 2, y: HEADING / 2 + 1 });
      width += wide + 8;
    }
    return {
      labels,
      width,
      height: HEADING,
      fill: mix(paper, hue, (box.depth % 2 ? 0.055 : 0.015) * (dark ? 1.8 : 1)),
      stroke: mix(paper, hue, own ? 1 : 0.5),
      strokeWidth: own ? 2 : 1,
      dashed: false,
      radius: 10,
      stacked: false,
      toggle: { x: 14, y: HEADING / 2, open: true, colour: quiet },
    };
  }

  private stub(stub: Stub): BoxLook {
    const { paper, quiet, edge } = this.theme;
    const heat = this.heatOn(this.layer?.ofNodes(stub.edges.flatMap((each) => each.members)));
    const text = this.annotated(shorten(stub.label, 36), stub.edges, heat);
    return {
      labels: [{ text, font: FONTS.detail, colour: quiet, x: 0, y: 0.5 }],
      width: 2 * Math.ceil(textWidth(text, FONTS.detail) / 2) + 14,
      height: 17,
      fill: paper,
      stroke: mix(paper, edge, 0.6),
      strokeWidth: 1,
      dashed: true,
      radius: 8,
      stacked: false,
    };
  }

  /** The figure of the nodes that are drawn as an edge, unless it is negligible. */
  private heatOn(tally: Tally | undefined): string {
    return tally?.heat && tally.heat >= this.layer!.total / 100 ? this.figureOf(tally) : "";
  }

  private annotated(label: string, edges: Edge[], heat: string): string {
    return [label, shorten(this.layer?.edgeLabel(edges) ?? "", 30), heat].filter(Boolean).join(" · ");
  }

  private summary(tally: Tally, group: boolean): string {
    const marks = group ? marksOf(tally).map((mark) => `${MARKS[mark].sign}${tally.marks.get(mark)}`) : [];
    return [this.figureOf(tally), ...marks].filter(Boolean).join("  ");
  }

  private figureOf({ heat, unknown }: Tally): string {
    if (!heat) return unknown ? "unknown" : "";
    const percent = (100 * heat) / this.layer!.total;
    const share = percent < 1 ? "<1%" : `${Math.round(percent)}%`;
    return `${unknown ? "≥ " : ""}${figure(heat, this.layer!.overlay.unit)} · ${share}`;
  }
}

/** A plain group takes the colour of the part of the training step that it is in. */
function hueOf(box: Box): string {
  if (box.classes.includes("quiet")) return HUES.movement;
  const phase =
    box.category === "group" && ancestors(box).findLast((group) => PHASES.includes(group.category));
  return HUES[(phase || box).category] ?? HUES.other;
}
