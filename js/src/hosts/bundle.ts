// The script of the hidden widget that carries the viewer. It gets the viewer ready for its first picture.
import { importViewer } from "../data/packet";
import type { Model } from "./kernel";

export default {
  initialize({ model }: { model: Model }) {
    void importViewer(model.get("version"), async () => model.get("script")).then((viewer) =>
      viewer.getReady(),
    );
  },
};
