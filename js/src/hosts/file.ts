// The source of an exported page. It does from the packets in the file what the kernel does from the run.
import { obtain, unique } from "../data/collections";
import { count } from "../data/format";
import { fromBase64, readPacket, unpack } from "../data/packet";
import {
  type Archive,
  type Block,
  type GraphPacket,
  LARGE_STAGE,
  type LayerPacket,
  type Link,
  type NodeRow,
  type Outline,
  type Packed,
  type TreePacket,
  type Wish,
} from "../schema";
import type { Ahead, Packet, Shared, Source, State } from "../source";

const IDLE = { busy: false, message: "", fraction: null };

export class FileSource implements Source {
  private readonly packets = new Map<string, Packet>();
  private readonly contents = new Map<string, Promise<unknown>>();
  private readonly nodeRows = new Map<string, Promise<NodeRow[]>>();
  private current: State;
  private listener = () => {};
  /** What the user selected, and where. Every stage's selection follows from it. */
  private chosen: { stage: string; ids: string[] };
  private asked: Wish | undefined;
  private prepared = false;

  private constructor(private readonly archive: Archive) {
    const { outline, selection, expanded } = archive;
    this.chosen = { stage: outline.shown.stage, ids: selection };
    this.current = {
      outline,
      selection,
      expanded,
      status: IDLE,
      notes: {},
      graph: null,
      tree: null,
      layer: null,
      listing: null,
    };
  }

  static async open(archive: Archive): Promise<FileSource> {
    const source = new FileSource(archive);
    await source.grant(archive.outline.shown);
    return source;
  }

  state(): State {
    return { ...this.current };
  }

  watch(listener: () => void): () => void {
    this.listener = listener;
    return () => (this.listener = () => {});
  }

  share(change: Partial<Shared>): void {
    Object.assign(this.current, change);
    if (!change.selection) return;
    this.chosen = { stage: this.current.outline.shown.stage, ids: change.selection };
    if (this.current.outline.fate) this.update({ outline: { ...this.current.outline, fate: "" } });
  }

  settled(): void {}

  ask(wish: Wish): void {
    this.update({ status: { busy: true, message: "Reading", fraction: null } });
    this.grant(wish).catch((error) => this.update({ status: { ...IDLE, message: error.message } }));
  }

  stop(): void {
    this.asked = undefined;
    this.update({ status: IDLE });
  }

  prepare(ahead: Ahead): void {
    if (this.prepared) return;
    this.prepared = true;
    for (const { key, nodes } of this.archive.outline.stages) {
      const [graph, tree] = [this.packet("graph", key, ""), this.packet("tree", key, "")];
      if (graph && tree && (nodes ?? 0) <= LARGE_STAGE) ahead(graph, tree);
    }
  }

  private update(change: Partial<State>): void {
    this.current = { ...this.current, ...change };
    this.listener();
  }

  private async grant(wish: Wish): Promise<void> {
    this.asked = wish;
    const { archive, current } = this;
    const before = current.outline.shown;
    const { stage, against, overlay } = wish;
    // A diff that has no picture of its own is shown as marks on the later stage.
    const viewOf = (of: Wish) =>
      this.packet("graph", of.stage, of.against) ? [of.stage, of.against] : [of.stage, ""];
    const treeOf = (of: Wish) => (of.raw && this.packet("raw", ...viewOf(of)) ? "raw" : "tree");
    const view = viewOf(wish);
    const layerKey = [stage, against, against ? "" : overlay];
    if (!this.packet("layer", ...layerKey) && (against || overlay)) {
      throw new Error(
        `This file does not hold ${against ? `the diff from ${against} to` : `${overlay} for`} ${stage}.`,
      );
    }

    const graph = this.packet("graph", ...view);
    let { selection, expanded } = current;
    let fate = "";
    if (current.graph && graph !== current.graph) [selection, fate] = await this.follow(stage);
    if (current.tree) {
      const was = (await this.read<TreePacket>(treeOf(before), ...viewOf(before)))!.expanded;
      const own = (await this.read<TreePacket>(treeOf(wish), ...view))!.expanded;
      const kept = own.filter((id) => !was.includes(id) || expanded.includes(id));
      expanded = unique([...kept, ...expanded.filter((id) => !was.includes(id))]);
    }
    const focus = (await this.read<LayerPacket>("layer", ...layerKey))?.focus ?? [];
    const notes = (await this.read<Record<string, Block[]>>("notes", ...layerKey)) ?? {};
    if (this.asked !== wish) return;
    if (focus.length && (overlay !== before.overlay || (stage !== before.stage && !selection.length))) {
      [selection, fate, this.chosen] = [focus, "", { stage, ids: focus }];
    }

    const has = {
      raw: this.packet("raw", ...view),
      text: this.packet("listing", ...view),
      passes: true,
      diff: true,
    };
    const outline: Outline = {
      ...archive.outline,
      shown: { ...wish, raw: treeOf(wish) === "raw" },
      can: archive.outline.can.filter((what) => has[what]),
      error: archive.outline.stages.find(({ key }) => key === stage)?.error ?? "",
      findings: stage === "trace" ? archive.outline.findings : [],
      fate,
    };
    const [tree, layer] = [this.packet(treeOf(wish), ...view), this.packet("layer", ...layerKey)];
    this.update({
      outline,
      selection,
      expanded,
      notes,
      graph,
      tree,
      layer,
      listing: wish.text ? has.text : null,
      status: IDLE,
    });
  }

  /** Follows the chosen nodes by the link between the two stages, or else through the stage of origin. */
  private async follow(stage: string): Promise<[string[], string]> {
    const { stage: home, ids } = this.chosen;
    if (home === stage || !ids.length) return [ids, ""];
    const wanted = new Set(ids);
    const nodes = await this.nodesOf(home);
    const start = nodes.flatMap(({ id }, row) => (wanted.has(id) ? row : []));
    const way = this.packet("links", home, stage) ? [home, stage] : [home, this.archive.origin, stage];
    let [rows, inferred, fate] = [start, false, ""];
    for (let i = 1; i < way.length; i++) {
      const packed = await this.read<Packed<Link>>("links", way[i - 1], way[i]);
      const all = packed ? unpack(packed) : [];
      const links = rows.flatMap((row) => all[row] ?? []);
      rows = unique(links.flatMap((link) => link.nodes.map((offset) => link.anchor + offset)));
      inferred ||= links.some((link) => link.inferred);
      fate = links[0]?.fate ?? "";
    }
    const there = await this.nodesOf(stage);
    const what = start.length === 1 ? nodes[start[0]].op : count(start.length, "node");
    const result = rows.length
      ? `${count(rows.length, "node")} here${inferred ? " (inferred)" : ""}`
      : "nothing here";
    const sentence = `${what} of ${home}: ${result}${fate && start.length === 1 ? `; ${fate}` : ""}`;
    return [rows.map((row) => there[row].id), start.length ? sentence : ""];
  }

  private nodesOf(stage: string): Promise<NodeRow[]> {
    return obtain(this.nodeRows, stage, async () =>
      unpack((await this.read<GraphPacket>("graph", stage, ""))!.nodes),
    );
  }

  private packet(...parts: string[]): Packet | null {
    const key = parts.join("|");
    const text = this.archive.packets[key];
    return text ? obtain(this.packets, key, () => fromBase64(text)) : null;
  }

  private async read<T>(...parts: string[]): Promise<T | undefined> {
    const packet = this.packet(...parts);
    return packet
      ? (obtain(this.contents, parts.join("|"), () => readPacket(packet)) as Promise<T>)
      : undefined;
  }
}
