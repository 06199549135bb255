// Asks the kernel for news while it works, where the host drops what its threads send. See render/polled.py.
const INTERVAL_MS = 120;

export class Poller {
  private hearsThreads = false;
  private timer: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly poll: () => void) {}

  /** Each poll waits for the answer to the last, so a busy kernel gets only one. */
  hear(type: string): void {
    this.hearsThreads ||= type === "from a thread";
    if (type !== "working" && !this.hearsThreads) return;
    this.stop();
    if (!this.hearsThreads) this.timer = setTimeout(this.poll, INTERVAL_MS);
  }

  stop(): void {
    clearTimeout(this.timer);
  }
}
