// Which part of the picture is in sight, and how large.
import type { Core } from "cytoscape";
import { least, sort } from "d3-array";
import type { Box } from "../data/program";
import { type Point, type Rect, bounds, clamp, covers, grow } from "../layout/geometry";
import type { Picture } from "./picture";

/** After a change: keep a toggled group in its place, bring the selection into sight, start afresh, or zoom anew. */
export type Aim = { anchor?: Box; seek?: boolean; restart?: boolean; refit?: boolean };

export const MARGIN = 18;
/** The zoom for a picture that is too large to be shown whole. */
const LEGIBLE_ZOOM = 0.85;
/** To show a picture whole the camera goes as far as this, where titles are still above nine pixels. */
const SMALLEST_ZOOM = 0.7;
/** A picture that does not fit starts with this many of its first boxes in the middle. */
const FIRST_BOXES = 8;
const TALLEST = 860;

/** The height that a picture asks of the canvas. */
export function heightFor({ height }: Picture): number {
  return Math.ceil(
    Math.min(TALLEST, height * (height + 2 * MARGIN <= TALLEST ? 1 : LEGIBLE_ZOOM) + 2 * MARGIN),
  );
}

export class Camera {
  /** Whether the user has zoomed. Until then, the camera picks the zoom for each picture. */
  private manual = false;
  private picture: Picture | undefined;
  /** When the canvas was last in sight. Cytoscape measures it at times of its own, also while it is hidden. */
  private size = { width: 0, height: 0 };
  private postponed: Aim = {};

  constructor(private readonly cy: Core) {}

  /** The part of the picture's plane that is in sight. */
  get window(): Rect {
    const { x1, y1, w, h } = this.cy.extent();
    return { x: x1 + w / 2, y: y1 + h / 2, width: w, height: h };
  }

  /** Takes up a picture and the canvas's size. A hidden canvas has none, so the aim waits until it is shown. */
  follow(picture: Picture, chosen: Rect[], aim: Aim): void {
    const { anchor, seek, restart, refit } = Object.assign(this.postponed, aim);
    const { cy } = this;
    const old = restart ? undefined : this.picture;
    const { clientWidth: width, clientHeight: height } = cy.container()!;
    if (!width) return;
    if (width !== cy.width() || height !== cy.height()) cy.resize();
    const wider = width - this.size.width;
    const resized = wider !== 0 || height !== this.size.height;
    this.picture = picture;
    this.size = { width, height };
    this.postponed = {};
    if (picture !== old || (resized && refit)) this.adopt(picture, old, anchor, refit ? wider / 2 : 0);
    else if (resized) this.settle(false);

    const all = bounds(chosen);
    const frame = anchor && picture.shapeOf.get(anchor);
    const rect = all.width < this.window.width && all.height < this.window.height ? all : chosen[0];
    if (frame) return this.reveal(frame);
    if (chosen.length && (seek || !old) && !covers(this.window, rect)) this.centreOn(rect);
    if (chosen.length && (seek || !old || resized)) this.reveal(rect);
  }

  fit(): void {
    if (!this.picture) return;
    this.cy.zoom(this.fittingZoom());
    this.manual = this.cy.zoom() < SMALLEST_ZOOM;
    this.settle(true);
  }

  zoomBy(factor: number, around: Point = { x: this.cy.width() / 2, y: this.cy.height() / 2 }): void {
    this.manual = true;
    this.cy.zoom({ level: this.cy.zoom() * factor, renderedPosition: around });
  }

  centreOn(point: Point): void {
    this.put(point, { x: this.cy.width() / 2, y: this.cy.height() / 2 });
  }

  private put({ x, y }: Point, screen: Point): void {
    this.cy.pan({ x: screen.x - x * this.cy.zoom(), y: screen.y - y * this.cy.zoom() });
  }

  /** The toggled group, or else the box nearest the middle, keeps its place. With neither, the beginning is shown. */
  private adopt(picture: Picture, old: Picture | undefined, anchor: Box | undefined, shift: number): void {
    const { window } = this;
    const twins = new Map(picture.shapes.map((shape) => [shape.id, shape]));
    const kept = old?.shapes.filter(
      ({ id, item, open }) => twins.has(id) && (anchor ? item === anchor : !open),
    );
    const steady = least(kept ?? [], ({ x, y }) => Math.hypot(x - window.x, y - window.y));
    const { x, y } = this.cy.pan();
    const zoom = this.cy.zoom();
    this.manual &&= !!steady;
    // A picture that has only lost room does not grow.
    const same = picture.width === old?.width && picture.height === old.height;
    const legible = same ? Math.min(zoom, LEGIBLE_ZOOM) : LEGIBLE_ZOOM;
    if (!this.manual) this.cy.zoom(this.fittingZoom() < SMALLEST_ZOOM ? legible : this.fittingZoom());
    if (steady) {
      const [was, is] = [steady, twins.get(steady.id)!].map((each) => ({
        x: each.x,
        y: each.y - each.height / 2,
      }));
      this.put(is, { x: was.x * zoom + x + shift, y: was.y * zoom + y });
    } else {
      const along = picture.visible.program.tree.direction === "LR" ? "x" : "y";
      const boxes = picture.shapes.filter(({ open }) => !open);
      this.centreOn({ ...bounds(sort(boxes, (box) => box[along]).slice(0, FIRST_BOXES)), [along]: 0 });
    }
    this.settle(true);
  }

  /** Moves as little as brings a rectangle into sight, or its top and middle if it is too large. */
  private reveal(rect: Rect): void {
    const { x, y, width, height } = grow(this.window, -MARGIN / this.cy.zoom());
    const across = Math.max(0, (width - rect.width) / 2);
    const down = (height - rect.height) / 2;
    const top = rect.y + down;
    this.centreOn({
      x: clamp(x, rect.x - across, rect.x + across),
      y: clamp(y, Math.min(top, rect.y - down), top),
    });
    this.settle(false);
  }

  private fittingZoom(): number {
    const { width, height } = this.picture!;
    return Math.min(1, (this.cy.width() - 2 * MARGIN) / width, (this.cy.height() - 2 * MARGIN) / height);
  }

  /** Along a side where the picture fits, it stays whole or is centred. Along another, no space is left empty. */
  private settle(centre: boolean): void {
    const along = (axis: "x" | "y", side: "width" | "height") => {
      const spare = this.cy[side]() - this.picture![side] * this.cy.zoom();
      const slack = spare >= 0 && (centre || spare < 2 * MARGIN) ? 0 : Math.abs(spare / 2 - MARGIN);
      return Math.round(clamp(this.cy.pan()[axis], spare / 2 - slack, spare / 2 + slack));
    };
    this.cy.pan({ x: along("x", "width"), y: along("y", "height") });
  }
}
