// A small map of the whole picture, shown while some of it is out of sight.
import { type Point, type Rect, covers, grow } from "../layout/geometry";
import { fill, svg } from "../ui/dom";
import type { Picture, States } from "./picture";
import { box } from "./svg";

const LARGEST = { width: 130, height: 150 };
const LEAST_SIDE = 36;

export class Minimap {
  private readonly boxes = svg("g", {});
  private readonly window = svg("g", {});
  readonly element = svg(
    "svg",
    { class: "gx-minimap", hidden: "" },
    this.boxes,
    this.window,
  ) as SVGSVGElement;

  constructor(moveTo: (point: Point) => void) {
    this.element.onpointerdown = this.element.onpointermove = ({ buttons, pointerId, clientX, clientY }) => {
      if (!buttons) return;
      this.element.setPointerCapture(pointerId);
      moveTo(new DOMPoint(clientX, clientY).matrixTransform(this.element.getScreenCTM()!.inverse()));
    };
  }

  show({ width, height, shapes, theme }: Picture, states: States): void {
    const scale = Math.min(LARGEST.width / width, LARGEST.height / height);
    const [wide, high] = [width, height].map((side) => `${Math.max(LEAST_SIDE, side * scale + 8)}px`);
    Object.assign(this.element.style, { width: wide, height: high });
    this.element.setAttribute("viewBox", `0 0 ${width} ${height}`);
    fill(this.boxes);
    for (const shape of shapes.values()) {
      const colour = states.get(shape)?.includes("chosen") ? theme.ink : shape.look.stroke;
      this.boxes.append(box(shape.rect, { fill: colour, opacity: shape.open ? 0.18 : 0.9 }));
    }
  }

  move({ width, height }: Picture, window: Rect): void {
    this.element.toggleAttribute(
      "hidden",
      covers(grow(window, 2), { x: width / 2, y: height / 2, width, height }),
    );
    fill(this.window, box(window, { class: "gx-window" }));
  }
}
