// The note over the graph on what is being worked out, or why that failed.
import type { Status } from "../schema";
import { button, div, fill, h, span } from "./dom";

/** Work that is done sooner than this is not announced. */
const SILENCE_MS = 300;

export class Progress {
  readonly element: HTMLElement;
  private readonly bar = h("progress");
  private readonly text = span("");
  /** It is never replaced, or a click could fall between two of them. */
  private readonly stop: HTMLElement;

  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(stop: () => void) {
    this.stop = button("gx-toggle", "", stop);
    this.element = div("gx-progress", this.bar, this.text, this.stop);
    this.element.hidden = true;
  }

  /** The source's status goes before that of the drawing. */
  show(source: Status, drawing: Status): void {
    const { busy, message, fraction } = source.message ? source : drawing;
    if (message && busy) this.timer ??= setTimeout(() => (this.element.hidden = false), SILENCE_MS);
    else {
      this.timer = void clearTimeout(this.timer);
      this.element.hidden = !message;
    }
    this.element.classList.toggle("gx-error", !busy);
    this.bar.hidden = !busy;
    if (fraction === null) this.bar.removeAttribute("value");
    else this.bar.value = fraction;
    fill(this.text, message);
    this.stop.textContent = busy ? "Stop" : "Dismiss";
    this.stop.hidden = !source.message;
  }
}
