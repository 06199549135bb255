// Making elements. Strings become text nodes, never markup.
export type Child = Node | string | false | null | undefined;

export function h<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<Omit<HTMLElementTagNameMap[K], "style">> = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  return fill(Object.assign(document.createElement(tag), properties), ...children);
}

export function div(className: string, ...children: Child[]): HTMLDivElement {
  return h("div", { className }, ...children);
}

export function span(className: string, ...children: Child[]): HTMLSpanElement {
  return h("span", { className }, ...children);
}

export function button(
  className: string,
  title: string,
  onclick: () => void,
  ...children: Child[]
): HTMLButtonElement {
  return h("button", { className, title, onclick, type: "button" }, ...children);
}

export function svg(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: Child[]
): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return fill(element, ...children);
}

/** Replaces an element's children. */
export function fill<E extends Element>(element: E, ...children: Child[]): E {
  element.replaceChildren(...children.filter((child): child is Node | string => !!child));
  return element;
}

export function pressed<E extends HTMLElement>(element: E, on: boolean): E {
  element.ariaPressed = String(on);
  return element;
}

export function toggle(text: string, title: string, on: boolean, onclick: () => void): HTMLButtonElement {
  return pressed(button("gx-toggle", title, onclick, text), on);
}

/** Scrolls one container, and never the page, so that a child is in its middle unless it is in sight. */
export function scrollWithin(container: HTMLElement, child: Element | null): void {
  if (!child) return;
  const [outer, inner] = [container.getBoundingClientRect(), child.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    container.scrollTop += inner.top - outer.top - outer.height / 2;
  }
  if (inner.width < outer.width && (inner.left < outer.left || inner.right > outer.right)) {
    container.scrollLeft += inner.left - outer.left - outer.width / 2;
  }
}

const ICONS = {
  fit: "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4M6 6h4v4H6z",
  full: "M9.5 2H14v4.5M14 2 9.5 6.5M6.5 14H2V9.5M2 14l4.5-4.5",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  save: "M8 2v8M5 7l3 3 3-3M2.5 11v2.5h11V11",
  help: "M8 14.5a6.5 6.5 0 1 0 0-13 6.5 6.5 0 0 0 0 13zM6.2 6.3a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.2M8 11.2v.2",
  close: "M4 4l8 8M12 4l-8 8",
};

export function iconButton(name: keyof typeof ICONS, title: string, onclick: () => void): HTMLButtonElement {
  const icon = svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
  return Object.assign(button("gx-icon", title, onclick, icon), { ariaLabel: title });
}
