// Opening what render/packets.py packs.
import type { Column, Packed } from "../schema";
import type { Packet } from "../source";

/** A blob would be simpler, but its bytes go to the browser's main process and back. */
export function gunzip(bytes: Packet): Response {
  const start = (stream: ReadableStreamDefaultController<Packet>) => {
    stream.enqueue(bytes);
    stream.close();
  };
  return new Response(new ReadableStream({ start }).pipeThrough(new DecompressionStream("gzip")));
}

export function readPacket<T>(packet: Packet): Promise<T> {
  return gunzip(packet).json();
}

export function fromBase64(text: string): Packet {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** Each field of the rows as an array, or just the given fields. A table without rows has no columns. */
export function columnsOf<R, Wanted extends keyof R = keyof R>(
  { columns }: Packed<R>,
  fields?: Wanted[],
): { [Field in Wanted]: R[Field][] } {
  const wanted = Object.entries(columns).filter(([name]) => fields?.includes(name as Wanted) ?? true);
  return Object.fromEntries(wanted.map(([name, column]) => [name, cellsOf(column)])) as never;
}

function cellsOf({ steps, values, counters }: Column): unknown[] {
  const numbers = new Int32Array(counters ? values!.length : 0).fill(-1);
  const cells = new Array<unknown>(steps.length);
  for (let i = 0, at = 0; i < steps.length; i++) {
    at += steps[i];
    const number = counters ? (numbers[at] += counters[i]) : -1;
    cells[i] = !values ? at : number < 0 ? values[at] : `${values[at]}${number}`;
  }
  return cells;
}

/** The rows as objects. This is slow for a large table, whose rows are better made from `columnsOf`. */
export function unpack<R>(packed: Packed<R>): R[] {
  const rows = Array.from({ length: packed.count }, () => ({}) as Record<string, unknown>);
  for (const [name, cells] of Object.entries<unknown[]>(columnsOf(packed))) {
    cells.forEach((cell, i) => (rows[i][name] = cell));
  }
  return rows as R[];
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
