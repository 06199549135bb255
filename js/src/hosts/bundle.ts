import { gunzip } from "../data/packet";
import type { Packet } from "../source";

export type Bundle = typeof import("../index");

/** Imports the gzipped viewer. */
export async function importViewer(packet: Packet): Promise<Bundle> {
  const url = URL.createObjectURL(
    new Blob([await gunzip(packet).arrayBuffer()], { type: "text/javascript" }),
  );
  return import(url).finally(() => URL.revokeObjectURL(url));
}
