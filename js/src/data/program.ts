// One view of one graph, with its rows turned into objects that refer to each other.
import type { BoxRow, EdgeRow, FrameRow, GraphPacket, NodeRow, TreePacket } from "../schema";
import { unpack } from "./packet";

export type Frame = FrameRow & { place: string };

export interface GraphNode extends NodeRow {
  index: number;
  frame: Frame | undefined;
  /** The boxes and the edges that stand for it. */
  boxes: Box[];
  edges: Edge[];
}

export interface Box extends Omit<BoxRow, "parent" | "members"> {
  index: number;
  /** The groups around it, from the root to its parent. The root has neither. */
  path: Box[];
  parent: Box;
  children: Box[];
  /** Of a group, `members` and `inner` are only the nodes and edges that are in no child. */
  members: GraphNode[];
  edges: Record<"inner" | "incoming" | "outgoing", Edge[]>;
}

export interface Edge extends Omit<EdgeRow, "source" | "target" | "members" | "value"> {
  source: Box;
  target: Box;
  members: GraphNode[];
  value: GraphNode | undefined;
}

export type Program = ReturnType<typeof readProgram>;

export function readProgram(tree: TreePacket, { files, ...graph }: GraphPacket) {
  const frames = unpack(graph.frames).map((row) => ({
    ...row,
    place: `${files[row.file].name}:${row.line}`,
  }));
  const nodes = unpack(graph.nodes).map((row): GraphNode =>
    Object.assign(row, { frame: frames[row.source], boxes: [], edges: [] }),
  );
  const boxes: Box[] = [];
  for (const row of unpack(tree.boxes)) {
    const parent = boxes[row.parent];
    const members = row.members.map((k) => nodes[k]);
    const path = parent ? [...parent.path, parent] : [];
    const edges = { inner: [], incoming: [], outgoing: [] };
    const box = { ...row, path, parent, children: [], members, edges };
    for (const list of [boxes, parent?.children, ...members.map((node) => node.boxes)]) list?.push(box);
  }
  const edges = unpack(tree.edges).map((row): Edge => {
    const source = boxes[row.source];
    const target = boxes[row.target];
    const members = row.members.map((k) => nodes[k]);
    const edge = { ...row, source, target, members, value: nodes[row.value] };
    const lists = [source.edges.outgoing, target.edges.incoming, commonGroup(edge).edges.inner];
    for (const list of [...lists, ...members.map((node) => node.edges)]) list.push(edge);
    return edge;
  });
  const byId = new Map(nodes.map((node) => [node.id, node]));
  /** The nodes that have these ids, leaving out ids of other graphs. */
  const find = (ids: string[]) => ids.flatMap((id) => byId.get(id) ?? []);
  return { tree, files, frames, nodes, boxes, edges, root: boxes[0], find };
}

/** The innermost group that holds both ends. */
export function commonGroup({ source, target }: Pick<Edge, "source" | "target">): Box {
  return source.path.findLast((group, depth) => target.path[depth] === group)!;
}

/** Every node behind a box, for a group all that is inside. */
export function contents(box: Box, found = new Set<GraphNode>()): Set<GraphNode> {
  for (const node of box.members) found.add(node);
  for (const child of box.children) contents(child, found);
  for (const edge of box.edges.inner) for (const node of edge.members) found.add(node);
  return found;
}

/** The outermost group whose contents are exactly these nodes, if there is one. */
export function wholeGroup(nodes: GraphNode[]): Box | undefined {
  const first = nodes.find((node) => node.boxes.length === 1)?.boxes[0];
  if (!first || nodes.length < 2) return undefined;
  return [...first.path.slice(1), first].find((box) => {
    const inside = contents(box);
    return box.group && inside.size === nodes.length && nodes.every((node) => inside.has(node));
  });
}

/** Whether a box stands for many arguments or results, none of which is the main one. */
export function isList({ members, category }: Box): boolean {
  return members.length > 1 && (category === "input" || category === "output");
}

/** Of the operations that ride on an edge, the one whose result arrives: no other of them takes it. */
export function lastOf(nodes: GraphNode[]): GraphNode | undefined {
  const taken = new Set(nodes.flatMap((node) => node.inputs.map(([back]) => node.index - back)));
  return nodes.findLast((node) => node.kind === "op" && !taken.has(node.index));
}
