// The search field and its list of hits.
import { count, shorten } from "../data/format";
import { type Program, ancestors } from "../data/program";
import { type Hit, Index } from "../data/search";
import { div, fill, h, scrollWithin, span } from "./dom";

const PAGE = 50;

export class SearchBox {
  readonly input = h("input", {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search the graph",
    spellcheck: false,
  });
  private readonly list = h("div", { className: "gx-hits", role: "listbox", hidden: true });
  readonly element = div("gx-search", this.input, this.list);
  private program: Program | undefined;
  private index: Index | undefined;
  private hits: Hit[] = [];
  private at = -1;

  constructor(
    private readonly go: (hit: Hit) => void,
    leave: () => void,
  ) {
    this.input.oninput = this.input.onfocus = () => this.program?.withNodes(() => this.search());
    this.input.onblur = () => (this.list.hidden = true);
    this.input.onkeydown = (event) => {
      const step = { Enter: event.shiftKey ? -1 : 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) this.program?.withNodes(() => this.move(step));
      if (event.key === "Escape") leave();
      if (step || event.key === "Escape") event.preventDefault();
    };
    this.list.onmousedown = (event) => event.preventDefault(); // the field keeps the focus
  }

  reset(program: Program): void {
    [this.program, this.index, this.hits] = [program, undefined, []];
    this.list.hidden = true;
  }

  private search(): void {
    this.index ??= new Index(this.program!);
    this.hits = this.index.search(this.input.value);
    this.at = -1;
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
    this.go(this.hits[at]);
  }

  private render(): void {
    const first = PAGE * Math.floor(Math.max(this.at, 0) / PAGE);
    const rows = this.hits.slice(first, first + PAGE).map((hit, i) => {
      const path = ancestors(hit.box).map((box) => box.label);
      const row = div(
        "gx-hit",
        span("", shorten(hit.label, 40)),
        span("gx-quiet", shorten(path.join(" › "), 56)),
      );
      return Object.assign(row, {
        role: "option",
        ariaSelected: String(first + i === this.at),
        onclick: () => this.choose(first + i),
      });
    });
    const total = this.hits.length ? count(this.hits.length, "result") : "Nothing found";
    fill(this.list, div("gx-heading", this.at < 0 ? total : `${this.at + 1} of ${total}`), ...rows);
    this.list.hidden = !this.input.value.trim();
    scrollWithin(this.list, this.list.querySelector('[aria-selected="true"]'));
  }
}
