// An overlay spread over a view: each box's and each closed group's figure and marks.
import { MARKS, type Mark, type Overlay } from "../schema";
import { obtain, unique } from "./collections";
import type { Box, Edge, GraphNode, Program } from "./program";

export interface Tally {
  /** Undefined where no node has a figure. */
  heat: number | undefined;
  unknown: boolean;
  marks: Map<Mark, number>;
}

const blank = (): Tally => ({ heat: undefined, unknown: false, marks: new Map() });

export class Layer {
  readonly total: number;
  readonly hasMarks: boolean;
  private readonly tallies = new Map<Box, Tally>();
  private readonly unknown: Set<string>;

  constructor(
    readonly overlay: Overlay,
    program: Program,
  ) {
    const { heat, marks, unknown } = overlay;
    [this.unknown, this.hasMarks] = [new Set(unknown), Object.keys(marks).length > 0];
    for (const node of program.find(new Set([...Object.keys(heat), ...Object.keys(marks), ...unknown]))) {
      // A node that is drawn several times counts once in each group that holds any of its copies.
      const holders = new Set<Box>([...node.boxes, ...node.edges.map((edge) => edge.within)]);
      for (const box of holders) if (box.parent) holders.add(box.parent);
      for (const box of holders) this.add(obtain(this.tallies, box, blank), node);
    }
    this.total = this.ofBox(program.root).heat ?? 0;
  }

  ofBox(box: Box): Tally {
    return this.tallies.get(box) ?? blank();
  }

  ofNodes(nodes: Iterable<GraphNode>): Tally {
    const tally = blank();
    for (const node of new Set(nodes)) this.add(tally, node);
    return tally;
  }

  /** The caption of the box's marked node, or else of its main one. Many arguments have no main one. */
  caption(box: Box): string {
    const several = box.members.length > 1 && (box.category === "input" || box.category === "output");
    const { marks, captions } = this.overlay;
    const marked = box.members.find(({ id }) => marks[id] && captions[id]);
    const node = marked ?? (several ? undefined : box.members[0]);
    return captions[node?.id ?? ""] ?? "";
  }

  edgeLabel(edges: readonly Edge[]): string {
    const labels = unique(edges.map((edge) => this.overlay.edge_labels[edge.value?.id ?? ""] ?? ""));
    return labels.length === 1 ? labels[0] : "";
  }

  private add(tally: Tally, node: GraphNode): void {
    const [heat, mark] = [this.overlay.heat[node.id], this.overlay.marks[node.id]];
    if (heat !== undefined) tally.heat = (tally.heat ?? 0) + heat;
    if (mark) tally.marks.set(mark, (tally.marks.get(mark) ?? 0) + 1);
    tally.unknown ||= this.unknown.has(node.id);
  }
}

/** The marks of a tally, the gravest first. */
export function marksOf(tally: Tally): Mark[] {
  return (Object.keys(MARKS) as Mark[]).filter((mark) => tally.marks.has(mark));
}
