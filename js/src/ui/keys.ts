// The keyboard: one table, which the legend prints too.
import { closeAround, here, select, toggle, walk } from "../moves";
import { goTo, neighbour, toggleDiff } from "../stages";
import type { Viewer } from "../viewer";
import { toggleFullScreen, toggleOption } from "./toolbar";

/** The keys, how the legend shows them, what they mean, and what is done for the i-th of them. */
type Binding = [keys: string, shown: string, meaning: string, act: (viewer: Viewer, i: number) => void];

export const BINDINGS: Binding[] = [
  ["ArrowLeft ArrowRight", "← →", "previous or next stage", (v, i) => goTo(v, neighbour(v, i ? 1 : -1))],
  ["ArrowUp ArrowDown", "↑ ↓", "select an operand or a user", (v, i) => walk(v, i ? "target" : "source")],
  ["k j", "k j", "select the previous or next box", (v, i) => walk(v, i ? 1 : -1)],
  ["Enter", "Enter", "open or close the selected group", (v) => toggle(v, here(v))],
  ["Backspace", "Backspace", "close the group around it", closeAround],
  ["Escape", "Esc", "select nothing, and go back to the cell", escape],
  ["/", "/", "search", (v) => v.element.querySelector("input")!.select()],
  ["- + =", "− +", "zoom", (v, i) => v.canvas.camera.zoomBy(i ? 1.25 : 0.8)],
  ["0", "0", "fit", (v) => v.canvas.camera.fit()],
  ["f", "f", "full screen", toggleFullScreen],
  ["r t", "r t", "raw graph; source and text", (v, i) => toggleOption(v, i ? "text" : "raw")],
  ["d", "d", "diff with the stage before", toggleDiff],
  ["?", "?", "this legend", (v) => v.flip("legend")],
];

const isIn = ({ target }: Event, selector: string) => !!(target as Element).closest(selector);

/** JupyterLab may hear a key before the explorer does, and passes over it if it finds this attribute. */
export function claimKeys(element: HTMLElement, signal: AbortSignal): void {
  const claim = (event: KeyboardEvent) =>
    element.toggleAttribute("data-lm-suppress-shortcuts", !isHosts(event));
  window.addEventListener("keydown", claim, { capture: true, signal });
}

export function keyHandlers(viewer: Viewer) {
  function onKeyDown(event: KeyboardEvent): void {
    if (isHosts(event)) return;
    // The notebook has its own meanings for plain keys, such as deleting the cell.
    event.stopPropagation();
    const users = {
      Enter: "input, select, button, tr",
      ArrowUp: "input, select",
      ArrowDown: "input, select",
    };
    const binding = BINDINGS.find(([keys]) => keys.split(" ").includes(event.key));
    if (!binding || isIn(event, users[event.key as keyof typeof users] ?? "input")) return;
    event.preventDefault();
    binding[3](viewer, binding[0].split(" ").indexOf(event.key));
  }
  // Notebooks take the focus to the cell on a click.
  const focus = () => viewer.element.focus({ preventScroll: true });
  const onClick = (event: Event) => isIn(event, "input, select, .gx-hits") || focus();
  return { onKeyDown, onClick, onChange: (event: Event) => isIn(event, "select") && focus() };
}

/** Running the cell, saving and the like. In the search field Shift+Enter goes to the hit before. */
function isHosts(event: KeyboardEvent): boolean {
  const { ctrlKey, metaKey, altKey, shiftKey, key } = event;
  return ctrlKey || metaKey || altKey || (shiftKey && key === "Enter" && !isIn(event, "input"));
}

function escape(viewer: Viewer): void {
  if (viewer.open.menu) return viewer.flip("menu");
  viewer.open.fullWindow = false;
  select(viewer, []);
  viewer.element.closest<HTMLElement>(".jp-Cell, .cell")?.focus({ preventScroll: true });
}
