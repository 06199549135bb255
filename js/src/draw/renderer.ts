// What is asked of cytoscape's insides, for which it has no public way.
import type { Core } from "cytoscape";

interface Renderer {
  data: Record<string, Record<string, (...args: unknown[]) => unknown>>;
  invalidateContainerClientCoordsCache(): void;
}

interface Styled {
  _private: { appliedInitStyle?: boolean; style: Record<string, { mapping?: object } | undefined> };
}

interface Styler {
  applyParsedProperty(element: Styled, property: { name: string }): boolean;
  checkTriggers(element: Styled, name: string, from: unknown, to: unknown): void;
}

function rendererOf(cy: Core): Renderer {
  return (cy as unknown as { renderer(): Renderer }).renderer();
}

/** It draws from scaled textures, which blurs text and takes memory, but directly when its caches have nothing. */
export function drawDirectly(cy: Core, wanted: () => boolean): void {
  const { data } = rendererOf(cy);
  const getters = { eleTxrCache: "getElement", lblTxrCache: "getElement", lyrTxrCache: "getLayers" };
  for (const [name, getter] of Object.entries(getters)) {
    const get = data[name][getter].bind(data[name]);
    data[name][getter] = (...args) => (wanted() ? null : get(...args));
  }
}

/** It remembers where its container is on the screen, and in a notebook does not hear when that moves. */
export function forgetPlace(cy: Core): void {
  rendererOf(cy).invalidateContainerClientCoordsCache();
}

/**
 * Changes data or classes, and works out all styles. In a graph with parents, cytoscape walks an element's whole
 * family for each property that it sets. No style here is inherited, so meanwhile it is told that there are none.
 */
export function restyle(cy: Core, changing: "data" | "classes", change: () => void): void {
  const state = (cy as unknown as { _private: { hasCompoundNodes: boolean } })._private;
  const { hasCompoundNodes } = state;
  const undo = spareWork(cy.style() as unknown as Styler, changing);
  state.hasCompoundNodes = false;
  try {
    cy.batch(change);
    cy.elements().forEach((element) => void element.numericStyle("opacity"));
  } finally {
    state.hasCompoundNodes = hasCompoundNodes;
    undo();
  }
  (
    cy.nodes(".open") as unknown as { dirtyCompoundBoundsCache(force: boolean): void }
  ).dirtyCompoundBoundsCache(true);
}

/**
 * For each property that it sets, cytoscape drops what it has worked out about the element, though a new one has
 * nothing yet. And a change of classes makes it read all data again. Returns the function that lets it do so again.
 */
function spareWork(styler: Styler, changing: "data" | "classes"): () => void {
  const { applyParsedProperty, checkTriggers } = styler;
  styler.checkTriggers = (element, name, from, to) => {
    if (element._private.appliedInitStyle) checkTriggers.call(styler, element, name, from, to);
  };
  if (changing === "classes") {
    styler.applyParsedProperty = (element, property) =>
      element._private.style[property.name]?.mapping === property ||
      applyParsedProperty.call(styler, element, property);
  }
  return () => void Object.assign(styler, { applyParsedProperty, checkTriggers });
}
