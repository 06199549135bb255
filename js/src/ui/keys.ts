// The keyboard: one table, which the legend prints too.
import type { Viewer } from "../viewer";

/** The keys, how the legend shows them, what they mean, and what is done for the i-th of them. */
type Binding = [keys: string, shown: string, meaning: string, act: (viewer: Viewer, i: number) => void];

const BINDINGS: Binding[] = [
  ["ArrowLeft ArrowRight", "← →", "previous or next stage", (v, i) => v.strip.step(i ? 1 : -1)],
  ["ArrowUp ArrowDown", "↑ ↓", "select an operand or a user", (v, i) => v.scene.walk(i ? "down" : "up")],
  ["k j", "k j", "select the previous or next box", (v, i) => v.scene.walk(i ? "next" : "previous")],
  ["Enter", "Enter", "open or close the selected group", (v) => v.scene.toggleCurrent()],
  ["Backspace", "Backspace", "close the group around it", (v) => v.scene.closeAround()],
  ["Escape", "Esc", "select nothing, and go back to the cell", escape],
  ["/", "/", "search", (v) => v.search.input.select()],
  ["- + =", "− +", "zoom", (v, i) => v.scene.camera.zoomBy(i ? 1.25 : 0.8)],
  ["0", "0", "fit", (v) => v.scene.camera.fit()],
  ["f", "f", "full screen", (v) => v.toggleFullScreen()],
  ["r t", "r t", "raw graph; source and text", (v, i) => v.toggle(i ? "text" : "raw")],
  ["d", "d", "diff with the stage before", (v) => v.strip.toggleDiff()],
  ["?", "?", "this legend", (v) => v.toggleLegend()],
];

export const HELP: [string, string][] = [
  ["click", "open or close a group; select a box or an edge"],
  ["right click", "select a group without opening it"],
  ["drag", "move the view"],
  ["Ctrl + wheel", "zoom"],
  ...BINDINGS.map(([, shown, meaning]): [string, string] => [shown, meaning]),
];

export function listenToKeys(viewer: Viewer, signal: AbortSignal): void {
  const { element } = viewer;
  // JupyterLab may hear a key before the explorer does, and passes over it if it finds this attribute.
  const claim = (event: KeyboardEvent) =>
    element.toggleAttribute("data-lm-suppress-shortcuts", !isHosts(event));
  window.addEventListener("keydown", claim, { capture: true, signal });
  element.onkeydown = (event) => {
    if (isHosts(event)) return;
    // The notebook has its own meanings for plain keys, such as deleting the cell.
    event.stopPropagation();
    if ((event.target as Element).matches(event.key === "Enter" ? "input, select, button, tr" : "input"))
      return;
    if ((event.target as Element).matches("select") && /^Arrow(Up|Down)/.test(event.key)) return;
    const binding = BINDINGS.find(([keys]) => keys.split(" ").includes(event.key));
    if (binding) event.preventDefault();
    binding?.[3](viewer, binding[0].split(" ").indexOf(event.key));
  };
  // Notebooks take the focus to the cell on a click, and the strip's controls do not outlive theirs.
  const focus = () => element.focus({ preventScroll: true });
  element.onclick = ({ target }) => void ((target as Element).closest("input, select, .gx-hits") || focus());
  element.onchange = ({ target }) => void ((target as Element).matches("select") && focus());
}

/** Running the cell, saving and the like. In the search field Shift+Enter goes to the hit before. */
function isHosts({ ctrlKey, metaKey, altKey, shiftKey, key, target }: KeyboardEvent): boolean {
  return (
    ctrlKey || metaKey || altKey || (shiftKey && key === "Enter" && !(target as Element).matches("input"))
  );
}

function escape(viewer: Viewer): void {
  if (!viewer.toolbar.menu.hidden) return void (viewer.toolbar.menu.hidden = true);
  viewer.clear();
  viewer.element.classList.remove("gx-full");
  viewer.element.closest<HTMLElement>(".jp-Cell, .cell")?.focus({ preventScroll: true });
}
