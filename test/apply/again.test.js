/** Which changes an apply brings: those that the workspace has not had yet. */
import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { describe, expect, test } from "vitest";
import { directoryOnly, open, refusal, write } from "../support/sandbox.js";
import { forked, save, textIn } from "./support.js";

const brought = async (ws, { id }, options) => (await ws.apply(id, options)).changes.map(({ path }) => path);

async function expectToAsk(ws, { id }, message) {
  const error = await refusal(ws.apply(id), "INVALID_ARGUMENT");
  expect(error.details.reason).toBe("needs-base");
  expect(error.message).toMatch(message);
}

/** The workspace has applied `one` and deleted what that brought. The fork has gone on to `two`. */
async function appliedOnce() {
  const made = await forked();
  const one = await save(made.fork, { one: "1" });
  await made.ws.apply(one.id);
  fs.rmSync(join(made.ws.path, "one"));
  return { ...made, one, two: await save(made.fork, { two: "2" }) };
}

describe("a second apply", () => {
  test("brings only the new work: after a snapshot, and in both kinds of fork", async () => {
    const { ws, one, two, forkOf } = await appliedOnce();
    const copy = await ws.fork();
    const later = await forkOf(await ws.snapshot(), "later");
    for (const each of [ws, copy, later]) {
      expect(await each.apply(one.id)).toMatchObject({ changes: [], undoPoint: null });
      expect(await each.apply(two.id)).toMatchObject({ base: one.id, changes: [{ path: "two" }] });
      expect(await brought(each, one)).toEqual([]);
    }
  });

  test("brings all after an undo or a revert to before the first, and not once that is taken back", async () => {
    const { ws, base, two } = await appliedOnce();
    const [dry, after] = [{ dryRun: true }, await save(ws, { own: "" })];
    await ws.undo();
    expect(await brought(ws, two, dry)).toEqual(["one", "two"]);
    await ws.revert(after.id);
    expect(await brought(ws, two, dry)).toEqual(["two"]);
    await ws.revert(base.id);
    expect(await brought(ws, two, dry)).toEqual(["one", "two"]);
    await ws.undo();
    await ws.revert(base.id, { paths: ["own"] });
    expect(await brought(ws, two, dry)).toEqual(["two"]);
  });

  test("conflicts again once an apply that changed no file is undone", async () => {
    const { ws, fork } = await forked();
    const { id } = await save(fork, { text: "theirs" });
    write(ws.path, { text: "ours" });
    await ws.apply(id, { onConflict: "ours" });
    expect(await brought(ws, { id })).toEqual([]);
    await ws.undo();
    await refusal(ws.apply(id), "APPLY_CONFLICT");
  });

  test("after one of some paths, brings the rest, and only what is new in those", async () => {
    const { ws, fork } = await forked();
    const one = await save(fork, { "src/a": "1", "docs/a": "1" });
    expect(await brought(ws, one, { paths: ["src"] })).toEqual(["src"]);
    await save(ws, { "src/a": "ours" });
    const two = await save(fork, { "src/b": "2" });
    expect(await brought(ws, two)).toEqual(["docs", "src/b"]);
    expect(textIn(ws, "src/a")).toBe("ours");
  });

  test("after one from a later base, brings what that passed over", async () => {
    const { ws, fork } = await forked();
    const [one, two] = [await save(fork, { one: "1" }), await save(fork, { two: "2" })];
    expect(await brought(ws, two, { base: one.id })).toEqual(["two"]);
    expect(await brought(ws, two)).toEqual(["one"]);
  });

  test("works in both directions, and asks where they have crossed", async () => {
    const { ws, fork } = await appliedOnce();
    expect(await brought(fork, await save(ws, { text: "main" }))).toEqual(["one", "text"]);
    expect(await brought(ws, await save(fork, { text: "fork" }))).toEqual(["text", "two"]);
    const [ours, theirs] = [await save(ws, { a: "" }), await save(fork, { b: "" })];
    await ws.apply(theirs.id);
    await fork.apply(ours.id);
    await expectToAsk(ws, await fork.snapshot(), /several common ancestors/);
  });

  test("knows of the first on another host, which has none of the snapshots between", async () => {
    const { root, store, ws, one, two } = await appliedOnce();
    await ws.snapshot();
    const [last, other] = [await ws.snapshot(), await open(join(root, "other"))];
    for (const { id } of [last, two, one]) {
      await exportImage(store, id, join(root, id));
      await importImage(other, join(root, id));
    }
    expect(await brought(await other.workspaces.create({ from: last.id }), two)).toEqual(["two"]);
  });
});

describe("removed snapshots", () => {
  test("between the ancestor and the two sides change nothing, nor does an applied branch", async () => {
    const { store, ws, base, fork, forkOf } = await appliedOnce();
    await store.workspaces.destroy(fork.id, { deleteSnapshots: true, deleteFiles: true });
    const other = await forkOf(base, "other");
    const removed = [await save(ws, { a: "" }), await save(other, { b: "" })];
    const [, last] = [await ws.snapshot(), await save(other, { c: "" })];
    for (const { id } of removed) await store.snapshots.remove(id);
    await store.gc();
    expect(await brought(ws, last)).toEqual(["b", "c"]);
  });

  test.for([true, false])("are asked for if the two parted there (saved since: %s)", async (isSaved) => {
    const { store, ws, base, forkOf } = await forked();
    const point = await save(ws, { shared: "" });
    const fork = await forkOf(point, "other");
    const theirs = await save(fork, { one: "" });
    if (isSaved) await ws.snapshot();
    await store.snapshots.remove(point.id, { reparent: true });
    await expectToAsk(ws, theirs, point.id.slice(0, 8));
    expect(await brought(ws, theirs, { base: base.id })).toEqual(["one"]);
    expect((await ws.apply((await save(fork, { two: "" })).id)).base).toBe(theirs.id);
  });

  test("are asked for if they were applied last", async () => {
    const { store, ws, one, two } = await appliedOnce();
    await store.snapshots.remove(one.id);
    await expectToAsk(ws, two, one.id.slice(0, 8));
  });
});

test("an unrelated snapshot needs a base, which may be the empty state", async () => {
  const { store, ws } = await forked();
  const stranger = await store.workspaces.create();
  const one = await save(stranger, { one: "" });
  await expectToAsk(ws, one, /no common ancestor/);
  expect(await brought(ws, one, { base: null })).toEqual(["one"]);
  expect((await ws.apply((await save(stranger, { two: "" })).id)).base).toBe(one.id);
});

test("two copies of a store that went on from one snapshot do not pass for one line", async (context) => {
  directoryOnly(context);
  const { root, store, base } = await forked();
  const ws = await store.workspaces.create({ name: "inside", from: base.id });
  await ws.snapshot();
  await store.close();
  fs.cpSync(join(root, "store"), join(root, "copy"), { recursive: true, preserveTimestamps: true });
  const [here, there] = [await open(join(root, "store")), await open(join(root, "copy"))];
  const [ours, theirs] = [await here.workspaces.get("inside"), await there.workspaces.get("inside")];
  await save(ours, { ours: "" });
  await theirs.snapshot();
  const last = await save(theirs, { theirs: "" });
  await exportImage(there, last.id, join(root, "image"));
  await importImage(here, join(root, "image"));
  await expectToAsk(ours, last, /no longer be traced/);
});
