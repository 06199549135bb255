// The script of each Explorer widget. It is small: the viewer itself is fetched from one hidden widget.
import { importViewer } from "../data/packet";
import type { Packet } from "../source";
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
    try {
      const viewer = await importViewer(model.get("_version"), () => fetchViewer(model));
      return viewer.mountWidget(model, el);
    } catch (error) {
      const message = `The explorer could not start here; this host may forbid its scripts. ${error}`;
      el.append(Object.assign(document.createElement("p"), { textContent: message }));
    }
  },
};
