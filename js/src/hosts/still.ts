// The still picture that stands before a widget, for readers without a kernel. It is hidden while the widget lives.

/** Where JupyterLab, the classic notebook and nbconvert put one output. */
const OUTPUT = ".jp-OutputArea-child, .output_area";

export function findStill(widget: HTMLElement, token: string): HTMLElement | undefined {
  if (!token) return undefined;
  const before = widget.closest(OUTPUT)?.previousElementSibling;
  const candidates = (before ?? document).querySelectorAll<HTMLElement>(`img, svg#${token}`);
  const still = [...candidates].find((element) => element.id === token || isStill(element, token));
  return still?.closest<HTMLElement>(OUTPUT) ?? still;
}

/** The token is at the start of the SVG, which hosts put in an address as text or in base64. */
function isStill(image: Element, token: string): boolean {
  const [kind, start = ""] = (image.getAttribute("src") ?? "").slice(0, 400).split(",");
  if (!kind.startsWith("data:image/svg")) return false;
  const base64 = /^[A-Za-z0-9+/]{200}/.exec(start.replace(/\s/g, ""));
  return (base64 ? atob(base64[0]) : start).includes(token);
}
