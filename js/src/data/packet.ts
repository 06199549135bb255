// Opening what session/packets.py packs.
import type { Packed } from "../schema";
import type { Packet } from "../source";
import { memo } from "./collections";

export function gunzip(bytes: Packet): Response {
  return new Response(new Response(bytes).body!.pipeThrough(new DecompressionStream("gzip")));
}

export const readPacket = memo((packet: Packet) => gunzip(packet).json()) as <T>(of: Packet) => Promise<T>;

export function fromBase64(text: string): Packet {
  const binary = atob(text);
  return new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
}

export function unpack<R>({ count, columns }: Packed<R>): (R & { index: number })[] {
  const rows = Array.from({ length: count }, (_, index): Record<string, unknown> => ({ index }));
  for (const [name, { steps, values, counters, anchors }] of Object.entries(columns)) {
    const numbers = new Int32Array(counters ? values!.length : 0).fill(-1);
    for (let i = 0, at = 0, anchor = 0; i < count; i++) {
      const value = values ? values[(at += steps[i])] : (at += steps[i]);
      rows[i][name] = counters && (numbers[at] += counters[i]) >= 0 ? `${value}${numbers[at]}` : value;
      let row = (anchor += anchors?.[i] ?? 0);
      if (anchors) rows[i][name] = (value as number[]).map((step) => (row += step));
    }
  }
  return rows as (R & { index: number })[];
}
