// The two questions that a sheet asks Graphviz: the rank of each cell, and then its x.
import { group, sort } from "d3-array";
import { unique } from "../data/collections";
import type { Cell, End, Step } from "./sheet";

/** From DOT to Graphviz's "plain" output. */
export type Solver = (dot: string) => Promise<string>;

const POINTS_PER_INCH = 72;
/** Beyond this many steps, Graphviz is told to try less hard. */
const CROWDED = 1500;
const WIDEST_TABLE_CELL = 60_000;

/** For each cell, a number that grows with its rank. */
export async function findDepths(cells: Cell[], steps: Step[], solver: Solver): Promise<Map<Cell, number>> {
  const names = (role?: Cell["role"]) =>
    cells.flatMap((cell) => (!role || cell.role === role ? cell.name : []));
  const lines = [
    ...names(),
    `{ rank=source ${names("entry").join(" ")} } { rank=sink ${names("exit").join(" ")} }`,
  ];
  const edges = steps.map(
    ({ from, to, weight }) => `${from.cell.name} -> ${to.cell.name} [weight=${weight}]`,
  );
  const places = await ask(solver, "nslimit=0 mclimit=0.01", [...lines, ...edges]);
  return new Map(cells.map((cell) => [cell, -places.get(cell.name)![1]]));
}

/** Sets the x of each cell, in the rank that it has. */
export async function findColumns(cells: Cell[], steps: Step[], solver: Solver): Promise<void> {
  const port = (end: End) => (hasPorts(end.cell) ? `${end.cell.name}:x${portX(end)}` : end.cell.name);
  // A chain of spare nodes holds parts that are not connected to the ranks they were given.
  const ranks = [...group(cells, (cell) => cell.rank)].map(([k, members]) => {
    return `{ rank=same ${members.map((cell) => cell.name).join(" ")} r${k} [width=0] } r${k} -> r${k + 1}`;
  });
  const edges = steps.map(({ from, to, weight }) => `${port(from)} -> ${port(to)} [weight=${weight}]`);
  const effort = steps.length > CROWDED ? "nslimit=1 mclimit=0.2" : "nslimit=20";
  const places = await ask(solver, effort, [...cells.map(sized), ...ranks, ...edges]);
  for (const cell of cells) cell.x = places.get(cell.name)![0] + (cell.room.left - cell.room.right) / 2;
}

/** The centre of each node, with y growing upwards. */
async function ask(solver: Solver, effort: string, lines: string[]): Promise<Map<string, number[]>> {
  const defaults = `graph [nodesep=0.17 splines=none ${effort}] node [shape=box fixedsize=true label=""]`;
  const rows = (await solver(`digraph { ${defaults}\n${lines.join("\n")} }`)).matchAll(
    /^node (\w+) (\S+) (\S+)/gm,
  );
  return new Map([...rows].map(([, name, ...at]) => [name, at.map((inches) => +inches * POINTS_PER_INCH)]));
}

function hasPorts({ room, inside }: Cell): boolean {
  return room.left !== room.right || !!inside?.gates.size;
}

/** Where a line meets a cell, counted from the left of its room, on a grid that keeps ports apart. */
function portX({ cell, gate }: End): number {
  return 2 * Math.floor((cell.room.left + (gate ? gate.x : cell.width / 2)) / 2);
}

/** A cell whose lines do not all aim at its middle is a one-row table, with a narrow named column at each port. */
function sized(cell: Cell): string {
  const width = cell.room.left + cell.width + cell.room.right;
  const start = `${cell.name} [width=${(width / POINTS_PER_INCH).toFixed(3)}`;
  if (!hasPorts(cell)) return `${start}]`;
  const column = (wide: number, port = "") =>
    `<td ${port} width="${wide}" height="36" fixedsize="true"></td>`;
  const gap = (wide: number): string =>
    wide < 1 ? "" : column(Math.min(wide, WIDEST_TABLE_CELL)) + gap(wide - WIDEST_TABLE_CELL);
  const xs = sort(
    unique([undefined, ...(cell.inside?.gates.values() ?? [])].map((gate) => portX({ cell, gate }))),
  );
  const columns = xs.map((x, i) => gap(x - (xs[i - 1] ?? -1) - 2) + column(2, `port="x${x}"`));
  const row = columns.join("") + gap(Math.floor(width) - xs.at(-1)! - 1);
  return `${start} margin=0 label=<<table border="0" cellspacing="0" cellpadding="0"><tr>${row}</tr></table>>]`;
}
