// The page's one Graphviz worker, with a queue before it and a cache of its answers.
import { obtain } from "../data/collections";

const CACHED_ANSWERS = 2000;
/** A layout that nobody waits for may finish if it is this quick, since a new worker takes longer. */
const GRACE_MS = 400;

const script = URL.createObjectURL(new Blob([WORKER_SCRIPT], { type: "text/javascript" }));
const cache = new Map<string, string>();
let worker = new Worker(script);
let queue: Promise<unknown> = Promise.resolve();

export async function runGraphviz(dot: string, signal: AbortSignal): Promise<string> {
  if (cache.has(dot)) return cache.get(dot)!;
  const job = queue.then(() => cache.get(dot) ?? compute(dot, signal));
  queue = job.catch(() => undefined);
  return job;
}

async function compute(dot: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const plain = await new Promise<string>((resolve, reject) => {
    signal.onabort = () => setTimeout(reject, GRACE_MS, signal.reason);
    worker.onerror = (event) => reject(new Error(event.message || "the layout worker could not start"));
    worker.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data.plain));
    worker.postMessage(dot);
  }).catch((error) => {
    worker.terminate();
    worker = new Worker(script);
    throw error;
  });
  return obtain(cache, dot, () => plain, CACHED_ANSWERS);
}
