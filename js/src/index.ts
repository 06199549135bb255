// The bundle: one explorer, mounted on a kernel's widget or on an exported page.
import { FileSource } from "./hosts/file";
import { KernelSource, type Model } from "./hosts/kernel";
import { findStill } from "./hosts/still";
import type { Archive } from "./schema";
import { h } from "./ui/dom";
import { Viewer } from "./viewer";

export { startEngine } from "./layout/engine";

const sheet = h("style", {}, STYLE_SHEET);

/** Returns the function that takes the explorer down. */
export function mountWidget(model: Model, element: HTMLElement): () => void {
  let still: HTMLElement | undefined;
  const hideStill = () => {
    still ??= viewer.scene.picture && findStill(element, model.get("_still"));
    still?.style.setProperty("display", "none");
  };
  const viewer = new Viewer(new KernelSource(model), false, hideStill);
  // A notebook may make an output long before it puts it in the page.
  const attached = new ResizeObserver(hideStill);
  attached.observe(viewer.element);
  // A host may keep outputs in a shadow tree, which the page's style sheets do not reach.
  element.append(sheet.cloneNode(true), viewer.element);
  return () => {
    attached.disconnect();
    viewer.destroy();
    still?.style.removeProperty("display");
  };
}

export async function mountPage(archive: Archive, element: HTMLElement): Promise<void> {
  const viewer = new Viewer(await FileSource.open(archive), true);
  element.append(sheet, viewer.element);
  viewer.element.focus();
}
