// The source whose state is the traits of an Explorer widget in a kernel.
import type { Status, Wish } from "../schema";
import type { Ahead, Packet, Shared, Source, State } from "../source";
import { Poller } from "./poll";

export type Receiver = (message: { type: string }, buffers: Packet[]) => void;

/** What is used of anywidget's model. */
export interface Model {
  get<T>(name: string): T;
  set(name: string, value: unknown): void;
  save_changes(): void;
  send(content: unknown): void;
  on(event: string, callback: Receiver): void;
  off(event: string, callback: Receiver): void;
  widget_manager: { get_model(id: string): Promise<Pick<Model, "get">> };
}

const PATIENCE_MS = 2500;
const UNANSWERED = "Waiting for the kernel, which is busy or no longer has this explorer";

export class KernelSource implements Source {
  private listener = () => {};
  private unsent = false;
  private ahead: Ahead | undefined;
  /** Stands in for the kernel's status from when something is asked until the kernel takes it up. */
  private waiting: Status | undefined;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly model: Model) {}

  state(): State {
    const packet = (name: string) =>
      this.model.get<Packet | null>(name)?.byteLength ? this.model.get<Packet>(name) : null;
    return {
      selection: this.model.get("selection"),
      expanded: this.model.get("expanded"),
      outline: this.model.get("_outline"),
      notes: this.model.get("_notes"),
      status: this.waiting ?? this.model.get("_status"),
      graph: packet("_graph"),
      tree: packet("_tree"),
      layer: packet("_layer"),
      listing: packet("_listing"),
    };
  }

  watch(listener: () => void): () => void {
    this.listener = listener;
    const answered = () => this.wait(undefined);
    this.model.on("change:_status", answered);
    const poller = new Poller(() => this.reach(() => this.model.send({ type: "poll" })));
    const received: Receiver = ({ type }, buffers) =>
      type === "ahead" ? this.ahead?.(buffers[0], buffers[1]) : poller.hear(type);
    this.model.on("change", listener);
    this.model.on("msg:custom", received);
    return () => {
      clearTimeout(this.timer);
      poller.stop();
      this.model.off("change:_status", answered);
      this.model.off("change", listener);
      this.model.off("msg:custom", received);
    };
  }

  share(change: Partial<Shared>): void {
    for (const [name, value] of Object.entries(change)) this.model.set(name, value);
    this.unsent = true;
  }

  settled(): void {
    if (this.unsent) this.reach(() => this.model.save_changes());
    this.unsent = false;
  }

  ask(wish: Wish): void {
    this.settled();
    this.wait("Working");
    this.timer = setTimeout(() => this.wait(UNANSWERED), PATIENCE_MS);
    // A message may overtake changes of traits that are held back while the kernel is busy.
    const { selection, expanded } = this.state();
    this.reach(() => this.model.send({ type: "ask", wish, selection, expanded }));
  }

  stop(): void {
    this.wait(undefined);
    this.reach(() => this.model.send({ type: "stop" }));
  }

  prepare(ahead: Ahead): void {
    // The kernel sends each stage once, but a page that has been reloaded has none of them.
    const afresh = !this.ahead;
    this.ahead = ahead;
    this.reach(() => this.model.send({ type: "prepare", afresh }));
  }

  private wait(message: string | undefined): void {
    clearTimeout(this.timer);
    this.waiting = message ? { busy: true, message, fraction: null } : undefined;
    this.listener();
  }

  /** After a restart or in a converted page there is no kernel, and hosts throw. All else goes on working. */
  private reach(send: () => void): void {
    try {
      send();
    } catch {
      if (this.waiting) this.wait(UNANSWERED);
    }
  }
}
