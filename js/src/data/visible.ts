// What is on screen for a set of open groups: the boxes, and the tree's edges lifted to them and merged.
import { obtain, unique } from "./collections";
import type { Box, Edge, Program } from "./program";

/** One or more edges of the tree, between two boxes on screen. */
export interface Link {
  source: Box;
  target: Box;
  kind: Edge["kind"];
  edges: Edge[];
}

export class Visible {
  /** Parents before children. */
  readonly boxes: Box[] = [];
  readonly links: Link[] = [];
  private readonly open = new Set<Box>();
  private readonly standIn: Box[] = [];

  constructor(
    readonly program: Program,
    expanded: ReadonlySet<string>,
  ) {
    this.open.add(program.root);
    for (const box of program.boxes) {
      const shown = this.open.has(box.parent!);
      this.standIn.push(shown ? box : this.standIn[box.parent!.index]);
      if (shown) this.boxes.push(box);
      if (shown && box.children.length && expanded.has(box.id)) this.open.add(box);
    }
    this.liftEdges();
  }

  isOpen(box: Box): boolean {
    return this.open.has(box);
  }

  /** The box itself, or the closed group that hides it. */
  shown(box: Box): Box {
    return this.standIn[box.index] ?? box;
  }

  private liftEdges(): void {
    const merged = new Map<string, Link>();
    for (const group of this.open) {
      for (const edge of group.inner) {
        const [source, target] = [this.shown(edge.source), this.shown(edge.target)];
        const direct = source === edge.source && target === edge.target;
        const own = direct ? JSON.stringify([edge.label, edge.operand]) : "";
        const key = `${source.index} ${target.index} ${edge.kind === "loop"} ${own}`;
        const link = obtain(merged, key, () => ({ source, target, kind: edge.kind, edges: [] }));
        link.edges.push(edge);
        if (edge.kind === "data" || link.kind === "order") link.kind = edge.kind;
      }
    }
    for (const link of merged.values()) this.links.push(link);
  }
}

/** The label that several edges share. Of pytree paths, that is the part they have in common. */
export function commonLabel(edges: readonly Edge[]): string {
  const labels = unique(edges.map((edge) => edge.label));
  if (labels.length === 1) return labels[0];
  if (labels.every(Boolean) && labels.length <= 3 && labels.join(", ").length <= 20) return labels.join(", ");
  const paths = labels.map(
    (label) => /^(?:\[[^\]]*\]|\.\w+)*/.exec(label)![0].match(/\[[^\]]*\]|\.\w+/g) ?? [],
  );
  const length = paths[0].findIndex((step, i) => paths.some((path) => path[i] !== step));
  return (length < 0 ? paths[0] : paths[0].slice(0, length)).join("");
}
