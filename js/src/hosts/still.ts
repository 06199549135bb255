// The still picture that follows a widget, for readers without a kernel. It is hidden while the widget lives.

/** Where JupyterLab, the classic notebook and nbconvert put one output. */
const OUTPUT = ".jp-OutputArea-child, .output_area";
/** It is drawn after the widget has been sent. A notebook may also have lost it. */
const PATIENCE_MS = 60_000;

export class Still {
  private element: HTMLElement | undefined;
  private hidden = true;
  private timer: ReturnType<typeof setTimeout> | undefined;
  private readonly outputs = new MutationObserver(() => this.look());
  /** A notebook may make an output long before it puts it in the page. */
  private readonly placing = new ResizeObserver(() => this.look());

  constructor(
    private readonly widget: HTMLElement,
    private readonly token: string,
  ) {
    if (token) this.placing.observe(widget);
  }

  hide(hidden: boolean): void {
    this.hidden = hidden;
    this.element?.style.setProperty("display", hidden ? "none" : "");
  }

  release(): void {
    this.stopLooking();
    this.hide(false);
  }

  private look(): void {
    const output = this.widget.closest(OUTPUT);
    const scope = output ? output.nextElementSibling : document;
    const candidates = scope?.querySelectorAll<HTMLElement>(`img, svg#${this.token}`) ?? [];
    const found = [...candidates].find((each) => each.id === this.token || isStill(each, this.token));
    if (found) {
      this.element = found.closest<HTMLElement>(OUTPUT) ?? found;
      this.stopLooking();
      this.hide(this.hidden);
    } else {
      this.outputs.observe(output?.parentElement ?? document.body, { childList: true, subtree: true });
      this.timer ??= setTimeout(() => this.outputs.disconnect(), PATIENCE_MS);
    }
  }

  private stopLooking(): void {
    clearTimeout(this.timer);
    this.outputs.disconnect();
    this.placing.disconnect();
  }
}

/** The token is at the start of the SVG, which hosts put in an address as text or in base64. */
function isStill(image: Element, token: string): boolean {
  const [kind, start = ""] = (image.getAttribute("src") ?? "").slice(0, 400).split(",");
  if (!kind.startsWith("data:image/svg")) return false;
  const base64 = /^[A-Za-z0-9+/]{200}/.exec(start.replace(/\s/g, ""));
  return (base64 ? atob(base64[0]) : start).includes(token);
}
