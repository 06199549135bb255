// Opening what session/packets.py packs.
import type { Packed } from "../schema";
import type { Packet } from "../source";

function gunzip(bytes: Packet): Response {
  return new Response(new Response(bytes).body!.pipeThrough(new DecompressionStream("gzip")));
}

export function readPacket<T>(packet: Packet): Promise<T> {
  return gunzip(packet).json();
}

export function fromBase64(text: string): Packet {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

export function unpack<R>({ count, columns }: Packed<R>): R[] {
  const rows = Array.from({ length: count }, () => ({}) as Record<string, unknown>);
  for (const [name, { steps, values, counters }] of Object.entries(columns)) {
    const numbers = new Int32Array(counters ? values!.length : 0).fill(-1);
    for (let i = 0, at = 0; i < count; i++) {
      at += steps[i];
      const number = counters ? (numbers[at] += counters[i]) : -1;
      rows[i][name] = !values ? at : number < 0 ? values[at] : `${values[at]}${number}`;
    }
  }
  return rows as R[];
}

/** The items that are reached from one of them in the given steps. */
export function stepThrough<T>(items: T[], anchor: number, steps: number[]): T[] {
  return steps.map((step) => items[(anchor += step)]);
}

/** Imports the gzipped viewer, once in a page however many explorers ask. */
export function importViewer(
  version: string,
  fetch: () => Promise<Packet>,
): Promise<typeof import("../index")> {
  const page = globalThis as unknown as Record<string, Promise<typeof import("../index")> | undefined>;
  const key = `graphviz_ext ${version}`;
  const load = async () => {
    const script = await gunzip(await fetch()).arrayBuffer();
    const url = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    return import(url).finally(() => URL.revokeObjectURL(url));
  };
  return (page[key] ??= load().catch((error) => {
    delete page[key];
    throw error;
  }));
}
