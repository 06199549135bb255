// When cytoscape draws, and what. It has no public way to say, so this replaces parts of its renderer.
import cytoscape, { type Collection, type Core } from "cytoscape";
import { type Rect, covers, grow, overlaps } from "../layout/geometry";

interface Renderer {
  destroyed: boolean;
  data: Record<keyof typeof CACHE_GETTERS, Record<string, (...args: unknown[]) => unknown>> & {
    contexts: CanvasRenderingContext2D[];
  };
  NODE: number;
  beforeRenderCallbacks: { fn(willDraw: boolean, time: number): void }[];
  styleObserver: MutationObserver;
  resizeObserver: ResizeObserver;
  requestedFrame: boolean;
  redraw(): void;
  redrawHint(what: string, needed: boolean): void;
  startRenderLoop(): void;
  render(options: { drawOnlyNodeLayer: boolean }): void;
  getCachedZSortedEles(afresh?: boolean): unknown;
  invalidateCachedZSortedEles(): void;
  invalidateContainerClientCoordsCache(): void;
}

type Styled = Collection & { cleanStyle(): void };

/** More elements are drawn from scaled textures, which is quicker to pan, but blurs text and takes memory. */
const MOST_DRAWN_DIRECTLY = 1200;
/** How far an element's drawing may reach beyond its rectangle. */
const OVERHANG = 12;
const CACHE_GETTERS = { eleTxrCache: "getElement", lblTxrCache: "getElement", lyrTxrCache: "getLayers" };

// Its own loop works in every frame of the browser, for each explorer in the page, whether anything changed or not.
const extension = cytoscape as unknown as (type: string, name: string) => { prototype: Renderer };
extension("renderer", "canvas").prototype.startRenderLoop = () => {};

/** Draws only after a change, and only what is in sight. Cytoscape styles and measures the rest once it is. */
export class Frames {
  private readonly renderer: Renderer;
  private readonly collections: Styled;
  private rects: Map<string, Rect> | undefined;
  /** The elements in a part of the plane that holds the window. */
  private sighted: { region: Rect; elements: Collection; direct: boolean } | undefined;
  private next: number | undefined;

  constructor(
    private readonly cy: Core,
    private readonly window: () => Rect,
    /** Draws over the elements, with a pen that takes the plane's coordinates. */
    private readonly finish: (pen: CanvasRenderingContext2D) => void,
  ) {
    const renderer = (this.renderer = (cy as unknown as { renderer(): Renderer }).renderer());
    this.collections = Object.getPrototypeOf(cy.collection());
    // These make it draw again after any change to its container, even a new tooltip.
    renderer.styleObserver.disconnect();
    renderer.resizeObserver.disconnect();

    const { redraw, getCachedZSortedEles } = renderer;
    renderer.redraw = () => {
      redraw.call(renderer);
      this.askForFrame();
    };
    // This list is what it draws, and what it looks through for the element under the pointer.
    renderer.getCachedZSortedEles = (afresh) => {
      const { elements } = this.inSight();
      return having(cy, { mutableElements: () => elements }, () =>
        getCachedZSortedEles.call(renderer, afresh),
      );
    };
    // It draws directly when its caches have nothing.
    for (const [name, getter] of Object.entries(CACHE_GETTERS)) {
      const cache = renderer.data[name as keyof typeof CACHE_GETTERS];
      const get = cache[getter].bind(cache);
      cache[getter] = (...args) => (this.sighted?.direct === false ? get(...args) : null);
    }
  }

  /** Takes up where each element is, by its id. */
  show(rects: Map<string, Rect>): void {
    [this.rects, this.sighted] = [rects, undefined];
    this.cy.forceRender();
  }

  /** Cytoscape remembers where its container is on the screen, and in a notebook does not hear when that moves. */
  forgetPlace(): void {
    this.renderer.invalidateContainerClientCoordsCache();
  }

  private inSight(): NonNullable<Frames["sighted"]> {
    const window = grow(this.window(), OVERHANG);
    if (this.sighted && covers(this.sighted.region, window) && this.sighted.direct) return this.sighted;
    // Once the user moves the view, there will be more of that.
    const region = this.sighted ? grow(window, window.height / 2) : window;
    const ids = new Set([...(this.rects ?? [])].flatMap(([id, rect]) => (overlaps(rect, region) ? id : [])));
    const direct = ids.size <= MOST_DRAWN_DIRECTLY;
    if (!direct && this.sighted?.direct === false) return this.sighted;
    const elements = this.cy.elements().filter((element) => !direct || ids.has(element.id()));
    this.renderer.invalidateCachedZSortedEles();
    return (this.sighted = { region, elements, direct });
  }

  private askForFrame(): void {
    this.next ??= requestAnimationFrame((time) => {
      if (this.renderer.destroyed) return;
      try {
        if (this.rects) this.draw(time);
      } finally {
        this.next = undefined;
      }
      // Textures are made a few at a time, and a user's style may have transitions.
      const { aniEles } = (this.cy as unknown as { _private: { aniEles: Collection } })._private;
      if (this.sighted?.direct === false || aniEles.length) this.askForFrame();
    });
  }

  private draw(time: number): void {
    const { renderer } = this;
    const prepare = () =>
      renderer.beforeRenderCallbacks.forEach(({ fn }) => fn(renderer.requestedFrame, time));
    if (!renderer.requestedFrame) return prepare();
    const { elements, direct } = this.inSight();
    if (direct) {
      (elements as Styled).cleanStyle();
      // This empties its queue of changed elements without working on them. Each is measured when it is drawn.
      const idle = () => {};
      having(this.collections, { cleanStyle: idle }, () =>
        having(renderer, { recalculateRenderedStyle: idle }, prepare),
      );
    } else prepare();
    renderer.redrawHint("eles", true);
    renderer.render({ drawOnlyNodeLayer: true });
    const pen = renderer.data.contexts[renderer.NODE];
    pen.save();
    this.finish(pen);
    pen.restore();
    // Measuring asks for another frame, though this one has all that was measured.
    renderer.requestedFrame = false;
  }
}

/** Does something while an object has other methods. */
function having<T>(object: object, methods: object, act: () => T): T {
  const before = Object.fromEntries(Object.keys(methods).map((name) => [name, Reflect.get(object, name)]));
  Object.assign(object, methods);
  try {
    return act();
  } finally {
    Object.assign(object, before);
  }
}
