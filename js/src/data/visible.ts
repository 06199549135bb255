// What is on screen for a set of open groups: the boxes, and the tree's edges lifted to them and merged.
import { group } from "d3-array";
import { unique } from "./collections";
import type { Box, Edge, Program } from "./program";

/** One or more edges of the tree, between two boxes on screen. */
export interface Wire<End = Box> {
  source: End;
  target: End;
  label: string;
  kind: Edge["kind"];
  edges: Edge[];
}

export type Visible = ReturnType<typeof visibleOf>;

const MOST_PARALLEL = 6;
/** Merged edges have the first of these that any of them has. */
const KINDS = ["data", "far", "order", "loop"] as const;

export function visibleOf(program: Program, expanded: ReadonlySet<string>) {
  const open = new Set([program.root]);
  for (const box of program.boxes)
    if (open.has(box.parent) && box.children.length && expanded.has(box.id)) open.add(box);
  /** The box itself, or the closed group that hides it. */
  const shown = (box: Box) => box.path.find((around) => !open.has(around)) ?? box;
  const ends = (edge: Edge) =>
    `${shown(edge.source).index} ${shown(edge.target).index} ${edge.kind === "loop"}`;
  const inner = [...open].flatMap((box) => box.edges.inner);
  // Edges stay apart only between the boxes that they really join, and only while they are few.
  const wires = [...group(inner, ends).values()].flatMap((parallel) => {
    const source = shown(parallel[0].source);
    const target = shown(parallel[0].target);
    const apart = group(parallel, (edge) =>
      edge.source === source && edge.target === target ? JSON.stringify([edge.label, edge.operand]) : "",
    );
    return (apart.size > MOST_PARALLEL ? [parallel] : [...apart.values()]).map((edges): Wire => {
      const kind = KINDS.find((each) => edges.some((edge) => edge.kind === each))!;
      return { source, target, label: commonLabel(edges), kind, edges };
    });
  });
  return { program, open, shown, wires, boxes: program.boxes.filter((box) => open.has(box.parent)) };
}

/** The label that several edges share. Of pytree paths, that is the part they have in common. */
export function commonLabel(edges: Edge[]): string {
  const labels = unique(edges.map((edge) => edge.label));
  if (labels.length === 1) return labels[0];
  if (labels.every(Boolean) && labels.length <= 3 && labels.join(", ").length <= 20) return labels.join(", ");
  const paths = labels.map((label): string[] => label.match(/\[[^\]]*\]|\.\w+/gy) ?? []);
  const length = paths[0].findIndex((step, i) => paths.some((path) => path[i] !== step));
  return (length < 0 ? paths[0] : paths[0].slice(0, length)).join("");
}
