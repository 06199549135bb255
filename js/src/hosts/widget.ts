// The script of each Explorer widget. It is small: the viewer itself is fetched from one hidden widget.
import type { Packet } from "../source";
import { type Bundle, importViewer } from "./bundle";
import type { Model } from "./kernel";

const PATIENCE_MS = 3000;

async function fromHiddenWidget(model: Model): Promise<Packet> {
  const holder = await model.widget_manager.get_model(model.get<string>("_bundle").replace("IPY_MODEL_", ""));
  return holder.get("script");
}

/** For hosts that do not let one widget reach another. */
function fromKernel(model: Model): Promise<Packet> {
  return new Promise((resolve) => {
    model.on("msg:custom", (_, [script]) => resolve(script));
    model.send({ bundle: true });
  });
}

function fetchViewer(model: Model): Promise<Packet> {
  const direct = fromHiddenWidget(model);
  const late = new Promise<never>((_, reject) => setTimeout(reject, PATIENCE_MS));
  return Promise.any([direct, Promise.race([direct, late]).catch(() => fromKernel(model))]);
}

export default {
  async render({ model, el }: { model: Model; el: HTMLElement }) {
    // All the explorers of a page share one viewer.
    const page = globalThis as unknown as Record<string, Promise<Bundle> | undefined>;
    const key = `graphviz_ext ${model.get("_version")}`;
    try {
      return (await (page[key] ??= fetchViewer(model).then(importViewer))).mountWidget(model, el);
    } catch (error) {
      delete page[key];
      const message = `The explorer could not start here; this host may forbid its scripts. ${error}`;
      el.append(Object.assign(document.createElement("p"), { textContent: message }));
    }
  },
};
