// The search field and its list of hits.
import { count, shorten } from "../data/format";
import { type Hit, Index } from "../data/search";
import type { Viewer } from "../viewer";
import { div, fill, h, scrollWithin, span } from "./dom";

const PAGE = 50;

export class SearchBox {
  readonly input = h("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search the graph",
    spellcheck: false,
  });
  /** It lies over the canvas, and so never over the side panel. */
  readonly list = h("div", { className: "gx-hits", role: "listbox", hidden: true });
  private index: Index | undefined;
  private hits: Hit[] = [];
  private at = -1;

  constructor(private readonly viewer: Viewer) {
    this.input.oninput = this.input.onfocus = () => this.search();
    this.input.onblur = () => (this.list.hidden = true);
    this.input.onkeydown = (event) => {
      const step = { Enter: event.shiftKey ? -1 : 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) this.move(step);
      if (event.key === "Escape") viewer.element.focus();
      if (step || event.key === "Escape") event.preventDefault();
    };
    this.list.onmousedown = (event) => event.preventDefault(); // the field keeps the focus
  }

  reset(): void {
    [this.index, this.hits, this.list.hidden] = [undefined, [], true];
  }

  private search(): void {
    const { program } = this.viewer.scene;
    this.index ??= program && new Index(program);
    [this.hits, this.at] = [this.index?.search(this.input.value) ?? [], -1];
    this.render();
  }

  private move(step: number): void {
    if (!this.index) this.search();
    const { length } = this.hits;
    if (length) this.choose(this.at < 0 ? 0 : (this.at + step + length) % length);
  }

  private choose(at: number): void {
    this.at = at;
    this.render();
    const [{ box, nodes }, { scene }] = [this.hits[at], this.viewer];
    if (box.group || !nodes.length) scene.selectBox(box);
    else scene.select(nodes);
  }

  private render(): void {
    const first = PAGE * Math.floor(Math.max(this.at, 0) / PAGE);
    const rows = this.hits.slice(first, first + PAGE).map(({ label, place }, i) => {
      const row = {
        role: "option",
        ariaSelected: String(first + i === this.at),
        onclick: () => this.choose(first + i),
      };
      return Object.assign(div("gx-hit", span("", shorten(label, 40)), span("gx-quiet", place)), row);
    });
    const total = this.hits.length ? count(this.hits.length, "result") : "Nothing found";
    fill(this.list, div("gx-heading", this.at < 0 ? total : `${this.at + 1} of ${total}`), ...rows);
    this.list.hidden = !this.input.value.trim();
    scrollWithin(this.list, this.list.querySelector('[aria-selected="true"]'));
  }
}
