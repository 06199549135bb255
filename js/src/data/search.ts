// Finding boxes and edges by their labels and by the nodes behind them.
import { type Box, type GraphNode, type Program, ancestors } from "./program";

export interface Hit {
  label: string;
  /** Where it is, and for an edge the box that it leads to. */
  box: Box;
  /** Empty for a group that is found by its name. */
  nodes: GraphNode[];
  /** Its groups and its source line. */
  place: string;
}

interface Entry extends Omit<Hit, "place"> {
  text: string;
}

export class Index {
  private readonly entries: Entry[] = [];

  constructor(private readonly program: Program) {
    for (const box of program.boxes) {
      const many = box.members.length > 1 && (box.category === "input" || box.category === "output");
      this.add(box.label, box, box.members, many ? [] : box.members);
      if (many) for (const node of box.members) this.add(node.name || node.op, box, [node], [node]);
    }
    for (const { label, target, members } of program.edges) {
      const own = members.filter((node) => !node.boxes.length);
      if (own.length) this.add(`${own[0].op} ${label}`, target, own, own);
    }
  }

  /** Every word must occur, one of them in the hit itself and the others perhaps in its groups' names. */
  search(query: string): Hit[] {
    const phrase = query.trim().toLowerCase();
    const words = phrase ? phrase.split(/\s+/) : [];
    const find = (has: (text: string, word: string) => boolean) =>
      this.entries.filter(({ text, box }) => {
        const missing = words.filter((word) => !has(text, word));
        const around = (word: string) => ancestors(box).some(({ label }) => has(label.toLowerCase(), word));
        return missing.length < words.length && missing.every(around);
      });
    const exact = find(hasWholeNumber);
    const found = exact.length ? exact : find((text, word) => text.includes(word));
    const rank = ({ label }: Entry) =>
      label.toLowerCase() === phrase ? 0 : label.toLowerCase().includes(phrase) ? 1 : 2;
    // Groups that hold all the hits do not tell them apart.
    const paths = found.sort((a, b) => rank(a) - rank(b)).map(({ box }) => ancestors(box));
    const shared = paths[0]?.slice(0, -1).filter((box, i) => paths.every((path) => path[i] === box)).length;
    const seen = new Map<string, number>();
    return found.map(({ label, box, nodes }, i) => {
      // Of a formula such as log(exp(x)), a search for one operation finds that operation.
      const named = nodes.filter((node) => words.includes(node.op.toLowerCase()));
      const frame = this.program.frames[(named[0] ?? nodes[0])?.source];
      const path = paths[i]
        .slice(shared)
        .map((group) => group.label)
        .join(" › ");
      const place = [path, frame && this.program.place(frame)].filter(Boolean).join(" · ");
      const times = seen.set(label + place, (seen.get(label + place) ?? 0) + 1).get(label + place)!;
      return {
        label,
        box,
        nodes: named.length ? named : nodes,
        place: times > 1 ? `${place} (${times})` : place,
      };
    });
  }

  private add(label: string, box: Box, nodes: GraphNode[], described: GraphNode[]): void {
    const text = [label, ...described.map((node) => this.describe(node))].join("\n").toLowerCase();
    this.entries.push({ label, box, nodes, text });
  }

  private describe(node: GraphNode): string {
    const frame = this.program.frames[node.source];
    return `${node.op} ${node.name} ${node.api} ${node.types.join(" ")} ${frame ? this.program.place(frame) : ""}`;
  }
}

/** `block_1` is in `block_1.w`, and not in `block_10`. */
function hasWholeNumber(text: string, word: string): boolean {
  return (
    text.includes(word) &&
    (!/\d$/.test(word) ||
      text
        .split(word)
        .slice(1)
        .some((rest) => !/^\d/.test(rest)))
  );
}
