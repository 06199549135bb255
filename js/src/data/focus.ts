// What a selection of nodes means on screen: the boxes and edges that are chosen, and those up- and downstream.
import { type Box, type Edge, type GraphNode, ancestors, contents } from "./program";
import type { Visible } from "./visible";

export type Role = "chosen" | "upstream" | "downstream";

export class Focus {
  readonly boxes = new Map<Box, Role>();
  readonly edges = new Map<Edge, Role>();
  /** The boxes on screen that stand for a selected node, in order. */
  readonly chosen: Box[] = [];

  constructor(visible: Visible, selection: readonly GraphNode[]) {
    const boxes = new Set(selection.flatMap((node) => node.boxes));
    const edges = new Set(selection.flatMap((node) => node.edges));
    const starts = [...boxes].filter((box) => !visible.isOpen(box));
    const ends = boxes.size ? [] : [...edges];
    this.spread(visible, "upstream", starts, ends);
    this.spread(visible, "downstream", starts, ends);

    const chosen = new Set([...boxes].map((box) => visible.shown(box)));
    for (const edge of edges) {
      this.edges.set(edge, "chosen");
      if (!visible.isOpen(edge.within)) chosen.add(visible.shown(edge.within));
    }
    for (const box of chosen) {
      this.boxes.set(box, "chosen");
      this.chosen.push(box);
    }
  }

  /** The strongest role among the edges that one line stands for. */
  roleOf(edges: readonly Edge[]): Role | undefined {
    const roles = new Set(edges.map((edge) => this.edges.get(edge)));
    return (["chosen", "upstream", "downstream"] as const).find((role) => roles.has(role));
  }

  /** Walks the tree's own edges, so that a closed group does not join what merely passes through it. */
  private spread(visible: Visible, role: Role, starts: Box[], ends: Edge[]): void {
    const [side, end] =
      role === "upstream" ? (["incoming", "source"] as const) : (["outgoing", "target"] as const);
    const reached = new Set([...starts, ...ends.map((edge) => edge[end])]);
    const walked = new Set<Box>();
    for (const box of reached) {
      this.boxes.set(visible.shown(box), role);
      for (const child of box.children) reached.add(child);
      // An edge may end at a group, and then concerns all that is inside.
      for (let at: Box | null = box; at && !walked.has(at); at = at.parent) {
        walked.add(at);
        for (const edge of at[side]) {
          if (edge.kind === "loop") continue;
          this.edges.set(edge, role);
          reached.add(edge[end]);
        }
      }
    }
  }
}

/** The outermost group whose contents are exactly the selection, if there is one. */
export function wholeGroup(selection: readonly GraphNode[]): Box | undefined {
  const first = selection.find((node) => node.boxes.length === 1)?.boxes[0];
  if (!first || selection.length < 2) return undefined;
  return [...ancestors(first), first].find((box) => {
    const inside = contents(box);
    return box.group && inside.size === selection.length && selection.every((node) => inside.has(node));
  });
}
