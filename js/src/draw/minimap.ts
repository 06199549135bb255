// A small map of the whole picture, shown while some of it is out of sight.
import { type Point, type Rect, covers, grow } from "../layout/geometry";
import { h } from "../ui/dom";
import type { Emphasis } from "./ink";
import type { Picture } from "./picture";

const LARGEST = { width: 130, height: 150 };
const LEAST_SIDE = 36;

export class Minimap {
  readonly element = h("canvas", { className: "gx-minimap", hidden: true, title: "Drag to move the view" });
  private scale = 1;
  private centre: Point = { x: 0, y: 0 };

  constructor(moveTo: (point: Point) => void) {
    const drag = (event: PointerEvent) => {
      if (!event.buttons) return;
      this.element.setPointerCapture(event.pointerId);
      const { clientWidth, clientHeight } = this.element;
      moveTo({
        x: this.centre.x + (event.offsetX - clientWidth / 2) / this.scale,
        y: this.centre.y + (event.offsetY - clientHeight / 2) / this.scale,
      });
    };
    this.element.onpointerdown = this.element.onpointermove = drag;
  }

  draw(picture: Picture, window: Rect, emphasis: Emphasis): void {
    this.centre = { x: picture.width / 2, y: picture.height / 2 };
    const whole = { ...this.centre, width: picture.width, height: picture.height };
    this.element.hidden = covers(grow(window, 2), whole);
    if (this.element.hidden) return;
    this.scale = Math.min(LARGEST.width / picture.width, LARGEST.height / picture.height);
    const [width, height] = [picture.width, picture.height].map((side) =>
      Math.max(LEAST_SIDE, side * this.scale + 8),
    );
    Object.assign(this.element, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(this.element.style, { width: `${width}px`, height: `${height}px` });
    const pen = this.element.getContext("2d")!;
    pen.scale(devicePixelRatio, devicePixelRatio);
    const corners = (rect: Rect): [number, number, number, number] => [
      width / 2 + (rect.x - rect.width / 2 - this.centre.x) * this.scale,
      height / 2 + (rect.y - rect.height / 2 - this.centre.y) * this.scale,
      Math.max(1, rect.width * this.scale),
      Math.max(1, rect.height * this.scale),
    ];
    for (const shape of picture.shapes.values()) {
      pen.globalAlpha = shape.open ? 0.18 : 0.9;
      pen.fillStyle = emphasis.chosen.has(shape) ? picture.theme.ink : shape.look.stroke;
      pen.fillRect(...corners(shape.rect));
    }
    Object.assign(pen, {
      globalAlpha: 0.1,
      fillStyle: picture.theme.accent,
      strokeStyle: picture.theme.accent,
    });
    pen.fillRect(...corners(window));
    pen.globalAlpha = 1;
    pen.strokeRect(...corners(window));
  }
}
