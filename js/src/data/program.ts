// One view of one graph, with its rows turned into objects that refer to each other.
import type { BoxRow, EdgeRow, FrameRow, GraphPacket, NodeRow, TreePacket } from "../schema";
import { unpack } from "./packet";

export interface GraphNode extends NodeRow {
  index: number;
  /** The boxes and the edges that stand for it. */
  boxes: Box[];
  edges: Edge[];
}

export interface Box extends Omit<BoxRow, "parent" | "members" | "anchor"> {
  index: number;
  depth: number;
  parent: Box | null;
  children: Box[];
  /** Of a group, only the nodes that are in no child. */
  members: GraphNode[];
  /** Of a group, the edges that run inside it and in no child. */
  inner: Edge[];
  incoming: Edge[];
  outgoing: Edge[];
}

export interface Edge extends Pick<EdgeRow, "label" | "kind" | "classes" | "operand"> {
  source: Box;
  target: Box;
  members: GraphNode[];
  value: GraphNode | undefined;
  /** The innermost group that holds both ends. */
  within: Box;
}

export class Program {
  readonly nodes: GraphNode[];
  readonly frames: FrameRow[];
  readonly boxes: Box[] = [];
  readonly edges: Edge[];
  /** The group of everything, which is always open and never drawn. */
  readonly root: Box;
  readonly nodeById = new Map<string, GraphNode>();
  readonly boxById = new Map<string, Box>();

  constructor(
    readonly graph: GraphPacket,
    readonly tree: TreePacket,
  ) {
    this.frames = unpack(graph.frames);
    this.nodes = unpack(graph.nodes).map((row, index) => Object.assign(row, { index, boxes: [], edges: [] }));
    for (const node of this.nodes) this.nodeById.set(node.id, node);
    const blank = {
      id: "",
      detail: "",
      tooltip: "",
      repeat: 0,
      anchor: 0,
      members: [],
      slots: [],
      classes: [],
    };
    this.root = this.makeBox(
      { ...blank, label: graph.name, category: "group", group: true, parent: -1 },
      null,
    );
    for (const row of unpack(tree.boxes)) {
      const box = this.makeBox(row, this.boxes[row.parent] ?? this.root);
      this.boxes.push(box);
      this.boxById.set(box.id, box);
    }
    this.edges = unpack(tree.edges).map((row) => this.makeEdge(row));
  }

  /** The nodes that have these ids, leaving out ids of other graphs. */
  find(ids: Iterable<string>): GraphNode[] {
    return [...ids].flatMap((id) => this.nodeById.get(id) ?? []);
  }

  /** A frame as `file:line`. */
  place(frame: FrameRow): string {
    return `${this.graph.files[frame.file].name}:${frame.line}`;
  }

  private makeBox(row: BoxRow, parent: Box | null): Box {
    const members = row.members.map((offset) => this.nodes[row.anchor + offset]);
    const box: Box = {
      ...row,
      id: row.id || (members[0]?.id ?? ""),
      index: parent ? this.boxes.length : -1,
      depth: parent ? parent.depth + 1 : 0,
      parent,
      members,
      children: [],
      inner: [],
      incoming: [],
      outgoing: [],
    };
    parent?.children.push(box);
    for (const node of members) node.boxes.push(box);
    return box;
  }

  private makeEdge({ label, kind, classes, operand, ...row }: EdgeRow): Edge {
    const [source, target] = [this.boxes[row.source], this.boxes[row.target]];
    const members = row.members.map((offset) => this.nodes[row.anchor + offset]);
    const within = commonGroup(source, target);
    const edge = {
      source,
      target,
      label,
      kind,
      classes,
      operand,
      members,
      within,
      value: this.nodes[row.value],
    };
    source.outgoing.push(edge);
    target.incoming.push(edge);
    within.inner.push(edge);
    for (const node of members) node.edges.push(edge);
    return edge;
  }
}

/** The innermost group that holds both boxes. */
export function commonGroup(a: Box, b: Box): Box {
  let [x, y] = [a.parent!, b.parent!];
  while (x !== y) {
    if (x.depth > y.depth) x = x.parent!;
    else y = y.parent!;
  }
  return x;
}

/** The groups around a box, outermost first, without the root. */
export function ancestors(box: Box): Box[] {
  return box.parent?.parent ? [...ancestors(box.parent), box.parent] : [];
}

/** Every node behind a box, for a group all that is inside. */
export function contents(box: Box, found = new Set<GraphNode>()): Set<GraphNode> {
  for (const node of box.members) found.add(node);
  for (const child of box.children) contents(child, found);
  for (const edge of box.inner) for (const node of edge.members) found.add(node);
  return found;
}

/** The groups that must be open for a node to be on screen. */
export function groupsAround(node: GraphNode): Box[] {
  if (node.boxes.length) return ancestors(node.boxes[0]);
  return node.edges.length ? ancestors(node.edges[0].target) : [];
}
