// Saving the picture, with its selection, as SVG with real text or as PNG.
import { h, svg } from "../ui/dom";
import { MARGIN } from "./camera";
import type { Picture, States } from "./picture";
import { drawing, lettering } from "./svg";

/** Browsers refuse larger canvases. */
const LONGEST_SIDE = 16_000;
const MOST_PIXELS = 64e6;

export async function savePicture(picture: Picture, states: States, format: "svg" | "png"): Promise<void> {
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side) + 2 * MARGIN);
  const paper = svg("rect", { x: -MARGIN, y: -MARGIN, width, height, fill: picture.theme.paper });
  const whole = svg("svg", { width, height, viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}` }, paper);
  for (const part of [...drawing(picture, states), ...lettering(picture, states)]) whole.append(part);
  let file = new Blob([new XMLSerializer().serializeToString(whole)], { type: "image/svg+xml" });
  if (format === "png") {
    const image = h("img", { src: URL.createObjectURL(file) });
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
    const scale = Math.min(
      2,
      LONGEST_SIDE / Math.max(width, height),
      Math.sqrt(MOST_PIXELS / (width * height)),
    );
    const canvas = new OffscreenCanvas(width * scale, height * scale);
    canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
    file = await canvas.convertToBlob();
  }
  const href = URL.createObjectURL(file);
  h("a", { href, download: `${picture.visible.program.tree.name || "graph"}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
