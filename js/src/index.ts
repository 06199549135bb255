// The bundle: one explorer, mounted on a kernel's widget or on an exported page.
import { FileSource } from "./hosts/file";
import { KernelSource, type Model } from "./hosts/kernel";
import { Still } from "./hosts/still";
import { practise, stopPractice } from "./practice";
import type { Archive } from "./schema";
import { h } from "./ui/dom";
import { Viewer } from "./viewer";

const sheet = h("style", {}, STYLE_SHEET);

export function getReady(): Promise<void> {
  return practise(sheet.cloneNode(true));
}

/** Returns the function that takes the explorer down. */
export function mountWidget(model: Model, element: HTMLElement): () => void {
  stopPractice();
  const still = new Still(element, model.get("_still"));
  const viewer = new Viewer(new KernelSource(model), false, (drawn) => still.hide(drawn));
  // A host may keep outputs in a shadow tree, which the page's style sheets do not reach.
  element.append(sheet.cloneNode(true), viewer.element);
  return () => {
    still.release();
    viewer.destroy();
  };
}

export async function mountPage(archive: Archive, element: HTMLElement): Promise<void> {
  const viewer = new Viewer(await FileSource.open(archive), true);
  element.append(sheet, viewer.element);
  viewer.element.focus();
}
