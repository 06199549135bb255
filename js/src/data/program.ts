// One view of one graph, with its rows turned into objects that refer to each other.
import type { BoxRow, EdgeRow, FrameRow, GraphPacket, NodeRow, SourceFile, TreePacket } from "../schema";
import { stepThrough, unpack } from "./packet";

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

export interface Edge extends Omit<EdgeRow, "source" | "target" | "members" | "value"> {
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
  readonly files: SourceFile[];
  readonly boxes: Box[] = [];
  readonly edges: Edge[];
  /** The group of everything, which is always open and never drawn. */
  readonly root: Box;
  readonly boxById = new Map<string, Box>();
  private nodeById: Map<string, GraphNode> | undefined;

  constructor(
    readonly tree: TreePacket,
    graph: GraphPacket,
  ) {
    [this.frames, this.files] = [unpack(graph.frames), graph.files];
    this.nodes = unpack(graph.nodes).map((row, index) => Object.assign(row, { index, boxes: [], edges: [] }));
    const membersOf = (row: BoxRow | EdgeRow) => stepThrough(this.nodes, row.anchor, row.members);
    const link = (row: BoxRow, index: number, parent: Box | null): Box => {
      const links = { children: [], inner: [], incoming: [], outgoing: [] };
      return {
        ...row,
        index,
        parent,
        depth: parent ? parent.depth + 1 : 0,
        members: membersOf(row),
        ...links,
      };
    };
    this.root = link(
      { id: "", label: tree.name, category: "group", group: true, members: [] } as unknown as BoxRow,
      -1,
      null,
    );
    for (const row of unpack(tree.boxes)) {
      const box = link(row, this.boxes.length, this.boxes[row.parent] ?? this.root);
      for (const list of [this.boxes, box.parent!.children, ...box.members.map((node) => node.boxes)])
        list.push(box);
      this.boxById.set(box.id, box);
    }
    this.edges = unpack(tree.edges).map((row) => {
      const [source, target, members] = [this.boxes[row.source], this.boxes[row.target], membersOf(row)];
      const edge = {
        ...row,
        source,
        target,
        members,
        value: this.nodes[row.value],
        within: commonGroup(source, target),
      };
      for (const list of [source.outgoing, target.incoming, edge.within.inner]) list.push(edge);
      for (const node of members) node.edges.push(edge);
      return edge;
    });
  }

  /** The nodes that have these ids, leaving out ids of other graphs. */
  find(ids: Iterable<string>): GraphNode[] {
    return [...ids].flatMap(
      (id) => (this.nodeById ??= new Map(this.nodes.map((node) => [node.id, node]))).get(id) ?? [],
    );
  }

  place({ file, line }: FrameRow): string {
    return `${this.files[file].name}:${line}`;
  }
}

/** The innermost group that holds both boxes. */
export function commonGroup(a: Box, b: Box): Box {
  let x = a.parent!;
  let y = b.parent!;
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

/** Of the operations that ride on an edge, the one whose result arrives: no other of them takes it. */
export function lastOf(nodes: readonly GraphNode[]): GraphNode | undefined {
  const taken = new Set(nodes.flatMap((node) => node.inputs.map(([back]) => node.index - back)));
  return nodes.findLast((node) => node.kind === "op" && !taken.has(node.index));
}
