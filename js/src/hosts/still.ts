// The still picture that follows a widget, for readers without a kernel. It is hidden while the widget lives.

/** Where JupyterLab and nbconvert, the classic notebook, and VS Code put one output. */
const OUTPUT = ".jp-OutputArea-child, .output_area, .output_container";
/** It is drawn after the widget has been sent. A notebook may also have lost it. */
const PATIENCE_MS = 60_000;

export class Still {
  private element: HTMLElement | undefined;
  private hidden = true;
  private readonly seen = new WeakSet<Element>();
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
    const scope = output?.parentElement ?? document.body;
    this.outputs.observe(scope, { childList: true, subtree: true });
    this.timer ??= setTimeout(() => this.outputs.disconnect(), PATIENCE_MS);
    for (const image of scope.querySelectorAll<HTMLElement>(`img, svg#${this.token}`)) {
      if (this.seen.has(image)) continue;
      this.seen.add(image);
      void headOf(image).then((head) => head.includes(this.token) && this.take(image));
    }
  }

  private take(image: HTMLElement): void {
    this.element = image.closest<HTMLElement>(OUTPUT) ?? image;
    this.stopLooking();
    this.hide(this.hidden);
  }

  private stopLooking(): void {
    clearTimeout(this.timer);
    this.outputs.disconnect();
    this.placing.disconnect();
  }
}

/** The start of a picture's file, which has the token. Hosts inline it, or put it in a data or blob address. */
async function headOf(image: Element): Promise<string> {
  const address = image.getAttribute("src") ?? "";
  if (address.startsWith("blob:")) {
    const file = fetch(address).then((response) => response.blob());
    return file.then((blob) => blob.slice(0, 150).text()).catch(() => "");
  }
  const start = address.startsWith("data:") ? address.slice(0, 400).split(",")[1] : image.id;
  const base64 = /^[A-Za-z0-9+/]{200}/.exec(start?.replace(/\s/g, "") ?? "");
  return base64 ? atob(base64[0]) : (start ?? "");
}
