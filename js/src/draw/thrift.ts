// Spares cytoscape work that no picture here needs. It has no public way to say so, so this replaces some of its
// methods. The bundle has its own copy of cytoscape, whose version is pinned.
import cytoscape, { type Core, type NodeSingular } from "cytoscape";
import type { Point } from "../layout/geometry";

interface Element {
  id(): string;
  _private: {
    data: { width: number; height: number };
    position: Point;
    children: Element[];
    edges: Element[];
    style: Record<string, { mapping?: object } | undefined>;
    styleCache: unknown;
    appliedInitStyle?: boolean;
    autoWidth?: number;
    autoHeight?: number;
  };
}

interface Collection extends Array<Element> {
  _private: { cy: Core };
  spawn(elements?: ArrayLike<Element>, unique?: boolean): Collection;
  dirtyStyleCache(): Collection;
  dirtyBoundingBoxCache(): Collection;
  dirtyCompoundBoundsCache(): Collection;
  updateCompoundBounds(): Collection;
}

interface Styler {
  applyParsedProperty(element: Element, property: { name: string }): boolean;
  checkTriggers(element: Element, name: string, from: unknown, to: unknown): void;
}

const sample = cytoscape({ headless: true, styleEnabled: true });
const cores: { collection(...args: unknown[]): unknown } = Object.getPrototypeOf(sample);
const collections: Collection = Object.getPrototypeOf(sample.collection());
const stylers: Styler = Object.getPrototypeOf(sample.style());
sample.destroy();

/** A collection's private state. Cytoscape makes thousands for a picture, each with accessors of its own. */
class Contents {
  lazyMap: Map<string, { index: number; ele: Element }> | undefined;

  constructor(
    readonly cy: Core,
    readonly eles: Collection,
  ) {}

  get map() {
    return (this.lazyMap ??= new Map(this.eles.map((ele, index) => [ele.id(), { index, ele }])));
  }
}

function collect(cy: Core, elements: Iterable<Element>): Collection {
  const made: Collection = Object.create(collections);
  made.length = 0;
  for (const element of elements) made[made.length++] = element;
  made._private = new Contents(cy, made);
  return made;
}

const { collection } = cores;
cores.collection = function (this: Core, ...args) {
  return args.length ? collection.apply(this, args) : collect(this, []);
};
collections.spawn = function (elements = [], unique = false) {
  const all = Array.from(elements, (each) => (each as unknown as Element[])[0]).filter(Boolean);
  return collect(this._private.cy, unique ? new Set(all) : all);
};

// It sizes and places a parent around its children, for which it must style them all. Here the layout has done that.
collections.updateCompoundBounds = function () {
  for (let i = 0; i < this.length; i++) {
    const own = this[i]._private;
    if (own.children.length) [own.autoWidth, own.autoHeight] = [own.data.width, own.data.height];
  }
  return this;
};
collections.dirtyCompoundBoundsCache = function () {
  return this;
};

// For each property that it sets, it gathers the element's whole family. Only what is inside or attached is affected.
collections.dirtyStyleCache = function () {
  for (let i = 0; i < this.length; i++) forgetStyle(this[i]);
  return this;
};

function forgetStyle({ _private: own }: Element): void {
  own.styleCache = null;
  for (const edge of own.edges) edge._private.styleCache = null;
  own.children.forEach(forgetStyle);
}

// A new element has nothing that a property could outdate. And only the data of an open group ever changes.
const { applyParsedProperty, checkTriggers } = stylers;
stylers.checkTriggers = function (element, name, from, to) {
  if (element._private.appliedInitStyle) checkTriggers.call(this, element, name, from, to);
};
stylers.applyParsedProperty = function (element, property) {
  const { style, children } = element._private;
  if (style[property.name]?.mapping === property && !children.length) return true;
  return applyParsedProperty.call(this, element, property);
};

/** Moves a node and nothing else, whereas cytoscape moves a parent's children along. */
export function place(node: NodeSingular, { x, y }: Point): void {
  Object.assign((node as unknown as Element)._private.position, { x, y });
  (node as unknown as Collection).dirtyBoundingBoxCache();
}
