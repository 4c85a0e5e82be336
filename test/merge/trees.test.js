import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, test } from "vitest";
import { applyLayer } from "../../src/layers/apply.ts";
import { walkTree } from "../../src/layers/diff.ts";
import { Scope } from "../../src/layers/encoding/paths.ts";
import { EMPTY_TREE, PLAIN_DIRECTORY } from "../../src/layers/entry.ts";
import { Layer } from "../../src/layers/layer.ts";
import { LinkCheck } from "../../src/layers/links.ts";
import { mergeTrees } from "../../src/layers/merge/trees.ts";

const NOW = 2_000_000_000_000;

class Memory {
  stored = new Map();
  reads = 0;
  async get(hash) {
    this.reads++;
    return this.stored.get(hash);
  }
  async put(bytes) {
    const hash = createHash("sha256").update(bytes).digest("latin1");
    this.stored.set(hash, bytes);
    return hash;
  }
}

const isBelow = (path, above) => path.startsWith(`${above}/`);
const byWalk = (a, b) => (a.replaceAll("/", "\0") < b.replaceAll("/", "\0") ? -1 : 1);

/** A model is `{ path: "TYPE CONTENT MODE" }`, of types "file", "symlink" and "directory". "linked" files share an inode. */
function build(objects, model, mtime = 1) {
  const [layer, paths] = [new Layer(), Object.keys(model).sort(byWalk)];
  for (const path of paths) {
    const [type, content, mode = "644"] = model[path].split(" ");
    const entry = {
      ...PLAIN_DIRECTORY,
      name: path.split("/").at(-1),
      link: "",
      mode: Number.parseInt(mode, 8),
      mtime,
    };
    const group = type === "linked" ? paths.filter((other) => model[other] === model[path]) : [];
    const file = { type: "file", size: 1, hash: content.padEnd(32), listed: false, link: group[1] ? group[0] : "" };
    if (type === "directory") layer.at(path).metadata = entry;
    else layer.set(path, { ...entry, ...(type === "symlink" ? { type, target: content } : file) });
  }
  return applyLayer(objects, EMPTY_TREE, layer);
}

async function read(objects, tree) {
  const model = {};
  for await (const { path, after } of walkTree(objects, tree))
    model[path] = `${after.type} ${after.target ?? after.hash?.trim() ?? "-"} ${after.mode.toString(8)}`;
  return model;
}

async function merge(base, ours, theirs, { paths, onConflict = "fail", objects = new Memory() } = {}) {
  const trees = {
    base: await build(objects, base, 1),
    ours: await build(objects, ours, 2),
    theirs: await build(objects, theirs, 3),
  };
  const rules = { scope: new Scope(paths), onConflict, now: NOW, mergeFile: async () => ({ conflict: "binary" }) };
  const merged = await mergeTrees(objects, trees, {
    ...rules,
    leavesOut: { ours: () => false, theirs: () => false },
    aboveLeftOut: new Set(),
  });
  await new LinkCheck(objects, () => true).check(merged.tree);
  const conflicts = merged.conflicts.map(({ path, reason }) => `${path} ${reason}`);
  return {
    model: await read(objects, merged.tree),
    conflicts,
    isOurs: merged.tree.hash === trees.ours.hash,
    merged,
  };
}

const DIRECTORY = "directory - 755";
const paths = fc
  .array(fc.constantFrom("a", "b", "c"), { minLength: 1, maxLength: 3 })
  .map((names) => names.join("/"));
const values = fc.oneof(
  fc.constantFrom(DIRECTORY, "directory - 700", "symlink x 777", "symlink y 777", "linked l 644", "linked m 644"),
  fc.tuple(fc.integer({ min: 1, max: 6 }), fc.constantFrom(644, 755)).map(([n, mode]) => `file ${n} ${mode}`),
);
const edits = fc.array(fc.tuple(paths, fc.oneof(values, fc.constant(null), fc.record({ from: paths }))), {
  maxLength: 6,
});

/** Each edit writes a path, deletes it, or moves a file there. */
function edit(start, steps) {
  const model = { ...start };
  for (const [path, step] of steps) {
    const value = step?.from ? model[step.from] : step;
    if (step?.from && (!value || value.startsWith("directory"))) continue;
    if (step?.from) delete model[step.from];
    if (!value?.startsWith("directory"))
      for (const other of Object.keys(model)) if (other === path || isBelow(other, path)) delete model[other];
    if (!value) continue;
    for (let above = path.slice(0, -2); above; above = above.slice(0, -2))
      if (!model[above]?.startsWith("dir")) model[above] = DIRECTORY;
    model[path] = value;
  }
  return model;
}

const triples = fc.tuple(edits, edits, edits, edits).map(([first, more, ours, theirs]) => {
  const base = edit({}, [...first, ...more]);
  return [base, edit(base, ours), edit(base, theirs)];
});
const plain = (model) => JSON.parse(JSON.stringify(model).replaceAll("linked", "file"));
const holds = (...parts) =>
  fc.assert(fc.asyncProperty(...parts), { numRuns: Number(process.env.VARVE_MERGE_ROUNDS ?? 200) });

test("where only one side has changed, or both alike, the result is that side", () =>
  holds(triples, async ([base, side]) => {
    expect(await merge(base, side, base)).toMatchObject({ isOurs: true, conflicts: [] });
    expect(await merge(base, side, side)).toMatchObject({ isOurs: true, conflicts: [] });
    const { model, conflicts } = await merge(base, base, side);
    expect([model, conflicts]).toEqual([plain(side), []]);
  }));

test("swapping the sides gives the same conflicts and the same files", () =>
  holds(triples, async ([base, ours, theirs]) => {
    const one = await merge(base, ours, theirs, { onConflict: "ours" });
    const other = await merge(base, theirs, ours, { onConflict: "theirs" });
    const sideless = ({ conflicts }) => conflicts.map((text) => text.replace(/-(us|them)/, "")).sort();
    expect(sideless(one)).toEqual(sideless(other));
    expect(one.model).toEqual(other.model);
  }));

test("without a conflict, no content that either side wrote is lost", () =>
  holds(triples, async ([base, ours, theirs]) => {
    const { model, conflicts } = await merge(base, ours, theirs);
    fc.pre(conflicts.length === 0);
    const contentOf = (value) => value?.split(" ")[1];
    for (const [path, value] of [...Object.entries(ours), ...Object.entries(theirs)]) {
      const isNew = !Object.values(base).map(contentOf).includes(contentOf(value));
      if (isNew && !value.startsWith("dir"))
        expect(Object.values(model).map(contentOf), path).toContain(contentOf(value));
    }
  }));

test("changes in different directories are both kept", () =>
  holds(triples, async ([base, ours, theirs]) => {
    const under = (top, model) => Object.entries(model).map(([path, value]) => [`${top}/${path}`, value]);
    const both = (a, b) =>
      Object.fromEntries([["x", DIRECTORY], ["y", DIRECTORY], ...under("x", a), ...under("y", b)]);
    const { model, conflicts } = await merge(both(base, base), both(ours, base), both(base, theirs));
    expect([model, conflicts]).toEqual([plain(both(ours, theirs)), []]);
  }));

test("with paths, those become theirs and all others stay", () =>
  holds(triples, paths, async ([base, , theirs], chosen) => {
    const { model } = await merge(base, base, theirs, { paths: [chosen] });
    for (const path of Object.keys({ ...base, ...theirs }).filter((each) => !isBelow(chosen, each)))
      expect(model[path], path).toBe(plain(path === chosen || isBelow(path, chosen) ? theirs : base)[path]);
  }));

const [ONE, TWO, THREE] = ["file 1 644", "file 2 644", "file 3 644"];

test.for([
  ["a mode and an edit", { a: ONE }, { a: "file 1 755" }, { a: TWO }, { a: "file 2 755" }],
  ["their rename and our edit", { a: ONE }, { a: TWO }, { b: "file 1 755" }, { b: "file 2 755" }],
  ["our rename and their edit", { a: ONE }, { b: ONE }, { a: TWO }, { b: TWO }],
  ["one rename, with an edit on one side", { a: ONE }, { b: TWO }, { b: ONE }, { b: TWO }],
  [
    "a deleted directory and a new file in it",
    { d: DIRECTORY, "d/a": ONE },
    { d: DIRECTORY, "d/a": ONE, "d/b": TWO },
    {},
    { d: DIRECTORY, "d/b": TWO },
  ],
  [
    "a renamed directory of equal files",
    { d: DIRECTORY, "d/a": ONE, "d/b": ONE },
    { d: DIRECTORY, "d/a": TWO, "d/b": ONE },
    { e: DIRECTORY, "e/a": ONE, "e/b": ONE },
    { e: DIRECTORY, "e/a": TWO, "e/b": ONE },
  ],
])("%s merge", async ([, base, ours, theirs, expected]) => {
  const { model, conflicts } = await merge(base, ours, theirs);
  expect([model, conflicts]).toEqual([expected, []]);
});

test.for([
  ["deleted-by-us", {}, { a: TWO }],
  ["deleted-by-them", { a: TWO }, {}],
  ["binary", { a: TWO }, { a: THREE }],
  ["mode", { a: "file 1 600" }, { a: "file 1 755" }],
  ["type", { a: TWO }, { a: DIRECTORY, "a/b": THREE }],
  ["type", { a: TWO }, { a: "symlink x 777" }],
  ["target", { a: "symlink x 777" }, { a: "symlink y 777" }],
  ["renamed", { b: ONE }, { c: ONE }],
  ["renamed", {}, { c: ONE }],
])("a conflict of the kind %s goes to the side that is named", async ([reason, ours, theirs]) => {
  for (const [onConflict, expected] of Object.entries({ ours, theirs })) {
    const { model, conflicts } = await merge({ a: ONE }, ours, theirs, { onConflict });
    expect([model, conflicts]).toEqual([expected, [`a ${reason}`]]);
  }
});

test("an edit does not follow a rename that has two candidates", async () => {
  expect((await merge({ a: ONE }, { a: TWO }, { b: ONE, c: ONE })).conflicts).toEqual(["a deleted-by-them"]);
});

test("ten changes read as many pages among 10,000 files as among 1,000", async () => {
  const readsAmong = async (count) => {
    const objects = new Memory();
    const name = (i) => `d${Math.floor(i / 1000)}/${Math.floor(i / 10) % 100}/${i % 10}`;
    const files = (value, from, length) => Array.from({ length }, (_, i) => [name(from + i), value]);
    const sides = [[], files(TWO, 0, 10), files(THREE, 500, 10)].map((changes) =>
      build(objects, Object.fromEntries([...files(ONE, 0, count), ...changes])),
    );
    const [base, ours, theirs] = await Promise.all(sides);
    objects.reads = 0;
    const leavesOut = { ours: () => false, theirs: () => false };
    await mergeTrees(
      objects,
      { base, ours, theirs },
      { scope: new Scope(), onConflict: "fail", now: NOW, leavesOut, aboveLeftOut: new Set() },
    );
    return objects.reads;
  };
  expect(await readsAmong(10_000)).toBe(await readsAmong(1000));
});
