// The programs that an explorer has built lately, so that going back to a stage builds nothing.
import type { GraphPacket, TreePacket } from "../schema";
import type { Packet } from "../source";
import { readPacket } from "./packet";
import { Program } from "./program";

interface Entry {
  graph: Packet;
  tree: Packet;
  program: Promise<Program>;
}

const MOST_PROGRAMS = 8;
/** Of packets, which take about ten bytes for a node. Their programs take far more. */
const MOST_BYTES = 1_500_000;

export class Shelf {
  /** The latest first. */
  private entries: Entry[] = [];

  /** A kernel sends the same packet anew each time, so packets are told apart by their content. */
  program(graph: Packet, tree: Packet): Promise<Program> {
    const known = this.entries.find((entry) => same(entry.tree, tree) && same(entry.graph, graph));
    const entry = { graph, tree, program: known?.program ?? build(graph, tree) };
    let bytes = 0;
    this.entries = [entry, ...this.entries.filter((other) => other !== known)].filter((each, place) => {
      bytes += each.graph.byteLength + each.tree.byteLength;
      return place === 0 || (place < MOST_PROGRAMS && bytes <= MOST_BYTES);
    });
    return entry.program;
  }
}

async function build(graph: Packet, tree: Packet): Promise<Program> {
  return new Program(...(await Promise.all([readPacket<GraphPacket>(graph), readPacket<TreePacket>(tree)])));
}

function same(a: Packet, b: Packet): boolean {
  if (a === b) return true;
  if (a.byteLength !== b.byteLength) return false;
  const [left, right] = [a, b].map((each) => new Uint8Array(each.buffer, each.byteOffset, each.byteLength));
  for (let i = 0; i < left.length; i++) if (left[i] !== right[i]) return false;
  return true;
}
