// A browser compiles a script as it runs and finds a font when it is first used, so a page's first picture takes
// several times as long as the next. This draws some of a made-up program out of sight, while nobody waits.
import { Program } from "./data/program";
import { themeNamed } from "./draw/theme";
import { type Frame, Scene } from "./scene";
import type { BoxRow, EdgeRow, NodeRow, Packed } from "./schema";
import { h } from "./ui/dom";

const GROUPS = 60;
const STEPS = 6;
const ROUNDS = 6;

const NODE = {
  kind: "op",
  op: "add",
  name: "",
  types: [],
  api: "",
  scope: [],
  attrs: [],
  inputs: [],
  source: -1,
  stack: [],
} satisfies Partial<NodeRow>;

let stopped = false;

/** There is real work to do. */
export function stopPractice(): void {
  stopped = true;
}

export async function practise(styleSheet: Node): Promise<void> {
  if (stopped) return;
  const nothing = () => {};
  const frame: Frame = {
    theme: () => themeNamed("light"),
    ownsWheel: () => false,
    share: nothing,
    changed: nothing,
    working: nothing,
  };
  const scene = new Scene(frame);
  const stage = h("div", { ariaHidden: "true", inert: true });
  stage.style.cssText = "position: fixed; top: 0; width: 700px; visibility: hidden; --gx-height: 700px";
  const body = h("div", { className: "gx-body" }, scene.canvas.element);
  stage.attachShadow({ mode: "closed" }).append(styleSheet, h("div", { className: "gx" }, body));
  document.body.append(stage);
  try {
    for (let round = 0; round < ROUNDS && !stopped; round++) {
      scene.program = madeUpProgram();
      scene.expanded = new Set(["all", `group ${round}`, `group ${round + 1}`]);
      scene.selection = round % 2 ? [scene.program.nodes[round]] : [];
      await scene.draw({ restart: true });
      await new Promise((next) => setTimeout(next, 30));
    }
  } finally {
    scene.destroy();
    stage.remove();
  }
}

/** A chain of operations in groups, of which the first few are in sight. Each also takes one far value. */
function madeUpProgram(): Program {
  const plain = { detail: "f32[8]", anchor: 0, members: [], repeat: 0, slots: [], classes: [], tooltip: "" };
  const group = (id: string, parent: number): BoxRow => ({
    ...plain,
    id,
    label: id,
    category: "group",
    parent,
    group: true,
  });
  const boxes: BoxRow[] = [
    { ...group("x", -1), category: "input", group: false },
    group("all", -1),
    group("rest", -1),
  ];
  const edges: EdgeRow[] = [];
  const nodes: NodeRow[] = [];
  for (let k = 0, last = 0; k < GROUPS; k++) {
    const parent = boxes.push(group(`group ${k}`, k <= ROUNDS ? 1 : 2)) - 1;
    for (let step = 0; step < STEPS; step++) {
      const anchor = nodes.push({ ...NODE, id: `${k}.${step}` }) - 1;
      const own = { category: "elementwise", group: false, anchor, members: [0] } satisfies Partial<BoxRow>;
      const target = boxes.push({ ...group(`${k}.${step}`, parent), ...own }) - 1;
      const edge = { target, anchor, members: [], classes: [], value: anchor, operand: "", result: 0 };
      edges.push({ ...edge, source: last, label: step % 2 ? "" : "[0]", kind: "data" });
      if (step % 3 === 1) edges.push({ ...edge, source: 0, label: ".w", kind: "far" });
      last = target;
    }
  }
  const program = new Program({
    name: "",
    boxes: pack(boxes),
    edges: pack(edges),
    expanded: [],
    direction: "TB",
    stubs: true,
    style: [],
  });
  program.attach({ nodes: pack(nodes), frames: pack([]), files: [] });
  return program;
}

function pack<R extends object>(rows: R[]): Packed<R> {
  const steps = rows.map((_, row) => (row ? 1 : 0));
  const fields = Object.keys(rows[0] ?? {}) as (keyof R)[];
  const columns = fields.map((field) => [field, { steps, values: rows.map((row) => row[field]) }]);
  return { count: rows.length, columns: Object.fromEntries(columns) };
}
