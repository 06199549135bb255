// Chooses the lines to draw. A far link that would cross an open group's border becomes a stub at its user,
// and all such links between two groups share one trunk that ends at their borders.
import { groupBy, obtain, unique } from "../data/collections";
import { count } from "../data/format";
import { type Box, type Edge, commonGroup } from "../data/program";
import { type Link, type Visible, commonLabel } from "../data/visible";

/** A small label that stands for the far end of some edges. */
export interface Stub {
  id: string;
  label: string;
  /** The box that it stands beside, and the group of both. */
  box: Box;
  parent: Box;
  edges: Edge[];
  /** The end of the edges that it stands for. */
  end: "source" | "target";
}

export type Item = Box | Stub;

export interface Wire {
  source: Item;
  target: Item;
  label: string;
  kind: Edge["kind"];
  edges: Edge[];
}

export function isStub(item: Item): item is Stub {
  return "end" in item;
}

/** The child of `group` that is or holds the box. */
export function childOf(group: Box, box: Box): Box {
  return box.parent === group ? box : childOf(group, box.parent!);
}

export function chooseWires(visible: Visible): { stubs: Stub[]; wires: Wire[] } {
  const stubs: Stub[] = [];
  const wires: Wire[] = [];
  const far: (Link & { from: Box; to: Box })[] = [];
  for (const link of visible.links) {
    const group = commonGroup(link.source, link.target);
    const [from, to] = [childOf(group, link.source), childOf(group, link.target)];
    const crosses = from !== link.source || to !== link.target;
    if (link.kind === "far" && crosses && visible.program.tree.stubs) far.push({ ...link, from, to });
    else wires.push({ ...link, label: commonLabel(link.edges) });
  }

  const addStub = (box: Box, label: string, edges: Edge[], end: Stub["end"]) => {
    const stub = {
      id: `stub ${box.id} ${edges[0][end].id} ${end}`,
      label,
      box,
      parent: box.parent!,
      edges,
      end,
    };
    const [source, target] = end === "source" ? [stub, box] : [box, stub];
    stubs.push(stub);
    wires.push({ source, target, label: "", kind: "far", edges });
  };
  const hasUser = new Set(wires.map((wire) => wire.source));
  const entering = far.filter((link) => link.to !== link.target);
  for (const links of groupBy(entering, (link) => `${link.from.index} ${link.target.index}`).values()) {
    const edges = links.flatMap((link) => link.edges);
    addStub(links[0].target, sourceName(links[0].from, edges), edges, "source");
  }
  // A box whose only users are far away would otherwise look unused.
  const leaving = far.filter((link) => link.from !== link.source && !hasUser.has(link.source));
  for (const [source, links] of groupBy(leaving, (link) => link.source)) {
    const label = `to ${unique(links.map((link) => link.to.label)).join(", ")}`;
    addStub(
      source,
      label,
      links.flatMap((link) => link.edges),
      "target",
    );
  }

  const trunks = new Map<string, Wire>();
  for (const { from, to, edges } of far) {
    const make = (): Wire => ({ source: from, target: to, label: "", kind: "far", edges: [] });
    const trunk = obtain(trunks, `${from.index} ${to.index}`, make);
    for (const edge of edges) trunk.edges.push(edge);
  }
  return { stubs, wires: [...wires, ...trunks.values()] };
}

function sourceName(from: Box, edges: Edge[]): string {
  const sources = unique(edges.map((edge) => edge.source));
  // A value that is used twice is one value.
  const values = unique(edges.map((edge) => `${edge.value?.index} ${edge.result}`)).length;
  if (sources.length > 1) return `${from.label}: ${count(values, "value")}`;
  const label = commonLabel(edges) || (values > 1 ? `×${values}` : "");
  const name = sources[0] === from ? from.label : `${from.label}: ${sources[0].label}`;
  return /^[[.…]/.test(label) ? name + label : `${name} ${label}`.trim();
}
