// Finding boxes and edges by their labels and by the nodes behind them.
import { type Box, type GraphNode, type Program, ancestors } from "./program";

export interface Hit {
  label: string;
  /** Where it is, and for an edge the box that it leads to. */
  box: Box;
  /** Empty for a group that is found by its name. */
  nodes: GraphNode[];
}

interface Entry extends Hit {
  name: string;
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

  /** Every word must occur, one of them in the thing itself and the others perhaps in its groups' names. */
  search(query: string): Hit[] {
    const phrase = query.trim().toLowerCase();
    if (!phrase) return [];
    const words = phrase.split(/\s+/);
    const matches = (entry: Entry) => {
      const missing = words.filter((word) => !entry.text.includes(word));
      if (missing.length === words.length) return false;
      return missing.every((word) =>
        ancestors(entry.box).some((box) => box.label.toLowerCase().includes(word)),
      );
    };
    const rank = ({ name }: Entry) => (name === phrase ? 0 : name.includes(phrase) ? 1 : 2);
    // Of a formula such as log(exp(x)), a search for one operation finds that operation.
    const narrow = ({ label, box, nodes }: Entry): Hit => {
      const named = nodes.filter((node) => words.includes(node.op.toLowerCase()));
      return { label, box, nodes: named.length ? named : nodes };
    };
    return this.entries
      .filter(matches)
      .sort((a, b) => rank(a) - rank(b))
      .map(narrow);
  }

  private add(label: string, box: Box, nodes: GraphNode[], described: GraphNode[]): void {
    const text = [label, ...described.map((node) => this.describe(node))].join("\n").toLowerCase();
    this.entries.push({ label, box, nodes, name: label.toLowerCase(), text });
  }

  private describe(node: GraphNode): string {
    const frame = this.program.frames[node.source];
    return `${node.op} ${node.name} ${node.api} ${node.types.join(" ")} ${frame ? this.program.place(frame) : ""}`;
  }
}
