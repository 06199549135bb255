// The keyboard: one table, which the legend prints too.
import type { Viewer } from "../viewer";

interface Binding {
  keys: string[];
  shown: string;
  meaning: string;
  act(viewer: Viewer, which: number): void;
}

const BINDINGS: Binding[] = [
  {
    keys: ["ArrowLeft", "ArrowRight"],
    shown: "← →",
    meaning: "previous or next stage",
    act: (v, i) => v.stepStage(i ? 1 : -1),
  },
  {
    keys: ["ArrowUp", "ArrowDown"],
    shown: "↑ ↓",
    meaning: "select an operand or a user",
    act: (v, i) => v.scene.walk(i ? "down" : "up"),
  },
  {
    keys: ["k", "j"],
    shown: "k j",
    meaning: "select the previous or next box",
    act: (v, i) => v.scene.walk(i ? "next" : "previous"),
  },
  {
    keys: ["Enter"],
    shown: "Enter",
    meaning: "open or close the selected group",
    act: (v) => v.scene.toggleCurrent(),
  },
  {
    keys: ["Backspace"],
    shown: "Backspace",
    meaning: "close the group around it",
    act: (v) => v.scene.closeAround(),
  },
  { keys: ["Escape"], shown: "Esc", meaning: "select nothing", act: (v) => v.escape() },
  { keys: ["/"], shown: "/", meaning: "search", act: (v) => v.search.input.select() },
  {
    keys: ["-", "+", "="],
    shown: "− +",
    meaning: "zoom",
    act: (v, i) => v.scene.camera.zoomBy(i ? 1.25 : 0.8),
  },
  { keys: ["0"], shown: "0", meaning: "fit", act: (v) => v.scene.camera.fit() },
  { keys: ["f"], shown: "f", meaning: "full screen", act: (v) => v.toggleFullScreen() },
  {
    keys: ["r", "t"],
    shown: "r t",
    meaning: "raw graph; source and text",
    act: (v, i) => v.toggle(i ? "text" : "raw"),
  },
  { keys: ["d"], shown: "d", meaning: "diff with the stage before", act: (v) => v.toggleDiff() },
  { keys: ["?"], shown: "?", meaning: "this legend", act: (v) => v.toggleLegend() },
];

export const HELP: [string, string][] = [
  ["click", "open or close a group; select a box or an edge"],
  ["right click", "select a group without opening it"],
  ["drag", "move the view"],
  ["Ctrl + wheel", "zoom"],
  ...BINDINGS.map(({ shown, meaning }): [string, string] => [shown, meaning]),
];

export function handleKey(viewer: Viewer, event: KeyboardEvent): void {
  // The notebook has its own meanings for plain keys, such as deleting the cell.
  event.stopPropagation();
  const target = event.target as HTMLElement;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (event.key === "Enter" && target.matches("button, tr")) return;
  const binding = BINDINGS.find(({ keys }) => keys.includes(event.key));
  if (!binding) return;
  event.preventDefault();
  binding.act(viewer, binding.keys.indexOf(event.key));
}
