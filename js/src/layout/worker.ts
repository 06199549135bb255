// The worker: DOT in, Graphviz's "plain" output out.
import { instance } from "@viz-js/viz";

const graphviz = instance();

self.onmessage = async ({ data }: MessageEvent<string>) => {
  try {
    self.postMessage({ plain: (await graphviz).renderString(data, { format: "plain" }) });
  } catch (error) {
    self.postMessage({ error: String(error) });
  }
};
