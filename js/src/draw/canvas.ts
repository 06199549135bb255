// The drawing surface: cytoscape, the ink over it and the minimap. It reports what the pointer does.
import cytoscape, { type Core, type EventObject } from "cytoscape";
import type { Focus } from "../data/focus";
import { type Rect, type Size, bounds } from "../layout/geometry";
import { isStub } from "../layout/wires";
import type { Mark } from "../schema";
import { h } from "../ui/dom";
import { Camera, ZOOMS } from "./camera";
import { Elements, elementId } from "./elements";
import { Frames } from "./frames";
import { type Emphasis, drawInk } from "./ink";
import { HEADING } from "./look";
import { Minimap } from "./minimap";
import type { Line, Picture, Shape } from "./picture";
import type { Theme } from "./theme";

export type Target = Shape | Line | undefined;

export interface Pointer {
  /** `aside` is a right click or one with a modifier key. */
  tap(target: Target, aside: boolean): void;
  /** Text for the tooltip. */
  describe(target: Shape | Line): string;
  /** Whether there is no page around the canvas for the wheel to scroll. */
  ownsWheel(): boolean;
}

const DOUBLE_CLICK_MS = 350;

export class Canvas {
  readonly element: HTMLElement;
  readonly camera: Camera;
  picture: Picture | undefined;
  size: Size | undefined;
  private readonly cy: Core;
  private readonly elements: Elements;
  private readonly frames: Frames;
  private readonly surface = h("div", { className: "gx-surface" });
  private readonly minimap = new Minimap((point) => this.camera.centreOn(point));
  private targets = new Map<string, Shape | Line>();
  private emphasis: Emphasis = { chosen: new Set(), faded: new Set(), hidden: new Set() };
  private lastTap = { time: -Infinity, x: 0, y: 0 };

  constructor(private readonly pointer: Pointer) {
    this.element = h("div", { className: "gx-canvas" }, this.surface, this.minimap.element);
    this.cy = cytoscape({
      container: this.surface,
      ...ZOOMS,
      layout: { name: "preset", fit: false },
      autoungrabify: true,
      autounselectify: true,
      boxSelectionEnabled: false,
    });
    this.elements = new Elements(this.cy);
    this.camera = new Camera(this.cy);
    this.frames = new Frames(
      this.cy,
      () => this.camera.window,
      (pen) => this.paint(pen),
    );
    this.cy.on("tap cxttap", (event) => this.tapped(event));
    this.cy.on("mousemove mouseout", (event) => this.hovered(event));
    this.element.addEventListener("wheel", (event) => this.wheeled(event), { capture: true, passive: false });
    for (const type of ["pointermove", "pointerdown"]) {
      this.element.addEventListener(type, () => this.frames.forgetPlace(), { capture: true });
    }
    this.element.addEventListener("contextmenu", (event) => event.stopPropagation());
  }

  /** Does what it can of the first drawing while there is nothing to draw yet. */
  getReady(theme: Theme): void {
    this.elements.dress(theme, []);
  }

  show(picture: Picture): void {
    this.picture = picture;
    this.emphasis = { chosen: new Set(), faded: new Set(), hidden: new Set() };
    this.targets = new Map<string, Shape | Line>([
      ...[...picture.shapes.values()].map((shape) => [elementId(shape.item), shape] as const),
      ...picture.lines.map((line) => [line.id, line] as const),
    ]);
    this.cy.batch(() => this.elements.show(picture));
    this.frames.show(new Map([...this.targets].map(([id, target]) => [id, rectOf(target)])));
  }

  /** Lights up the selection and its streams, and hides what has the given mark. */
  emphasise(focus: Focus | undefined, hide: Mark | undefined): void {
    const emphasis: Emphasis = { chosen: new Set(), faded: new Set(), hidden: new Set() };
    // An overlay's colours are the message, so they are neither dimmed nor drawn over.
    const layer = this.picture?.layer;
    const streams = !layer?.hasMarks;
    const dims = streams && !layer?.total && !!focus && focus.edges.size > 0;
    this.cy.batch(() => {
      for (const [id, target] of this.targets) {
        const edges =
          "wire" in target ? target.wire.edges : isStub(target.item) ? target.item.edges : undefined;
        const role = edges ? focus?.roleOf(edges) : focus?.boxes.get((target as Shape).item as never);
        const states = {
          chosen: role === "chosen" && ("wire" in target || !edges),
          upstream: streams && role === "upstream",
          downstream: streams && role === "downstream",
          faded: dims && !role && !("open" in target && target.open),
          hidden: !!hide && target.look.mark === hide,
        };
        const element = this.cy.getElementById(id);
        for (const [name, on] of Object.entries(states))
          if (element.hasClass(name) !== on) element.toggleClass(name, on);
        if ("wire" in target) continue;
        for (const name of ["chosen", "faded", "hidden"] as const)
          if (states[name]) emphasis[name].add(target);
      }
    });
    this.emphasis = emphasis;
    this.cy.forceRender();
  }

  /** Takes up the element's size, and tells whether that was new. Out of the page it has none. */
  resize(): boolean {
    const { clientWidth: width, clientHeight: height } = this.surface;
    if (!width || (width === this.size?.width && height === this.size.height)) return false;
    this.size = { width, height };
    this.cy.resize();
    return true;
  }

  destroy(): void {
    this.cy.destroy();
  }

  private paint(pen: CanvasRenderingContext2D): void {
    if (!this.picture || !this.size) return;
    drawInk(pen, this.picture, this.camera.window, this.camera.zoom, this.emphasis);
    this.minimap.draw(this.picture, this.camera.window, this.emphasis);
  }

  /** Of an open group only the heading counts; the rest is background. */
  private targetOf(event: EventObject): Target {
    const target = event.target === this.cy ? undefined : this.targets.get(event.target.id());
    const inBody = target && "open" in target && target.open && event.position?.y > target.origin.y + HEADING;
    return inBody ? undefined : target;
  }

  private tapped(event: EventObject): void {
    const mouse = event.originalEvent as MouseEvent | undefined;
    if (mouse) {
      // The second half of a double click would land on whatever the first half moved there.
      const [last, tap] = [this.lastTap, { time: mouse.timeStamp, x: mouse.clientX, y: mouse.clientY }];
      this.lastTap = tap;
      if (tap.time - last.time < DOUBLE_CLICK_MS && Math.hypot(tap.x - last.x, tap.y - last.y) < 4) return;
    }
    const modified = !!mouse && (mouse.shiftKey || mouse.altKey || mouse.ctrlKey || mouse.metaKey);
    this.pointer.tap(this.targetOf(event), modified || event.type === "cxttap");
  }

  private hovered(event: EventObject): void {
    const target = event.type === "mouseout" ? undefined : this.targetOf(event);
    const shape = target && "item" in target ? target : undefined;
    this.surface.style.cursor = target ? "pointer" : "";
    this.surface.title = target ? this.pointer.describe(target) : "";
    if (shape === this.emphasis.hovered) return;
    this.emphasis.hovered = shape;
    this.cy.forceRender();
  }

  /** The plain wheel belongs to the page. With Ctrl or ⌘, which is also how a pinch arrives, it zooms. */
  private wheeled(event: WheelEvent): void {
    event.stopPropagation();
    const pixels = event.deltaMode ? 16 : 1;
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.element.getBoundingClientRect();
      const step = Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY * pixels), 25);
      this.camera.zoomBy(Math.exp(-step / 100), { x: event.clientX - left, y: event.clientY - top });
    } else if (this.pointer.ownsWheel()) {
      this.cy.panBy({ x: -event.deltaX * pixels, y: -event.deltaY * pixels });
    } else return;
    event.preventDefault();
  }
}

function rectOf(target: Shape | Line): Rect {
  if ("rect" in target) return target.rect;
  const points = target.points.map(({ x, y }) => ({ x, y, width: 0, height: 0 }));
  return bounds(target.label ? [...points, target.label] : points);
}
