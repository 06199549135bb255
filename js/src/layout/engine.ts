// The page's one Graphviz worker, with a queue before it and a cache of its answers.
const CACHED_CHARACTERS = 4_000_000;
/** A layout that nobody waits for may finish if it is this quick, since a new worker takes longer. */
const GRACE_MS = 400;

const cache = new Map<string, string>();
let cachedCharacters = 0;
let queue: Promise<unknown> = Promise.resolve();
let worker: Worker | undefined;
let script: string | undefined;

export function startEngine(): Worker {
  script ??= URL.createObjectURL(new Blob([WORKER_SCRIPT], { type: "text/javascript" }));
  return (worker ??= new Worker(script));
}

export async function runGraphviz(dot: string, signal: AbortSignal): Promise<string> {
  if (cache.has(dot)) return cache.get(dot)!;
  const job = queue.then(() => cache.get(dot) ?? compute(dot, signal));
  queue = job.catch(() => undefined);
  return job;
}

function compute(dot: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const running = startEngine();
  let timer: ReturnType<typeof setTimeout>;
  let abandon: () => void;
  return new Promise<string>((resolve, reject) => {
    const fail = (reason: unknown) => {
      running.terminate();
      worker = undefined;
      reject(reason);
    };
    abandon = () => (timer = setTimeout(() => fail(signal.reason), GRACE_MS));
    signal.addEventListener("abort", abandon);
    running.onerror = (event) => fail(new Error(event.message || "the layout worker could not start"));
    running.onmessage = ({ data }) =>
      data.error ? fail(new Error(data.error)) : resolve(remember(dot, data.plain));
    running.postMessage(dot);
  }).finally(() => {
    clearTimeout(timer);
    signal.removeEventListener("abort", abandon);
    running.onmessage = running.onerror = null;
  });
}

function remember(dot: string, plain: string): string {
  cache.set(dot, plain);
  cachedCharacters += dot.length + plain.length;
  for (const [oldDot, oldPlain] of cache) {
    if (cachedCharacters <= CACHED_CHARACTERS) break;
    cache.delete(oldDot);
    cachedCharacters -= oldDot.length + oldPlain.length;
  }
  return plain;
}
