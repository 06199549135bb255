// The one interface through which the viewer gets its data. A kernel is one source, an exported file another.
import type { Block, Outline, Status, Wish } from "./schema";

/** Gzipped JSON. A packet that has not changed is the same object. */
export type Packet = ArrayBufferView<ArrayBuffer>;

/** What the user changes without the source's help, and the source may change too. */
export interface Shared {
  /** Node ids. */
  selection: string[];
  /** Group ids. */
  expanded: string[];
}

export interface State extends Shared {
  outline: Outline;
  status: Status;
  /** It may come after the tree. */
  graph: Packet | null;
  tree: Packet | null;
  layer: Packet | null;
  listing: Packet | null;
  /** The overlay's notes by node id, at least those of the selection. */
  notes: Record<string, Block[]>;
}

export type Ahead = (graph: Packet, tree: Packet) => void;

export interface Source {
  state(): State;
  /** Calls back after each change of the state. Returns the function that ends this. */
  watch(listener: () => void): () => void;
  share(change: Partial<Shared>): void;
  /** What was shared is on screen. A host may work for a while on each message, so none is sent before. */
  settled(): void;
  /** Asks for another stage, overlay and so on. The state changes when that is ready. */
  ask(wish: Wish): void;
  /** Gives up what was last asked for. */
  stop(): void;
  /** A hint that the user may soon ask for another stage. The source hands over those that it has ready. */
  prepare(ahead: Ahead): void;
}
