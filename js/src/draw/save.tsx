// Saving the picture, with its selection, as SVG with real text or as PNG.
import { render } from "preact";
import { MARGIN } from "./camera";
import { Drawing, type Drawn } from "./svg";

/** Browsers refuse larger canvases. */
const LONGEST_SIDE = 16_000;
const MOST_PIXELS = 64e6;

export async function savePicture({ picture, states }: Drawn, format: string): Promise<void> {
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side) + 2 * MARGIN);
  const link = document.createElement("a");
  render(
    <svg width={width} height={height} viewBox={`${-MARGIN} ${-MARGIN} ${width} ${height}`}>
      <rect x={-MARGIN} y={-MARGIN} width={width} height={height} fill={picture.theme.paper} />
      <Drawing picture={picture} states={states} whole />
    </svg>,
    link,
  );
  let file = new Blob([new XMLSerializer().serializeToString(link.firstChild!)], { type: "image/svg+xml" });
  if (format === "png") {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
    await image.decode().finally(() => URL.revokeObjectURL(image.src));
    const scale = Math.min(
      2,
      LONGEST_SIDE / Math.max(width, height),
      Math.sqrt(MOST_PIXELS / width / height),
    );
    const canvas = new OffscreenCanvas(width * scale, height * scale);
    canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
    file = await canvas.convertToBlob();
  }
  link.href = URL.createObjectURL(file);
  link.download = `${picture.visible.program.root.label || "graph"}.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
