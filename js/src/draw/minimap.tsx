// A small map of the whole picture, shown while some of it is out of sight.
import { useMemo } from "preact/hooks";
import { covers, grow } from "../layout/geometry";
import { pointIn } from "../ui/parts";
import type { Camera } from "./camera";
import { type Drawn, rectangle } from "./svg";

const LARGEST = { width: 130, height: 150 };
const LEAST_SIDE = 36;

export function Minimap({ picture, states, camera }: Drawn & { camera: Camera }) {
  const { width, height, shapes, theme } = picture;
  const colour = (shape: (typeof shapes)[0]) =>
    states.get(shape)![0] === "chosen" ? theme.ink : shape.stroke;
  const draw = () =>
    shapes.map((shape) => rectangle(shape, { fill: colour(shape), opacity: shape.open ? 0.18 : 0.9 }));
  const boxes = useMemo(draw, [states]);
  if (covers(grow(camera.window, 2), { x: width / 2, y: height / 2, width, height })) return null;
  const scale = Math.min(LARGEST.width / width, LARGEST.height / height);
  const [wide, high] = [width, height].map((side) => Math.max(LEAST_SIDE, side * scale + 8));
  const drag = (event: PointerEvent) => {
    if (!event.buttons) return;
    (event.currentTarget as Element).setPointerCapture(event.pointerId);
    camera.centreOn(pointIn(event));
  };
  return (
    <svg
      class="gx-minimap"
      width={wide}
      height={high}
      viewBox={`0 0 ${width} ${height}`}
      onPointerDown={drag}
      onPointerMove={drag}
    >
      <g>{boxes}</g>
      {rectangle(camera.window, { class: "gx-window" })}
    </svg>
  );
}
