// Which part of the picture is in sight, and how large.
import type { Core } from "cytoscape";
import { type Point, type Rect, type Size, clamp, covers } from "../layout/geometry";

/** The zoom for a picture that is too large to be shown whole. */
export const LEGIBLE_ZOOM = 0.85;
/** To show a picture whole the camera goes as far as this, where titles are still above nine pixels. */
const SMALLEST_ZOOM = 0.7;
export const MARGIN = 18;
export const ZOOMS = { minZoom: 0.02, maxZoom: 3 };

export class Camera {
  /** Whether the user has zoomed. Until then, the camera picks the zoom for each picture. */
  private manual = false;
  private picture: Size = { width: 1, height: 1 };

  constructor(private readonly cy: Core) {}

  get zoom(): number {
    return this.cy.zoom();
  }

  /** The part of the picture's plane that is in sight. */
  get window(): Rect {
    const { x1, y1, w, h } = this.cy.extent();
    return { x: x1 + w / 2, y: y1 + h / 2, width: w, height: h };
  }

  toScreen({ x, y }: Point): Point {
    const pan = this.cy.pan();
    return { x: x * this.zoom + pan.x, y: y * this.zoom + pan.y };
  }

  /** Shows all of a new picture if that is legible, and otherwise its beginning. */
  start(picture: Size, first: Point): void {
    this.manual = false;
    this.adopt(picture);
    this.centreOn(first);
    this.settle();
  }

  /** Changes to a picture that resembles the last, so that `point` stays where it was on the screen. */
  hold(picture: Size, point: Point, screen: Point): void {
    this.adopt(picture);
    this.cy.pan({ x: screen.x - point.x * this.zoom, y: screen.y - point.y * this.zoom });
    this.settle();
  }

  /** Moves as little as brings a rectangle into sight, or its top and middle if it is too large. */
  reveal(rect: Rect): void {
    const window = this.window;
    const room = (side: keyof Size) => (window[side] - rect[side]) / 2 - MARGIN / this.zoom;
    const x = room("width") < 0 ? rect.x : clamp(window.x, rect.x - room("width"), rect.x + room("width"));
    const y = clamp(window.y, rect.y - Math.abs(room("height")), rect.y + room("height"));
    this.centreOn({ x, y: room("height") < 0 ? rect.y + room("height") : y });
    this.confine();
  }

  /** Brings a rectangle to the middle, unless it is in sight already. */
  seek(rect: Rect): void {
    if (!covers(this.window, rect)) this.centreOn(rect);
    this.reveal(rect);
  }

  fit(): void {
    this.cy.zoom(Math.min(1, this.fittingZoom()));
    this.manual = this.zoom < SMALLEST_ZOOM;
    this.centreOn({ x: this.picture.width / 2, y: this.picture.height / 2 });
  }

  zoomBy(factor: number, around: Point = { x: this.cy.width() / 2, y: this.cy.height() / 2 }): void {
    this.manual = true;
    this.cy.zoom({
      level: clamp(this.zoom * factor, ZOOMS.minZoom, ZOOMS.maxZoom),
      renderedPosition: around,
    });
  }

  centreOn({ x, y }: Point): void {
    this.cy.pan({ x: this.cy.width() / 2 - x * this.zoom, y: this.cy.height() / 2 - y * this.zoom });
  }

  private adopt(picture: Size): void {
    this.picture = picture;
    const fitting = Math.min(1, this.fittingZoom());
    if (!this.manual) this.cy.zoom(fitting < SMALLEST_ZOOM ? LEGIBLE_ZOOM : fitting);
  }

  private fittingZoom(): number {
    const { width, height } = this.picture;
    return Math.min((this.cy.width() - 2 * MARGIN) / width, (this.cy.height() - 2 * MARGIN) / height);
  }

  /** Moves as little as keeps the picture on a canvas whose size has changed. */
  confine(): void {
    this.settle(false);
  }

  /** Centres the picture along a side where it fits, and leaves no empty space along one where it does not. */
  private settle(centre = true): void {
    const along = (pan: number, picture: number, screen: number) => {
      const spare = screen - picture * this.zoom;
      if (spare >= 0 && (centre || spare < 2 * MARGIN)) return Math.round(spare / 2);
      return Math.round(spare >= 0 ? clamp(pan, MARGIN, spare - MARGIN) : clamp(pan, spare - MARGIN, MARGIN));
    };
    const { x, y } = this.cy.pan();
    this.cy.pan({
      x: along(x, this.picture.width, this.cy.width()),
      y: along(y, this.picture.height, this.cy.height()),
    });
  }
}
