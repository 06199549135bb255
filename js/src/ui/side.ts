// The panel beside the graph: an overlay's report or the findings above, the selection or the legend below.
import type { Block, LayerPacket } from "../schema";
import { type Select, renderBlock } from "./blocks";
import { type Child, div, fill, iconButton } from "./dom";

/** A part of the panel. It is redrawn only when its subject changes, so tables keep their order and scroll. */
class Slot {
  readonly element = div("gx-slot");
  private subject: unknown[] = [];

  show(subject: unknown[], render: () => Child[], close?: () => void): void {
    if (subject.length === this.subject.length && subject.every((part, i) => part === this.subject[i]))
      return;
    this.subject = subject;
    const children = render();
    const dismiss = () => (close ? close() : (this.element.hidden = true));
    fill(this.element, iconButton("close", "Close", dismiss), ...children).hidden = !children.length;
    this.element.scrollTop = 0;
  }
}

export class Side {
  private readonly report = new Slot();
  private readonly detail = new Slot();
  readonly element = div("gx-side", this.report.element, this.detail.element);

  constructor(private readonly select: Select) {
    this.report.element.classList.add("gx-report");
    this.report.element.hidden = this.detail.element.hidden = true;
  }

  showReport(layer: LayerPacket | undefined, findings: Block[]): void {
    const blocks = layer?.blocks.length ? layer.blocks : findings;
    this.report.show([layer, JSON.stringify(findings)], () =>
      blocks.map((block) => renderBlock(block, this.select)),
    );
  }

  showDetail(subject: unknown[], render: () => Child[], close: () => void): void {
    this.detail.show(subject, render, close);
  }
}
