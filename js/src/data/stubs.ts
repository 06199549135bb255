// A far wire that would cross an open group's border becomes a stub at its user, and all such wires between two
// groups share one trunk that ends at their borders.
import { group } from "d3-array";
import { unique } from "./collections";
import { count } from "./format";
import { type Box, type Edge, commonGroup } from "./program";
import { type Visible, type Wire, commonLabel } from "./visible";

/** A small label beside `box`, which stands for the far `end` of some edges. */
export interface Stub extends Pick<Box, "id" | "label" | "parent"> {
  box: Box;
  edges: Edge[];
  end: "source" | "target";
}

export type Item = Box | Stub;

export function isStub(item: Item): item is Stub {
  return "end" in item;
}

/** The two siblings that are or hold a wire's ends. */
export function outerEnds(wire: Wire): Box[] {
  const depth = commonGroup(wire).path.length + 1;
  return [wire.source, wire.target].map((box) => box.path[depth] ?? box);
}

export function withStubs({ wires, program }: Visible): Wire<Item>[] {
  const isCut = (wire: Wire) =>
    program.tree.stubs && wire.kind === "far" && wire.source.parent !== wire.target.parent;
  const near = wires.filter((wire) => !isCut(wire));
  const far = wires.filter(isCut).map((wire) => ({ ...wire, outer: outerEnds(wire) }));
  const merged = (some: typeof far, key: (wire: (typeof far)[0]) => unknown) =>
    [...group(some, key).values()].map((alike) => ({
      ...alike[0],
      alike,
      edges: alike.flatMap((w) => w.edges),
    }));
  const stub = (box: Box, label: string, edges: Edge[], end: Stub["end"]): Wire<Item> => {
    const item = {
      id: `stub ${box.id} ${edges[0][end].id} ${end}`,
      label,
      parent: box.parent,
      box,
      edges,
      end,
    };
    return { source: box, target: box, [end]: item, label: "", kind: "far", edges };
  };

  const entering = far.filter(({ outer, target }) => outer[1] !== target);
  const sources = merged(entering, ({ outer, target }) => `${outer[0].index} ${target.index}`).map(
    ({ outer, target, edges }) => stub(target, sourceName(outer[0], edges), edges, "source"),
  );
  // A box whose only users are far away would otherwise look unused.
  const hasUser = new Set(near.map((wire) => wire.source));
  const leaving = far.filter(({ outer, source }) => outer[0] !== source && !hasUser.has(source));
  const users = merged(leaving, (wire) => wire.source).map(({ source, alike, edges }) =>
    stub(source, `to ${unique(alike.map(({ outer }) => outer[1].label)).join(", ")}`, edges, "target"),
  );
  const trunks = merged(far, ({ outer }) => `${outer[0].index} ${outer[1].index}`).map(
    ({ outer: [source, target], kind, edges }) => ({ source, target, label: "", kind, edges }),
  );
  return [...near, ...sources, ...users, ...trunks];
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
