// A part of the panel beside the graph: an overlay's report or the findings, or the selection or the legend.
import { type Child, fill, h, iconButton } from "./dom";

export class Slot {
  readonly element: HTMLElement;
  private inputs: unknown[] = [];

  constructor(
    className: string,
    private readonly close: () => void,
  ) {
    this.element = h("div", { className: `gx-slot ${className}`, hidden: true });
  }

  /** It is redrawn only when its inputs change, so that tables keep their order and scroll. */
  show(inputs: unknown[], render: () => Child[]): void {
    if (inputs.every((part, i) => part === this.inputs[i])) return;
    this.inputs = inputs;
    const children = render();
    fill(this.element, iconButton("close", "Close", this.close), ...children).hidden = !children.length;
    this.element.scrollTop = 0;
  }
}
