// The drawing surface: cytoscape, the lettering over it and the minimap. It reports what the pointer does.
import cytoscape, { type Core, type EventObject } from "cytoscape";
import type { Size } from "../layout/geometry";
import { div, fill, svg } from "../ui/dom";
import { Camera, ZOOMS } from "./camera";
import { elementId, showElements } from "./elements";
import { HEADING } from "./look";
import { Minimap } from "./minimap";
import type { Line, Picture, Shape, States } from "./picture";
import { lettering, ring } from "./svg";

export type Target = Shape | Line | undefined;

export interface Pointer {
  /** `aside` is a right click or one with a modifier key. */
  tap(target: Target, aside: boolean): void;
  /** Text for the tooltip. */
  describe(target: Shape | Line): string;
}

const DOUBLE_CLICK_MS = 350;
const STATES = ["chosen", "upstream", "downstream", "faded", "hidden"];

export class Canvas {
  readonly camera: Camera;
  picture: Picture | undefined;
  states: States = new Map();
  size: Size | undefined;
  private readonly cy: Core;
  private readonly surface = div("gx-surface");
  private readonly words = svg("g", {});
  private readonly hover = svg("g", { opacity: 0.4 });
  private readonly plane = svg("g", {}, this.words, this.hover);
  private readonly minimap = new Minimap((point) => this.camera.centreOn(point));
  private readonly paper = div("gx-paper", this.surface, svg("svg", { class: "gx-lettering" }, this.plane));
  readonly element = div("gx-canvas", this.paper, this.minimap.element);
  private targets = new Map<string, Shape | Line>();
  private lastTap = { time: -Infinity, x: 0, y: 0 };

  constructor(private readonly pointer: Pointer) {
    const fixed = { autoungrabify: true, autounselectify: true, boxSelectionEnabled: false };
    this.cy = cytoscape({
      container: this.surface,
      layout: { name: "preset", fit: false },
      ...ZOOMS,
      ...fixed,
    });
    this.camera = new Camera(this.cy);
    this.cy.on("tap cxttap", (event) => this.tapped(event));
    this.cy.on("mousemove mouseout", (event) => this.hovered(event));
    this.cy.on("viewport resize", () => this.moved());
    this.paper.addEventListener("wheel", (event) => this.wheeled(event), { capture: true, passive: false });
    // Cytoscape remembers where its container is on the screen, and in a notebook does not hear when that moves.
    for (const type of ["pointerenter", "pointerdown"])
      this.paper.addEventListener(type, () => this.cy.resize(), true);
    this.paper.addEventListener("contextmenu", (event) => event.stopPropagation());
  }

  show(picture: Picture): void {
    this.picture = picture;
    this.targets = new Map<string, Shape | Line>([
      ...[...picture.shapes.values()].map((shape) => [elementId(shape.item), shape] as const),
      ...picture.lines.map((line) => [line.id, line] as const),
    ]);
    this.cy.batch(() => showElements(this.cy, picture));
    const operations = picture.visible.program.nodes.some((node) => node.kind === "op");
    this.element.dataset.note = operations ? "" : "This program has no operations.";
    fill(this.hover);
  }

  emphasise(states: States): void {
    this.states = states;
    this.cy.batch(() => {
      for (const [id, target] of this.targets) {
        const [element, wanted] = [this.cy.getElementById(id), states.get(target)!];
        for (const name of STATES)
          if (element.hasClass(name) !== wanted.includes(name)) element.toggleClass(name);
      }
    });
    fill(this.words);
    for (const part of lettering(this.picture!, states)) this.words.append(part);
    this.minimap.show(this.picture!, states);
    this.moved();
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

  private moved(): void {
    const { x, y } = this.cy.pan();
    this.plane.setAttribute("transform", `translate(${x} ${y}) scale(${this.camera.zoom})`);
    if (this.picture && this.size) this.minimap.move(this.picture, this.camera.window);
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
    this.paper.style.cursor = target ? "pointer" : "";
    this.paper.title = target ? this.pointer.describe(target) : "";
    fill(this.hover, target && "item" in target && ring(target, this.picture!.theme.accent));
  }

  /** The plain wheel belongs to the page. With Ctrl or ⌘, which is also how a pinch arrives, it zooms. */
  private wheeled(event: WheelEvent): void {
    event.stopPropagation();
    const pixels = event.deltaMode ? 16 : 1;
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.element.getBoundingClientRect();
      const step = Math.sign(event.deltaY) * Math.min(Math.abs(event.deltaY * pixels), 25);
      this.camera.zoomBy(Math.exp(-step / 100), { x: event.clientX - left, y: event.clientY - top });
    } else if (this.paper.closest(".gx-standalone, .gx-full, .gx:fullscreen")) {
      this.cy.panBy({ x: -event.deltaX * pixels, y: -event.deltaY * pixels });
    } else return;
    event.preventDefault();
  }
}
