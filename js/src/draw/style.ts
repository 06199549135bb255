// Cytoscape's style sheet. It holds no choices of its own but for the selection: the rest is each element's data.
import type { StylesheetJson } from "cytoscape";
import { DARK, HUES } from "#palette";
import { FONTS, type Theme } from "./theme";

export const FADED = 0.38;
export const STACK_OFFSET = 4;

export function streamColours(theme: Theme): Record<string, string> {
  return {
    chosen: theme.accent,
    upstream: theme === DARK ? HUES.input : HUES.contraction,
    downstream: HUES.collective,
  };
}

export function styleSheet(theme: Theme, extra: object[]): StylesheetJson {
  const text = {
    label: "data(label)",
    color: "data(ink)",
    "font-weight": "data(weight)",
    "text-margin-x": "data(textX)",
    "text-margin-y": "data(textY)",
    "min-zoomed-font-size": 3,
  };
  const streams = Object.entries(streamColours(theme)).map(([role, colour]) => [
    `edge.${role}`,
    { "line-color": colour, "target-arrow-color": colour, width: role === "chosen" ? 3 : 2, "z-index": 2 },
  ]);
  const rules = {
    core: { "active-bg-opacity": 0 },
    node: {
      shape: "round-rectangle",
      "corner-radius": "data(radius)",
      "background-color": "data(fill)",
      "border-color": "data(stroke)",
      "border-width": "data(strokeWidth)",
      "overlay-opacity": 0,
    },
    "node[ink]": {
      ...text,
      width: "data(width)",
      height: "data(height)",
      "font-size": "data(size)",
      "font-family": FONTS.title.family,
      "text-valign": "center",
    },
    "node.open": { padding: 0, "compound-sizing-wrt-labels": "exclude" },
    "node.dashed": { "border-style": "dashed", "border-dash-pattern": [3, 2] },
    "node.stacked": {
      ghost: "yes",
      "ghost-offset-x": STACK_OFFSET,
      "ghost-offset-y": STACK_OFFSET,
      "ghost-opacity": 0.7,
    },
    edge: {
      "curve-style": "segments",
      "edge-distances": "endpoints",
      "source-endpoint": "data(from)",
      "target-endpoint": "data(to)",
      "segment-weights": "data(weights)",
      "segment-distances": "data(distances)",
      width: "data(width)",
      "line-color": "data(colour)",
      "target-arrow-color": "data(colour)",
      "target-arrow-shape": "triangle",
      "arrow-scale": 0.7,
      "overlay-opacity": 0,
      "z-compound-depth": "top",
    },
    "edge[dashes]": { "line-style": "dashed", "line-dash-pattern": "data(dashes)" },
    "edge[ink]": {
      ...text,
      "font-size": FONTS.code.size,
      "font-family": FONTS.code.family,
      "text-background-color": "data(fill)",
      "text-background-opacity": 1,
      "text-background-padding": 2.5,
      "text-background-shape": "round-rectangle",
      "text-events": "yes",
      "z-index": 3,
    },
    // Cytoscape has its own course for an edge from a node to itself, so svg.tsx draws those.
    "edge:loop": { "line-opacity": 0, "text-opacity": 0, events: "no" },
    ".faded": { opacity: FADED },
    ".hidden": { visibility: "hidden" },
    ...Object.fromEntries(streams),
    "edge[ink].upstream, edge[ink].downstream, edge[ink].chosen": { "z-index": 4 },
    "node.chosen": { "border-color": theme.accent },
  };
  const own = Object.entries(rules).map(([selector, style]) => ({ selector, style }));
  return [...own, ...extra] as StylesheetJson;
}
