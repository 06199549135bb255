// What a selection of nodes means on screen: the boxes and edges that are chosen, and those up- and downstream.
import { obtain } from "./collections";
import { type Box, type Edge, type GraphNode, commonGroup } from "./program";
import type { Visible } from "./visible";

/** The strongest first. */
export const ROLES = ["chosen", "upstream", "downstream"] as const;
export type Role = (typeof ROLES)[number];

export function rolesOf({ open, shown }: Visible, selection: GraphNode[]): Map<Box | Edge, Role> {
  const boxes = selection.flatMap((node) => node.boxes);
  const edges = selection.flatMap((node) => node.edges);
  const hiding = edges.map(commonGroup).filter((group) => !open.has(group));
  const chosen = [...[...boxes, ...hiding].map(shown), ...edges];
  const roles = new Map<Box | Edge, Role>(chosen.map((part) => [part, "chosen"]));

  /** Walks the tree's own edges, so that a closed group does not join what merely passes through it. */
  function spread(role: Role, side: "incoming" | "outgoing", end: "source" | "target"): void {
    const starts = boxes.length ? boxes.filter((box) => !open.has(box)) : edges.map((edge) => edge[end]);
    const reached = new Set(starts);
    const walked = new Set<Box>();
    for (const box of reached) {
      obtain(roles, shown(box), () => role);
      for (const child of box.children) reached.add(child);
      // An edge may end at a group, and then concerns all that is inside.
      for (let at = box; at && !walked.has(at); at = at.parent) {
        walked.add(at);
        for (const edge of at.edges[side].filter(({ kind }) => kind !== "loop")) {
          obtain(roles, edge, () => role);
          reached.add(edge[end]);
        }
      }
    }
  }
  spread("downstream", "outgoing", "target");
  spread("upstream", "incoming", "source");
  return roles;
}
