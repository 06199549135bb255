// An overlay's chart, as a small SVG.
import { extent, least, range } from "d3-array";
import { scaleLinear, scaleLog } from "d3-scale";
import { HUES } from "#palette";
import { figure } from "../data/format";
import type { Chart, Series } from "../schema";
import { type Select, pointIn, swatch } from "./parts";

const [WIDTH, LEFT, RIGHT, TOP] = [330, 68, 316, 8];
const COLOURS = [
  HUES.contraction,
  HUES.reduction,
  HUES.elementwise,
  HUES.control,
  HUES.collective,
  HUES.input,
];
const colourOf = (series: number) => COLOURS[series % COLOURS.length];

export function chart({ series: all, log, x_label, y_label, y_unit }: Chart, select: Select) {
  const drawable = (value: number) => Number.isFinite(value) && (!log || value > 0);
  const pointsOf = ({ x, y, nodes }: Series) =>
    x.map((_, k) => ({ x: x[k], y: y[k], node: nodes[k] })).filter(({ x, y }) => drawable(x) && drawable(y));
  const points = all.flatMap(pointsOf);
  const histogram = all.every(({ style }) => style === "bars");
  const [floor, inset] = histogram ? [76, (RIGHT - LEFT) / (2 * Math.max(points.length, 4))] : [150, 0];
  const [x, xTicks] = axis(
    points.map((point) => point.x),
    [LEFT + inset, RIGHT - inset],
    log,
  );
  const [y, yTicks] = axis(
    [...points.map((point) => point.y), ...(log ? [] : [0])],
    [floor, TOP],
    log,
    y_unit === "bytes",
  );
  const zero = log ? floor : y(0);

  function draw(series: Series, colour: string) {
    const own = pointsOf(series);
    const line = own.map((point) => [x(point.x), y(point.y)]).join(" ");
    const stroke = <polyline points={line} fill="none" stroke={colour} stroke-width={1.5} />;
    if (series.style === "line" || !own.length) return stroke;
    if (series.style === "area")
      return [
        <polygon points={`${line} ${x(own.at(-1)!.x)},${zero} ${x(own[0].x)},${zero}`} opacity={0.2} />,
        stroke,
      ];
    const width = Math.max(1, (RIGHT - LEFT) / Math.max(own.length, 4) - 1.5);
    return own.map((point) => {
      const cx = x(point.x);
      const cy = y(point.y);
      const tip = <title>{`${figure(point.x)}: ${figure(point.y, y_unit)}`}</title>;
      if (series.style === "points") return <circle cx={cx} cy={cy} r={3} opacity={0.75} children={tip} />;
      return (
        <rect
          x={cx - width / 2}
          y={Math.min(cy, zero)}
          width={width}
          height={Math.abs(zero - cy)}
          children={tip}
        />
      );
    });
  }

  const linked = points.filter(({ node }) => node);
  const onClick = (event: MouseEvent) => {
    const at = pointIn(event);
    select([least(linked, (point) => Math.hypot(x(point.x) - at.x, y(point.y) - at.y))!.node]);
  };
  const text = (x: number, y: number, words: string, anchor = "middle") => (
    <text x={x} y={y} text-anchor={anchor} children={words} />
  );
  return [
    <div class="gx-quiet">{y_label}</div>,
    <svg
      class="gx-chart"
      role="img"
      viewBox={`0 0 ${WIDTH} ${floor + (x_label ? 32 : 18)}`}
      {...(linked.length && { onClick, cursor: "pointer" })}
    >
      {yTicks.map((tick) => [
        <path d={`M${LEFT} ${y(tick)}H${RIGHT}`} />,
        text(LEFT - 5, y(tick) + 3, figure(tick, y_unit), "end"),
      ])}
      {xTicks.map((tick) => text(x(tick), floor + 13, figure(tick)))}
      {text((LEFT + WIDTH) / 2, floor + 28, x_label)}
      {all.map((series, k) => (
        <g fill={colourOf(k)} children={draw(series, colourOf(k))} />
      ))}
    </svg>,
    <div class="gx-key">
      {all.map(({ label }, k) => label && <span>{[swatch(colourOf(k)), label]}</span>)}
    </div>,
  ];
}

/** A scale and its ticks, which for bytes are a power of two apart. */
function axis(values: number[], span: number[], log: boolean, binary = false) {
  const [low = 1, high = 1] = extent(values);
  const scale = (log ? scaleLog : scaleLinear)([low, high], span);
  const step = 2 ** Math.ceil(Math.log2((high - low) / 4));
  const labelled = (tick: number) => scale.tickFormat(4)(tick);
  return [
    scale,
    binary && !log && step
      ? range(Math.ceil(low / step) * step, high + 1, step)
      : scale.ticks(4).filter(labelled),
  ] as const;
}
