import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { Shelf } from "../src/data/shelf";

const EMPTY = { count: 0, columns: {} };
const seal = (content: object) => new Uint8Array(gzipSync(JSON.stringify(content)));
const graph = (name: string) => seal({ nodes: EMPTY, frames: EMPTY, files: [{ name, lines: [] }] });
const tree = (direction = "TB") => seal({ boxes: EMPTY, edges: EMPTY, expanded: [], direction });

test("packets with the same content give the same program, and others another", async () => {
  const shelf = new Shelf();
  const first = await shelf.program(graph("a"), tree());
  assert.equal((await shelf.program(graph("b"), tree())).files[0].name, "b");
  assert.equal((await shelf.program(graph("a"), tree("LR"))).tree.direction, "LR");
  assert.equal(await shelf.program(graph("a"), tree()), first);
});

test("a graph that comes after its tree completes the same program, and what waited for it is done", async () => {
  const shelf = new Shelf();
  const drawable = await shelf.program(null, tree());
  const done: string[] = [];
  drawable.withNodes(() => done.push("outdated"));
  drawable.withNodes(() => done.push(drawable.files[0].name));
  assert.deepEqual(done, []);
  assert.equal(await shelf.program(graph("a"), tree()), drawable);
  assert.deepEqual(done, ["a"]);
  assert.notEqual(await shelf.program(graph("b"), tree()), drawable);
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
