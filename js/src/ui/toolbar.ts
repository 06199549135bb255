// The breadcrumbs and the buttons over the graph.
import { shorten } from "../data/format";
import { type Box, ancestors } from "../data/program";
import { savePicture } from "../draw/save";
import type { Outline } from "../schema";
import type { Viewer } from "../viewer";
import { button, div, fill, h, iconButton, pressed, span } from "./dom";

export class Toolbar {
  readonly element: HTMLElement;
  private readonly crumbs = h("nav", { className: "gx-crumbs", ariaLabel: "Open groups" });
  private innermost: Box | undefined;
  private readonly raw: HTMLButtonElement;
  private readonly text: HTMLButtonElement;

  constructor(private readonly viewer: Viewer) {
    const { scene } = viewer;
    this.raw = button(
      "gx-toggle",
      "Every operation as it is, without cosmetic rules (r)",
      () => viewer.toggle("raw"),
      "Raw",
    );
    this.text = button(
      "gx-toggle",
      "The source and the stage's text (t)",
      () => viewer.toggle("text"),
      "Text",
    );
    const formats = (["svg", "png"] as const).map((format) => {
      const save = () => {
        menu.hidden = true;
        if (scene.picture) savePicture(scene.picture, format).catch((error) => viewer.working(false, error));
      };
      return button("gx-toggle", `Save as ${format.toUpperCase()}`, save, format.toUpperCase());
    });
    const menu = Object.assign(div("gx-menu", ...formats), { hidden: true });
    this.element = div(
      "gx-bar gx-tools",
      this.crumbs,
      viewer.search.element,
      this.raw,
      this.text,
      iconButton("minus", "Zoom out (−)", () => scene.camera.zoomBy(0.8)),
      iconButton("plus", "Zoom in (+, or Ctrl and the wheel)", () => scene.camera.zoomBy(1.25)),
      iconButton("fit", "Fit (0)", () => scene.camera.fit()),
      iconButton("full", "Full screen (f)", () => viewer.toggleFullScreen()),
      div(
        "gx-anchor",
        iconButton("save", "Save the picture", () => (menu.hidden = !menu.hidden)),
        menu,
      ),
      iconButton("help", "Legend and keys (?)", () => viewer.toggleLegend()),
    );
  }

  show({ shown, can }: Outline): void {
    pressed(this.raw, shown.raw).hidden = !can.includes("raw");
    pressed(this.text, shown.text).hidden = !can.includes("text");
    const { scene } = this.viewer;
    if (!scene.program) return;
    const here = scene.current ? [...ancestors(scene.current), scene.current] : [];
    const closed = here.findIndex((box) => !scene.expanded.has(box.id));
    const path = [scene.program.root, ...(closed < 0 ? here : here.slice(0, closed))];
    if (path.at(-1) === this.innermost) return;
    this.innermost = path.at(-1);
    const crumbs = path.flatMap((box) => {
      const title = box.parent ? `Close the groups inside ${box.label}` : "Back to the first view";
      return [
        box.parent && span("gx-quiet", "›"),
        button("", title, () => scene.collapseTo(box), shorten(box.label, 28)),
      ];
    });
    fill(this.crumbs, ...crumbs).scrollLeft = this.crumbs.scrollWidth;
  }
}
