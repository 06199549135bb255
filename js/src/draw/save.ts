// Saving the picture as SVG with real text, or as PNG.
import type { Point, Size } from "../layout/geometry";
import { h, svg } from "../ui/dom";
import { MARGIN } from "./camera";
import { type Label, STACK_OFFSET } from "./look";
import { arrowPath, linePath, togglePath } from "./paths";
import type { Line, Picture, Shape } from "./picture";

/** Browsers refuse larger canvases. */
const LONGEST_SIDE = 16_000;
const MOST_PIXELS = 64e6;

export async function savePicture(picture: Picture, format: "svg" | "png"): Promise<void> {
  const size = {
    width: Math.ceil(picture.width) + 2 * MARGIN,
    height: Math.ceil(picture.height) + 2 * MARGIN,
  };
  const markup = new XMLSerializer().serializeToString(toSvg(picture, size));
  const vector = new Blob([markup], { type: "image/svg+xml" });
  const href = URL.createObjectURL(format === "svg" ? vector : await toPng(vector, size));
  h("a", { href, download: `${picture.visible.program.tree.name || "graph"}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function toPng(vector: Blob, { width, height }: Size): Promise<Blob> {
  const image = h("img", { src: URL.createObjectURL(vector) });
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const scale = Math.min(
    2,
    LONGEST_SIDE / Math.max(width, height),
    Math.sqrt(MOST_PIXELS / (width * height)),
  );
  const canvas = new OffscreenCanvas(width * scale, height * scale);
  canvas.getContext("2d")!.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

function toSvg(picture: Picture, size: Size): SVGElement {
  const shapes = [...picture.shapes.values()];
  const parts = [
    ...shapes.filter((shape) => shape.open).flatMap(outline),
    ...picture.lines.flatMap(stroke),
    ...shapes.filter((shape) => !shape.open).flatMap(outline),
    ...shapes.flatMap(lettering),
    ...picture.lines.flatMap(pill),
    ...picture.lines.flatMap(({ operand }) => (operand ? text(operand, operand) : [])),
  ];
  const group = svg("g", { transform: `translate(${MARGIN} ${MARGIN})`, "text-anchor": "middle" });
  for (const part of parts) group.append(part);
  const paper = svg("rect", { ...size, fill: picture.theme.paper });
  return svg("svg", { ...size, viewBox: `0 0 ${size.width} ${size.height}` }, paper, group);
}

function outline({ rect: { x, y, width, height }, look }: Shape): SVGElement[] {
  const style = {
    fill: look.fill,
    stroke: look.stroke,
    "stroke-width": look.strokeWidth,
    "stroke-dasharray": look.dashed ? "3 2" : "none",
  };
  return (look.stacked ? [STACK_OFFSET, 0] : [0]).map((offset) =>
    svg("rect", {
      x: x - width / 2 + offset,
      y: y - height / 2 + offset,
      width,
      height,
      rx: look.radius,
      ...style,
    }),
  );
}

function lettering({ look, origin, open }: Shape): SVGElement[] {
  const parts = look.labels.map((label) => text(label, { x: origin.x + label.x, y: origin.y + label.y }));
  if (!look.toggle) return parts;
  const d = togglePath(origin.x + look.toggle.x, origin.y + look.toggle.y, open);
  return [...parts, svg("path", { d, fill: "none", stroke: look.toggle.colour, "stroke-width": 1.5 })];
}

function stroke({ points, look }: Line): SVGElement[] {
  const pen = {
    stroke: look.colour,
    "stroke-width": look.width,
    "stroke-dasharray": look.dashes?.join(" ") ?? "none",
  };
  return [
    svg("path", { d: linePath(points), fill: "none", ...pen }),
    svg("path", { d: arrowPath(points), fill: look.colour }),
  ];
}

function pill({ label, look }: Line): SVGElement[] {
  if (!label || !look.label) return [];
  const { x, y, width, height } = label;
  const back = svg("rect", {
    x: x - width / 2,
    y: y - height / 2,
    width,
    height,
    rx: 4,
    fill: look.label.fill,
  });
  return [back, text(look.label, label)];
}

function text({ text, font, colour }: Omit<Label, "x" | "y">, { x, y }: Point): SVGElement {
  const face = { "font-family": font.family, "font-size": font.size, "font-weight": font.weight };
  // XML has no way to write most control characters.
  return svg(
    "text",
    { x, y: y + font.size * 0.33, fill: colour, ...face },
    text.replace(/\p{Cc}/gu, "\ufffd"),
  );
}
