// The breadcrumbs and the buttons over the graph.
import { type Box, ancestors } from "../data/program";
import { savePicture } from "../draw/save";
import type { Screen } from "../schema";
import type { Viewer } from "../viewer";
import { button, div, fill, h, iconButton, pressed, span, toggle } from "./dom";

export class Toolbar {
  readonly element: HTMLElement;
  /** It stands in a corner of the canvas. */
  readonly zoom: HTMLElement;
  readonly menu = h("div", { className: "gx-menu", hidden: true });
  private readonly crumbs = h("nav", { className: "gx-crumbs", ariaLabel: "Open groups" });
  private innermost: Box | undefined;
  private readonly raw = toggle("Raw", "Every operation as it is, without cosmetic rules (r)", false, () =>
    this.viewer.toggle("raw"),
  );
  private readonly text = toggle("Text", "The source and the stage's text (t)", false, () =>
    this.viewer.toggle("text"),
  );

  constructor(private readonly viewer: Viewer) {
    const { camera, canvas } = viewer.scene;
    for (const format of ["svg", "png"] as const) {
      const save = () => {
        this.menu.hidden = true;
        if (canvas.picture)
          savePicture(canvas.picture, canvas.states, format).catch((error) => viewer.working(false, error));
      };
      this.menu.append(button("gx-toggle", `Save as ${format.toUpperCase()}`, save, format.toUpperCase()));
    }
    this.element = div(
      "gx-bar gx-tools",
      this.crumbs,
      div("gx-search", viewer.search.input),
      this.raw,
      this.text,
      iconButton("full", "Full screen (f)", () => viewer.toggleFullScreen()),
      iconButton("save", "Save the picture", () => (this.menu.hidden = !this.menu.hidden)),
      this.menu,
      iconButton("help", "Legend and keys (?)", () => viewer.toggleLegend()),
    );
    this.zoom = div(
      "gx-zoom",
      iconButton("plus", "Zoom in (+, or Ctrl and the wheel)", () => camera.zoomBy(1.25)),
      iconButton("minus", "Zoom out (−)", () => camera.zoomBy(0.8)),
      iconButton("fit", "Fit (0)", () => camera.fit()),
    );
  }

  show({ state, outline }: Screen): void {
    pressed(this.raw, state.raw).hidden = !outline.can.includes("raw");
    pressed(this.text, state.text).hidden = !outline.can.includes("text");
    const { scene } = this.viewer;
    if (!scene.program) return;
    const here = scene.current ? [...ancestors(scene.current), scene.current] : [];
    const closed = here.findIndex((box) => !scene.expanded.has(box.id));
    const path = [scene.program.root, ...(closed < 0 ? here : here.slice(0, closed))];
    if (path.at(-1) === this.innermost) return;
    this.innermost = path.at(-1);
    const crumbs = path.flatMap((box) => {
      const title = box.parent ? `Close the groups inside ${box.label}` : "Back to the first view";
      return [box.parent && span("gx-quiet", "›"), button("", title, () => scene.collapseTo(box), box.label)];
    });
    fill(this.crumbs, ...crumbs);
  }
}
