// What is on screen for a set of open groups: the boxes, and the tree's edges lifted to them and merged.
import { groupBy, unique } from "./collections";
import type { Box, Edge, Program } from "./program";

/** One or more edges of the tree, between two boxes on screen. */
export interface Link {
  source: Box;
  target: Box;
  kind: Edge["kind"];
  edges: Edge[];
}

const MOST_PARALLEL = 6;
/** Merged edges have the first of these that any of them has. */
const KINDS = ["data", "far", "order", "loop"] as const;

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

  /** Edges stay apart only between the boxes that they really join, and only while they are few. */
  private liftEdges(): void {
    const ends = ({ source, target, kind }: Edge) =>
      `${this.shown(source).index} ${this.shown(target).index} ${kind === "loop"}`;
    for (const group of this.open) {
      for (const parallel of groupBy(group.inner, ends).values()) {
        const [source, target] = [this.shown(parallel[0].source), this.shown(parallel[0].target)];
        const apart = groupBy(parallel, (edge) =>
          edge.source === source && edge.target === target ? JSON.stringify([edge.label, edge.operand]) : "",
        );
        for (const edges of apart.size > MOST_PARALLEL ? [parallel] : apart.values()) {
          const kind = KINDS.find((each) => edges.some((edge) => edge.kind === each))!;
          this.links.push({ source, target, kind, edges });
        }
      }
    }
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
