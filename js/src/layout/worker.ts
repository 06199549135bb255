// The worker: DOT in, Graphviz's "plain" output out.
import { instance } from "@viz-js/viz";

const graphviz = instance();
// The first layout is by far the slowest, so it is got over with while nobody waits.
void graphviz.then((viz) =>
  viz.renderString("digraph { a [label=<<table><tr><td></td></tr></table>>] a -> b }", { format: "plain" }),
);

self.onmessage = async ({ data }: MessageEvent<string>) => {
  try {
    self.postMessage({ plain: (await graphviz).renderString(data, { format: "plain" }) });
  } catch (error) {
    self.postMessage({ error: String(error) });
  }
};
