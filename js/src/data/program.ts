// One view of one graph, with its rows turned into objects that refer to each other.
import type {
  BoxRow,
  EdgeRow,
  FrameRow,
  GraphPacket,
  NodeRow,
  Packed,
  SourceFile,
  TreePacket,
} from "../schema";
import { columnsOf, unpack } from "./packet";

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
  /** Equal for the edges of one result, and known before the nodes are. */
  carries: string;
  /** The innermost group that holds both ends. */
  within: Box;
}

const NO_NODES: GraphNode[] = [];

/** It can be drawn as soon as it has its tree. Until the graph is attached it has no nodes, nor boxes any members. */
export class Program {
  readonly boxes: Box[] = [];
  readonly edges: Edge[] = [];
  /** The group of everything, which is always open and never drawn. */
  readonly root: Box;
  readonly boxById = new Map<string, Box>();
  nodes: GraphNode[] = [];
  frames: FrameRow[] = [];
  files: SourceFile[] = [];
  attached = false;
  private nodeById: Map<string, GraphNode> | undefined;
  private waiting: (() => void) | undefined;

  constructor(readonly tree: TreePacket) {
    this.root = makeRoot(tree.name);
    this.addBoxes(tree.boxes);
    this.addEdges(tree.edges);
  }

  attach(graph: GraphPacket): void {
    this.frames = unpack(graph.frames);
    this.files = graph.files;
    this.nodes = makeNodes(graph.nodes);
    this.nodeById = undefined;
    const boxes = columnsOf(this.tree.boxes, ["anchor", "members"]);
    for (const box of this.boxes) {
      box.members = this.anchored(boxes.anchor[box.index], boxes.members[box.index]);
      for (const node of box.members) node.boxes.push(box);
    }
    const edges = columnsOf(this.tree.edges, ["anchor", "members", "value"]);
    this.edges.forEach((edge, index) => {
      edge.members = this.anchored(edges.anchor[index], edges.members[index]);
      edge.value = this.nodes[edges.value[index]];
      for (const node of edge.members) node.edges.push(edge);
    });
    this.attached = true;
    this.waiting?.();
  }

  /** Does what needs the nodes: at once, or else when they come. Only the latest action waits. */
  withNodes(action: () => void): void {
    if (this.attached) action();
    else this.waiting = action;
  }

  /** The nodes that have these ids, leaving out ids of other graphs. */
  find(ids: Iterable<string>): GraphNode[] {
    return [...ids].flatMap((id) => (this.nodeById ??= this.indexNodes()).get(id) ?? []);
  }

  /** A frame as `file:line`. */
  place(frame: FrameRow): string {
    return `${this.files[frame.file].name}:${frame.line}`;
  }

  private indexNodes(): Map<string, GraphNode> {
    return new Map(this.nodes.map((node) => [node.id, node]));
  }

  private addBoxes(packed: Packed<BoxRow>): void {
    const rows = columnsOf(packed);
    for (let index = 0; index < packed.count; index++) {
      const parent = this.boxes[rows.parent[index]] ?? this.root;
      const box: Box = {
        id: rows.id[index],
        label: rows.label[index],
        detail: rows.detail[index],
        category: rows.category[index],
        group: rows.group[index],
        repeat: rows.repeat[index],
        slots: rows.slots[index],
        classes: rows.classes[index],
        tooltip: rows.tooltip[index],
        index,
        depth: parent.depth + 1,
        parent,
        members: NO_NODES,
        children: [],
        inner: [],
        incoming: [],
        outgoing: [],
      };
      this.boxes.push(box);
      this.boxById.set(box.id, box);
      parent.children.push(box);
    }
  }

  private addEdges(packed: Packed<EdgeRow>): void {
    const rows = columnsOf(packed, [
      "source",
      "target",
      "label",
      "kind",
      "classes",
      "operand",
      "value",
      "result",
    ]);
    for (let index = 0; index < packed.count; index++) {
      const source = this.boxes[rows.source[index]];
      const target = this.boxes[rows.target[index]];
      const edge: Edge = {
        source,
        target,
        label: rows.label[index],
        kind: rows.kind[index],
        classes: rows.classes[index],
        operand: rows.operand[index],
        members: NO_NODES,
        within: commonGroup(source, target),
        value: undefined,
        carries: `${rows.value[index]} ${rows.result[index]}`,
      };
      this.edges.push(edge);
      source.outgoing.push(edge);
      target.incoming.push(edge);
      edge.within.inner.push(edge);
    }
  }

  private anchored(anchor: number, offsets: readonly number[]): GraphNode[] {
    return offsets.length ? offsets.map((offset) => this.nodes[anchor + offset]) : NO_NODES;
  }
}

function makeNodes(packed: Packed<NodeRow>): GraphNode[] {
  const rows = columnsOf(packed);
  return Array.from({ length: packed.count }, (_, index) => ({
    id: rows.id[index],
    kind: rows.kind[index],
    op: rows.op[index],
    name: rows.name[index],
    types: rows.types[index],
    api: rows.api[index],
    scope: rows.scope[index],
    attrs: rows.attrs[index],
    inputs: rows.inputs[index],
    source: rows.source[index],
    stack: rows.stack[index],
    index,
    boxes: [],
    edges: [],
  }));
}

function makeRoot(label: string): Box {
  return {
    id: "",
    label,
    detail: "",
    category: "group",
    group: true,
    repeat: 0,
    slots: [],
    classes: [],
    tooltip: "",
    index: -1,
    depth: 0,
    parent: null,
    members: [],
    children: [],
    inner: [],
    incoming: [],
    outgoing: [],
  };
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
