// An overlay's chart, as a small SVG.
import { figure } from "../data/format";
import type { Chart, Series, Unit } from "../schema";
import { HUES } from "../schema";
import { div, span, svg } from "./dom";

const [WIDTH, LEFT, RIGHT, TOP] = [330, 68, 14, 8];
const COLOURS = [
  HUES.contraction,
  HUES.reduction,
  HUES.elementwise,
  HUES.control,
  HUES.collective,
  HUES.input,
];

interface Axis {
  at(value: number): number;
  ticks: number[];
}

export function chart(block: Chart, select: (ids: string[]) => void): HTMLElement {
  const histogram = block.series.every((series) => series.style === "bars");
  const floor = histogram ? 76 : 150;
  const drawable = (value: number) => Number.isFinite(value) && (!block.log || value > 0);
  const [xs, ys] = (["x", "y"] as const).map((k) =>
    block.series.flatMap((series) => series[k]).filter(drawable),
  );
  const inset = histogram ? (WIDTH - LEFT - RIGHT) / (2 * Math.max(xs.length, 4)) : 0;
  const x = axis(xs, LEFT + inset, WIDTH - RIGHT - inset, block.log, "");
  const y = axis(block.log ? ys : [0, ...ys], floor, TOP, block.log, block.y_unit);
  const zero = block.log ? floor : y.at(0);

  const draw = (series: Series, index: number): SVGElement => {
    const points = series.x.map((_, i) => i).filter((i) => drawable(series.x[i]) && drawable(series.y[i]));
    const place = (i: number) => [x.at(series.x[i]), y.at(series.y[i])];
    const group = svg("g", { fill: colourOf(index) });
    if (series.style === "line" || series.style === "area") {
      const line = points.map((i) => place(i).join()).join(" ");
      if (series.style === "area" && points.length) {
        const base = `${place(points.at(-1)!)[0]},${zero} ${place(points[0])[0]},${zero}`;
        group.append(svg("polygon", { points: `${line} ${base}`, opacity: 0.2 }));
      }
      group.append(
        svg("polyline", { points: line, fill: "none", stroke: colourOf(index), "stroke-width": 1.5 }),
      );
    } else {
      const width = Math.max(1, (WIDTH - LEFT - RIGHT) / Math.max(points.length, 4) - 1.5);
      for (const i of points) {
        const [cx, cy] = place(i);
        const bar = { x: cx - width / 2, y: Math.min(cy, zero), width, height: Math.abs(zero - cy) };
        const tip = svg("title", {}, `${figure(series.x[i])}: ${figure(series.y[i], block.y_unit)}`);
        group.append(
          series.style === "bars"
            ? svg("rect", bar, tip)
            : svg("circle", { cx, cy, r: 3, opacity: 0.75 }, tip),
        );
      }
    }
    return group;
  };

  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${floor + (block.x_label ? 32 : 18)}`, class: "gx-chart", role: "img" },
    ...y.ticks.flatMap((tick) => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y.at(tick), y2: y.at(tick) }),
      svg("text", { x: LEFT - 5, y: y.at(tick) + 3, "text-anchor": "end" }, figure(tick, block.y_unit)),
    ]),
    ...x.ticks.map((tick) =>
      svg("text", { x: x.at(tick), y: floor + 13, "text-anchor": "middle" }, figure(tick)),
    ),
    svg("text", { x: (LEFT + WIDTH) / 2, y: floor + 28, "text-anchor": "middle" }, block.x_label),
    ...block.series.map(draw),
  );
  if (block.series.some((series) => series.nodes.length)) {
    picture.style.cursor = "pointer";
    picture.onclick = (event) => {
      const frame = picture.getBoundingClientRect();
      const [px, py] = [event.clientX - frame.left, event.clientY - frame.top].map(
        (v) => (v * WIDTH) / frame.width,
      );
      const candidates = block.series.flatMap((series) =>
        series.nodes.map((id, i) => ({
          id,
          far: Math.hypot(x.at(series.x[i]) - px, y.at(series.y[i]) - py),
        })),
      );
      const nearest = candidates.filter(({ id, far }) => id && far >= 0).sort((a, b) => a.far - b.far)[0];
      if (nearest) select([nearest.id]);
    };
  }
  const key = block.series.map(({ label }, i) => label && span("", swatch(colourOf(i)), label));
  return div("", block.y_label && div("gx-quiet", block.y_label), picture, div("gx-key", ...key));
}

export function swatch(colour: string): HTMLElement {
  const element = span("gx-swatch");
  element.style.background = colour;
  return element;
}

function colourOf(series: number): string {
  return COLOURS[series % COLOURS.length];
}

function axis(values: number[], from: number, to: number, log: boolean, unit: Unit): Axis {
  const scale = log ? Math.log10 : (value: number) => value;
  let low = scale(values.reduce((a, b) => Math.min(a, b), values[0] ?? 1));
  let high = scale(values.reduce((a, b) => Math.max(a, b), values[0] ?? 1));
  if (low === high) [low, high] = [low - (Math.abs(low) || 1) / 2, high + (Math.abs(high) || 1) / 2];
  const rough = (high - low) / 4;
  const decade = 10 ** Math.floor(Math.log10(rough));
  let step = decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
  if (log) step = Math.ceil(rough);
  else if (unit === "bytes") step = 2 ** Math.ceil(Math.log2(rough));
  const ticks = [0, 1, 2, 3, 4].map((i) => (Math.ceil(low / step) + i) * step).filter((tick) => tick <= high);
  return {
    at: (value) => from + ((scale(value) - low) / (high - low)) * (to - from),
    ticks: ticks.map((tick) => (log ? 10 ** tick : tick)),
  };
}
