// The programs that an explorer has built lately, so that going back to a stage builds nothing.
import type { GraphPacket, TreePacket } from "../schema";
import type { Packet } from "../source";
import { readPacket } from "./packet";
import { Program } from "./program";

interface Entry {
  graph: Packet | null;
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
  program(graph: Packet | null, tree: Packet): Promise<Program> {
    const known = this.entries.find(
      (entry) => same(entry.tree, tree) && (!entry.graph || (graph && same(entry.graph, graph))),
    );
    const drawable = known?.program ?? readPacket<TreePacket>(tree).then((packet) => new Program(packet));
    const entry = { graph, tree, program: graph && !known?.graph ? attach(drawable, graph) : drawable };
    let bytes = 0;
    this.entries = [entry, ...this.entries.filter((other) => other !== known)].filter((each, place) => {
      bytes += (each.graph?.byteLength ?? 0) + each.tree.byteLength;
      return place === 0 || (place < MOST_PROGRAMS && bytes <= MOST_BYTES);
    });
    return entry.program;
  }
}

async function attach(drawable: Promise<Program>, graph: Packet): Promise<Program> {
  const [program, packet] = await Promise.all([drawable, readPacket<GraphPacket>(graph)]);
  program.attach(packet);
  return program;
}

function same(a: Packet, b: Packet): boolean {
  if (a === b) return true;
  if (a.byteLength !== b.byteLength) return false;
  const [left, right] = [a, b].map((each) => new Uint8Array(each.buffer, each.byteOffset, each.byteLength));
  for (let i = 0; i < left.length; i++) if (left[i] !== right[i]) return false;
  return true;
}
