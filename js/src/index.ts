// The bundle: one explorer, mounted on a kernel's widget or on an exported page.
import { fileSource } from "./hosts/file";
import { type Model, kernelSource } from "./hosts/kernel";
import type { Archive } from "./schema";
import { Viewer } from "./viewer";

/** Returns the function that takes the explorer down. */
export function mountWidget(model: Model, element: HTMLElement): () => void {
  // The still picture that follows the widget, and its row of the notebook, are hidden while there is a live one.
  const still = `.${model.get("_still")}`;
  const hiding = document.createElement("style");
  const closed = new AbortController();
  hiding.textContent = `${still}, :is(.jp-OutputArea-child, .output_area):has(${still}):not(:has(.gx)) { display: none !important }`;
  new Viewer(
    kernelSource(model),
    element,
    closed.signal,
    false,
    () => hiding.isConnected || document.head.append(hiding),
  );
  return () => {
    hiding.remove();
    closed.abort();
  };
}

export function mountPage(archives: Archive[], element: HTMLElement): void {
  new Viewer(fileSource(archives), element, new AbortController().signal, true).element.focus();
}
