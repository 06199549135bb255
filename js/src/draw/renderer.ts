// What is asked of cytoscape's insides, for which it has no public way.
import type { Core } from "cytoscape";

interface Renderer {
  data: Record<string, Record<string, (...args: unknown[]) => unknown>>;
  invalidateContainerClientCoordsCache(): void;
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
export function restyle(cy: Core, change: () => void): void {
  const state = (cy as unknown as { _private: { hasCompoundNodes: boolean } })._private;
  const { hasCompoundNodes } = state;
  state.hasCompoundNodes = false;
  try {
    cy.batch(change);
    cy.elements().forEach((element) => void element.numericStyle("opacity"));
  } finally {
    state.hasCompoundNodes = hasCompoundNodes;
  }
  (
    cy.nodes(".open") as unknown as { dirtyCompoundBoundsCache(force: boolean): void }
  ).dirtyCompoundBoundsCache(true);
}
