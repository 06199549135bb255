// The bundle: one explorer, mounted on a kernel's widget or on an exported page.
import { fileSource } from "./hosts/file";
import { type Model, kernelSource } from "./hosts/kernel";
import type { Archive } from "./schema";
import { h } from "./ui/dom";
import { Viewer } from "./viewer";

/** Returns the function that takes the explorer down. */
export function mountWidget(model: Model, element: HTMLElement): () => void {
  // The still picture that follows the widget, and its row of the notebook, are hidden while there is a live one.
  const still = `.${model.get<string>("_still")}`;
  const row = `:is(.jp-OutputArea-child, .output_area):has(${still}):not(:has(.gx))`;
  const hiding = h("style", {}, `${still}, ${row} { display: none !important }`);
  const viewer = new Viewer(kernelSource(model), false, (drawn) =>
    drawn ? document.head.append(hiding) : hiding.remove(),
  );
  // A host may keep outputs in a shadow tree, which the page's style sheets do not reach.
  element.append(h("style", {}, STYLE_SHEET), viewer.element);
  return () => {
    hiding.remove();
    viewer.destroy();
  };
}

export function mountPage(archives: Archive[], element: HTMLElement): void {
  const viewer = new Viewer(fileSource(archives), true);
  element.append(h("style", {}, STYLE_SHEET), viewer.element);
  viewer.element.focus();
}
