// The note over the graph on what is being worked out, or why that failed.
import type { Status } from "../source";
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

  show({ busy, message, fraction = null }: Status): void {
    if (message && busy) this.timer ??= setTimeout(() => (this.element.hidden = false), SILENCE_MS);
    else {
      this.timer = void clearTimeout(this.timer);
      this.element.hidden = !message;
    }
    this.bar.hidden = !busy;
    if (fraction === null) this.bar.removeAttribute("value");
    else this.bar.value = fraction;
    fill(this.text, message);
    this.stop.textContent = busy ? "Stop" : "Dismiss";
  }
}
