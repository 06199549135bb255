// What the side panel says about the selection.
import { groupBy, unique } from "../data/collections";
import { wholeGroup } from "../data/focus";
import { count, figure, shorten } from "../data/format";
import { type Box, type GraphNode, type Program, lastOf } from "../data/program";
import type { Block, FrameRow } from "../schema";
import { type Select, batches, facts, renderBlock, section } from "./blocks";
import { type Child, button, div, h, span } from "./dom";

const LISTED = 8;

export function details(
  program: Program,
  selection: GraphNode[],
  notes: Record<string, Block[]>,
  select: Select,
  action?: Child,
): Child[] {
  const box = wholeGroup(selection) ?? sharedBox(selection);
  const onEdge = box && !selection[0].boxes.length;
  const main = (onEdge && lastOf(selection)) || selection[0];
  const link = (node: GraphNode, type = node.types.join(", ")) =>
    button(
      "gx-row",
      node.id,
      () => select([node.id]),
      span("", shorten(nameOf(node), 48)),
      span("gx-code gx-quiet", type),
    );
  const list = <T>(items: T[], render: (item: T) => Node) => {
    const holder = div("");
    return [holder, batches(holder, items, render, LISTED)];
  };

  const title = box?.label ?? (selection.length > 1 ? count(selection.length, "node") : nameOf(main));
  const parts: Child[] = [
    div("gx-title", title),
    box?.tooltip && h("p", { className: "gx-quiet" }, box.tooltip),
    action,
  ];
  const members =
    selection.length > 1 &&
    section(`Stands for ${count(selection.length, "node")}`, ...list(selection, (node) => link(node)));
  // A loop or a fusion is described by its own node. A plain group, or many arguments, have no main one.
  const several =
    !box || (box.group && box.members[0] !== main) || ["input", "output"].includes(box.category);
  const lines = groupBy(
    unique(selection.map((node) => node.source)).flatMap((index) => program.frames[index] ?? []),
    (frame) => program.place(frame),
  );
  const frames = [...lines.values()].map(([frame]) => frame);
  const source = frames.length > 0 && section("Source", ...list(frames, (frame) => frameRow(program, frame)));
  if (members && several) return [...parts, source, members, selection.length > LISTED && census(selection)];

  const described: [string, string][] = [
    ["operation", main.op],
    ["name", main.name],
    [main.types.length > 1 ? "types" : "type", shorten(main.types.join(", "), 600)],
    ["written as", main.api],
    ["scope", main.scope.join("/")],
  ];
  // Of a box that stands for several nodes, these are the values that cross its border.
  const inside = new Set(selection.map((node) => node.index));
  const crossing = selection
    .flatMap((node) =>
      node.inputs.map(([back, result]) => ({ node: program.nodes[node.index - back], result })),
    )
    .filter(({ node }) => !inside.has(node.index));
  const distinct = new Map(crossing.map((operand) => [`${operand.node.index} ${operand.result}`, operand]));
  const operands = members ? [...distinct.values()] : crossing;
  const users = program.nodes.filter(
    (node) => !inside.has(node.index) && node.inputs.some(([back]) => inside.has(node.index - back)),
  );
  const stack = main.stack.map((index) => program.frames[index]).reverse();
  return [
    ...parts,
    section(
      "",
      facts(described.filter(([, value]) => value).map(([name, value]) => [name, span("gx-code", value)])),
    ),
    ...(Object.hasOwn(notes, main.id) ? notes[main.id] : []).map((block) => renderBlock(block, select)),
    source,
    members,
    operands.length > 0 &&
      section("Operands", ...list(operands, ({ node, result }) => link(node, node.types[result]))),
    users.length > 0 && section("Used by", ...list(users, (node) => link(node))),
    main.attrs.length > 0 &&
      section("Parameters", facts(main.attrs.map(([name, value]) => [name, span("gx-code", value)]))),
    stack.length > 1 &&
      section("Call stack, innermost first", ...list(stack, (frame) => frameRow(program, frame))),
  ];
}

/** Searches back from the last of the nodes. An exported page has no `search`, since it cannot run the program. */
export function nanButton(selection: GraphNode[], search?: (id: string) => void): HTMLElement {
  const last = selection.reduce((a, b) => (a.index > b.index ? a : b));
  const title = search
    ? "Run the program, and follow a NaN or inf here back to its birth"
    : "This runs the program, so it needs the notebook";
  const made = button(
    search ? "gx-link" : "gx-quiet",
    title,
    () => search?.(last.id),
    "Find the NaN from here",
  );
  made.disabled = !search;
  return made;
}

function nameOf(node: GraphNode): string {
  return node.kind === "input" || node.kind === "output" ? node.name || node.op : node.op;
}

/** The box, or the edge's label, that stands for exactly these nodes. */
function sharedBox(
  selection: GraphNode[],
): Pick<Box, "label" | "tooltip" | "group" | "category" | "members"> | undefined {
  const whole = ({ members }: { members: GraphNode[] }) =>
    members.length === selection.length && members.every((node, i) => node === selection[i]);
  const box = selection[0].boxes.find(whole);
  const edge = selection[0].edges.find(whole);
  if (box) return { ...box, group: false };
  return edge?.label
    ? { label: edge.label, tooltip: "", group: false, category: "other", members: edge.members }
    : undefined;
}

function census(nodes: GraphNode[]): Child {
  const kinds = [
    ...groupBy(
      nodes.filter((node) => node.kind === "op"),
      (node) => node.op,
    ),
  ];
  kinds.sort(([, a], [, b]) => b.length - a.length);
  const rows = kinds.map(([op, all]): [string, string] => [op, figure(all.length)]);
  return rows.length > 0 && section("Operations by kind", facts(rows));
}

function frameRow(program: Program, frame: FrameRow): HTMLElement {
  const text = program.files[frame.file].lines.find(([line]) => line === frame.line)?.[1].trim();
  const where = `${frame.library && `${frame.library} `}${program.place(frame)}${frame.function && ` in ${frame.function}`}`;
  const line = h("div", { title: where }, where);
  return div(frame.library ? "gx-frame gx-quiet" : "gx-frame", line, text && h("pre", {}, text));
}
