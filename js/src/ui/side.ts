// The panel beside the graph: an overlay's report or the findings above, the selection or the legend below.
import type { Block } from "../schema";
import { type Select, renderBlock } from "./blocks";
import { type Child, div, fill, h, iconButton } from "./dom";

/** A part of the panel. It is redrawn only when its subject changes, so tables keep their order and scroll. */
class Slot {
  readonly element = h("div", { className: "gx-slot", onscroll: () => (this.scrolled = true) });
  private scrolled = false;
  private subject: unknown[] = [];

  show(subject: unknown[], render: () => Child[], close: () => void): void {
    if (subject.length === this.subject.length && subject.every((part, i) => part === this.subject[i]))
      return;
    this.subject = subject;
    const children = render();
    // Even setting the position makes the browser lay out the page.
    if (this.scrolled) this.element.scrollTop = 0;
    fill(this.element, iconButton("close", "Close", close), ...children).hidden = !children.length;
    this.scrolled = false;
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

  showReport(blocks: Block[], close: () => void): void {
    const render = () => blocks.map((block) => renderBlock(block, this.select));
    this.report.show(blocks, render, close);
  }

  showDetail(subject: unknown[], render: () => Child[], close: () => void): void {
    this.detail.show(subject, render, close);
  }
}
