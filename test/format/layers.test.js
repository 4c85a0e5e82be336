import fc from "fast-check";
import { expect, test } from "vitest";
import { applyLayer } from "../../src/layers/apply.ts";
import { ContentBuilder, readContent } from "../../src/layers/content.ts";
import { diffTrees } from "../../src/layers/diff.ts";
import { lookup, readDirectory } from "../../src/layers/directory.ts";
import { fromText, toText } from "../../src/layers/encoding/paths.ts";
import { EMPTY_CONTENT, EMPTY_TREE, fileEntry, PLAIN_DIRECTORY } from "../../src/layers/entry.ts";
import { Layer } from "../../src/layers/layer.ts";
import { collect } from "../support/sandbox.js";
import { sha256 } from "./second-implementation.js";

/** Objects in memory, with a count of what is read and of what is new. */
function memory() {
  const held = new Map();
  return {
    reads: 0,
    newBytes: 0,
    async get(hash) {
      this.reads++;
      return held.get(hash);
    },
    async put(bytes) {
      const hash = sha256(bytes).toString("latin1");
      if (!held.has(hash)) this.newBytes += bytes.length;
      held.set(hash, bytes);
      return hash;
    },
  };
}

/** A layer from `[path, version]`, where a version of null deletes. */
function layerOf(edits) {
  const layer = new Layer();
  for (const [path, mtime] of edits) {
    const name = path.split("/").at(-1);
    layer.set(path, mtime === null ? null : fileEntry(name, { ...PLAIN_DIRECTORY, mtime }, EMPTY_CONTENT));
  }
  return layer;
}

test("a directory's hash depends on its entries alone, and a diff finds exactly the edits", async () => {
  const range = fc.tuple(fc.nat(3000), fc.oneof(fc.constant(1), fc.nat(1500)), fc.option(fc.nat(3), { freq: 3 }));
  const property = fc.asyncProperty(
    fc.array(fc.array(range, { maxLength: 4 }), { maxLength: 6 }),
    async (rounds) => {
      const objects = memory();
      let [tree, model] = [EMPTY_TREE, new Map()];
      for (const ranges of rounds) {
        const edits = ranges.flatMap(([start, length, version]) =>
          Array.from({ length }, (_, i) => [`f${start + i}`, version]),
        );
        const next = new Map([...new Map([...model, ...edits])].filter(([, version]) => version !== null));
        const edited = await applyLayer(objects, tree, layerOf(edits));

        expect(edited).toEqual(await applyLayer(objects, EMPTY_TREE, layerOf(next)));
        expect((await readDirectory(objects, edited)).map(({ name }) => name)).toEqual([...next.keys()].sort());
        const differing = [...new Set([...model.keys(), ...next.keys()])].filter(
          (name) => model.get(name) !== next.get(name),
        );
        expect((await collect(diffTrees(objects, tree, edited))).map(({ path }) => path)).toEqual(differing.sort());
        [tree, model] = [edited, next];
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("one change among 100,000 entries rewrites a few KiB, and finding it reads a few pages", async () => {
  const objects = memory();
  const tree = await applyLayer(
    objects,
    EMPTY_TREE,
    layerOf(Array.from({ length: 100_000 }, (_, i) => [`d/file-${i}`, 0])),
  );
  for (const edit of [
    ["d/file-5000", 1],
    ["d/file-70000", null],
    ["d/file-333x", 0],
  ]) {
    objects.newBytes = 0;
    const edited = await applyLayer(objects, tree, layerOf([edit]));
    expect(objects.newBytes).toBeLessThan(16 * 1024);
    objects.reads = 0;
    expect((await lookup(objects, edited, edit[0]))?.mtime ?? null).toBe(edit[1]);
    expect(objects.reads).toBeLessThanOrEqual(4);
  }
});

test("one change in the chunks of 100 GiB rewrites a few KiB, and a ranged read touches one chunk", async () => {
  const objects = memory();
  const chunk = Buffer.alloc(100 * 1024, 7);
  const hashOf = (index) =>
    Buffer.from(Int32Array.from({ length: 8 }, (_, i) => Math.imul(index + i, 0x9e3779b1) >> i).buffer).toString(
      "latin1",
    );
  const extents = Array.from({ length: 2 ** 20 }, (_, index) => ({ length: chunk.length, hash: hashOf(index) }));
  const build = async () => {
    const builder = new ContentBuilder(objects);
    await builder.add(extents);
    return builder.finish();
  };
  await build();
  extents[500_000] = { length: chunk.length, hash: await objects.put(chunk) };
  objects.newBytes = 0;
  const content = await build();
  expect(content.size).toBe(100 * 2 ** 30);
  expect(objects.newBytes).toBeLessThan(24 * 1024);

  const start = 500_000 * chunk.length + 10;
  expect(await collect(readContent(objects, content, start, start + 3))).toEqual([Uint8Array.of(7, 7, 7)]);
  expect(objects.reads).toBeLessThanOrEqual(5);
});

test("a directory that a layer deletes and makes again starts empty", async () => {
  const objects = memory();
  const base = await applyLayer(
    objects,
    EMPTY_TREE,
    layerOf([
      ["d/old", 0],
      ["kept", 0],
    ]),
  );
  const tree = await applyLayer(
    objects,
    base,
    layerOf([
      ["d", null],
      ["d/new", 0],
    ]),
  );
  expect((await collect(diffTrees(objects, EMPTY_TREE, tree))).map(({ path }) => path)).toEqual([
    "d",
    "d/new",
    "kept",
  ]);
});

test("any bytes survive being shown as text, and UTF-8 is shown as itself", () => {
  const awkward = fc.constantFrom(
    0x41,
    0x80,
    0xa0,
    0xbb,
    0xbf,
    0xc0,
    0xc2,
    0xe0,
    0xed,
    0xef,
    0xf0,
    0xf4,
    0x90,
    0xff,
  );
  const survives = fc.property(fc.array(awkward), (bytes) => {
    const name = Buffer.from(bytes).toString("latin1");
    expect(fromText(toText(name))).toBe(name);
  });
  const isItself = fc.property(fc.string({ unit: "binary" }), (text) => {
    expect(toText(Buffer.from(text).toString("latin1"))).toBe(text);
  });
  fc.assert(survives, { seed: 1, numRuns: 3000 });
  fc.assert(isItself, { seed: 1, numRuns: 1000 });
});
