// An overlay spread over a view: each box's and each closed group's figure and marks.
import { type LayerPacket, MARKS, type Mark } from "../schema";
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
  private readonly tallies = new Map<Box, Tally>();
  private readonly heat: Map<string, number>;
  private readonly marks: Map<string, Mark>;
  private readonly captions: Map<string, string>;
  private readonly edgeLabels: Map<string, string>;
  private readonly unknown: Set<string>;

  constructor(
    readonly packet: LayerPacket,
    program: Program,
  ) {
    this.heat = new Map(Object.entries(packet.heat));
    this.marks = new Map(Object.entries(packet.marks));
    this.captions = new Map(Object.entries(packet.captions));
    this.edgeLabels = new Map(Object.entries(packet.edge_labels));
    this.unknown = new Set(packet.unknown);
    for (const node of program.find(new Set([...this.heat.keys(), ...this.marks.keys(), ...this.unknown]))) {
      // A node that is drawn several times counts once in each group that holds any of its copies.
      const holders = new Set<Box>([...node.boxes, ...node.edges.map((edge) => edge.within)]);
      for (const box of holders) if (box.parent) holders.add(box.parent);
      for (const box of holders) this.add(obtain(this.tallies, box, blank), node);
    }
    this.total = this.ofBox(program.root).heat ?? 0;
  }

  get hasMarks(): boolean {
    return this.marks.size > 0;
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
    const marked = box.members.find(({ id }) => this.marks.has(id) && this.captions.has(id));
    const node = marked ?? (several ? undefined : box.members[0]);
    return this.captions.get(node?.id ?? "") ?? "";
  }

  edgeLabel(edges: readonly Edge[]): string {
    if (!this.edgeLabels.size) return "";
    const labels = unique(edges.map((edge) => this.edgeLabels.get(edge.value?.id ?? "") ?? ""));
    return labels.length === 1 ? labels[0] : "";
  }

  private add(tally: Tally, node: GraphNode): void {
    const [heat, mark] = [this.heat.get(node.id), this.marks.get(node.id)];
    if (heat !== undefined) tally.heat = (tally.heat ?? 0) + heat;
    if (mark) tally.marks.set(mark, (tally.marks.get(mark) ?? 0) + 1);
    tally.unknown ||= this.unknown.has(node.id);
  }
}

/** The marks of a tally, the gravest first. */
export function marksOf(tally: Tally): Mark[] {
  return (Object.keys(MARKS) as Mark[]).filter((mark) => tally.marks.has(mark));
}

/** Whether an overlay changes the picture, and is more than a summary and a report. */
export function isAboutNodes({ heat, marks, captions, edge_labels, unknown }: LayerPacket): boolean {
  return [heat, marks, captions, edge_labels, unknown].some((part) => Object.keys(part).length > 0);
}
