import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { Shelf } from "../src/data/shelf";

const EMPTY = { count: 0, columns: {} };
const seal = (content: object) => new Uint8Array(gzipSync(JSON.stringify(content)));
const graph = (name: string) => seal({ name, nodes: EMPTY, frames: EMPTY, files: [] });
const tree = (direction = "TB") => seal({ boxes: EMPTY, edges: EMPTY, expanded: [], direction });

test("packets with the same content give the same program, and others another", async () => {
  const shelf = new Shelf();
  const first = await shelf.program(graph("a"), tree());
  assert.equal((await shelf.program(graph("b"), tree())).root.label, "b");
  assert.equal((await shelf.program(graph("a"), tree("LR"))).tree.direction, "LR");
  assert.equal(await shelf.program(graph("a"), tree()), first);
});

test("the program that has lain longest unused is let go", async () => {
  const shelf = new Shelf();
  const [used, unused] = await Promise.all(
    ["used", "unused"].map((name) => shelf.program(graph(name), tree())),
  );
  for (let i = 0; i < 10; i++) {
    await shelf.program(graph(String(i)), tree());
    assert.equal(await shelf.program(graph("used"), tree()), used);
  }
  assert.notEqual(await shelf.program(graph("unused"), tree()), unused);
});
