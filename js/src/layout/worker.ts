// The worker: DOT in, Graphviz's "plain" output out.
import { instance } from "@viz-js/viz";
import { practice } from "./dot";

const PRACTICE_ROUNDS = 20;

const graphviz = instance();
let asked = false;

// The browser compiles Graphviz as it runs, so the first layouts are the slowest. They are done while nobody waits.
void (async () => {
  const viz = await graphviz;
  for (let round = 0; round < PRACTICE_ROUNDS && !asked; round++) {
    for (const dot of practice(4 + round)) viz.renderString(dot, { format: "plain" });
    await new Promise((next) => setTimeout(next));
  }
})();

self.onmessage = async ({ data }: MessageEvent<string>) => {
  asked = true;
  try {
    self.postMessage({ plain: (await graphviz).renderString(data, { format: "plain" }) });
  } catch (error) {
    self.postMessage({ error: String(error) });
  }
};
