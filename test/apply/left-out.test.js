/** What an apply cannot bring, because one side leaves it out, is still to come. */
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { refusal, write } from "../support/sandbox.js";
import { forked, lines, save, textIn } from "./support.js";

const pathsOf = ({ changes }) => changes.map(({ path }) => path);
const remove = ({ path }, name) => fs.rmSync(join(path, name), { recursive: true });

test("what the workspace excluded comes once it no longer does, after snapshots and applies too", async () => {
  const { ws, fork } = await forked({ text: lines(), old: "" });
  await ws.update({ exclude: ["gen/", "old"] });
  remove(fork, "old");
  const one = await save(fork, { "gen/x": "work", one: "" });
  expect((await ws.apply(one.id)).kept.map(({ path }) => path)).toEqual(["gen", "old"]);
  remove(ws, "one");
  await ws.snapshot();
  await ws.apply((await save(fork, { two: "" })).id);
  await ws.update({ exclude: [] });
  const three = await save(fork, { "gen/y": "" });
  expect(pathsOf(await ws.apply(three.id))).toEqual(["gen", "old"]);
  expect(textIn(ws, "gen/x")).toBe("work");
  expect(await ws.apply(three.id)).toMatchObject({ base: three.id, changes: [] });
});

test("the fork does not take it for deleted", async () => {
  const { ws, fork } = await forked();
  await ws.update({ exclude: ["gen/"] });
  await ws.apply((await save(fork, { "gen/x": "work" })).id);
  await ws.update({ exclude: [] });
  expect(pathsOf(await fork.apply((await save(ws, { own: "" })).id))).toEqual(["own"]);
});

test("its base is needed only once it is no longer excluded", async () => {
  const { store, ws, base, fork } = await forked();
  const zero = await save(fork, { zero: "" });
  await ws.apply(zero.id);
  await ws.update({ exclude: ["gen/"] });
  await ws.apply((await save(fork, { "gen/x": "" })).id);
  await store.snapshots.remove(zero.id);
  const two = await save(fork, { two: "" });
  expect(pathsOf(await ws.apply(two.id))).toEqual(["two"]);
  await ws.update({ exclude: [] });
  expect((await refusal(ws.apply(two.id), "INVALID_ARGUMENT")).details.reason).toBe("needs-base");
  expect(pathsOf(await ws.apply(two.id, { base: base.id }))).toEqual(["gen"]);
});

test("what an applied snapshot excluded is measured from the base before it", async () => {
  const { ws, fork } = await forked({ dropped: "", edited: "1", deleted: "", other: "" });
  await fork.update({ exclude: ["dropped", "edited", "deleted"] });
  await ws.apply((await fork.snapshot()).id);
  remove(ws, "dropped");
  remove(fork, "deleted");
  await fork.update({ exclude: [] });
  expect((await ws.apply((await save(fork, { edited: "2" })).id)).changes).toMatchObject([
    { path: "deleted", kind: "deleted" },
    { path: "edited", kind: "modified" },
  ]);
});

test("files that were too large for the snapshot are named", async () => {
  const { ws, fork } = await forked({ data: "" }, { maxFileSize: 100 });
  const { id } = await save(fork, { data: "x".repeat(200), new: "x".repeat(200) });
  expect((await ws.apply(id)).kept).toMatchObject([
    { path: "data", reason: "too-large" },
    { path: "new", reason: "too-large" },
  ]);
});

test("a file is not deleted for a new name that the workspace excludes", async () => {
  const { ws, fork } = await forked({ "docs/notes": lines(), text: "" });
  await ws.update({ exclude: ["out/"] });
  remove(fork, "docs");
  const { id } = await save(fork, { "out/notes": lines() });
  const { details } = await refusal(ws.apply(id), "APPLY_CONFLICT");
  expect(details.conflicts).toEqual([{ path: "docs/notes", reason: "excluded" }]);
  expect(pathsOf(await ws.apply(id, { onConflict: "theirs", dryRun: true }))).toEqual(["docs"]);
  expect(pathsOf(await ws.apply(id, { onConflict: "markers" }))).toEqual([]);
});

test("a directory with excluded files in it is not emptied for a file", async () => {
  const { ws, fork } = await forked({ "e/.env": "secret", "e/y": "y" }, { exclude: [".env"] });
  remove(fork, "e");
  const { id } = await save(fork, { e: "file" });
  const { details } = await refusal(ws.apply(id), "APPLY_CONFLICT");
  expect(details.conflicts).toEqual([{ path: "e", reason: "excluded" }]);
  expect(await ws.apply(id, { onConflict: "theirs" })).toMatchObject({
    changes: [],
    conflicts: [{ resolution: "ours" }],
  });
  remove(ws, "e/.env");
  await ws.apply(id);
  expect(textIn(ws, "e")).toBe("file");
});

test("an undo leaves the paths that the apply did not write, and the active snapshot", async () => {
  const { ws, fork } = await forked({ text: lines(), mine: "" });
  const { id } = await save(fork, { text: lines({ 1: "theirs" }) });
  await ws.apply(id);
  const later = await save(ws, { mine: "later" });
  const descriptor = fs.openSync(join(ws.path, "db"), "w+");
  write(ws.path, { new: "" });
  const undone = await ws.undo().finally(() => fs.closeSync(descriptor));
  expect(undone).toMatchObject({ active: later.id, changes: [{ path: "text" }] });
  expect([textIn(ws, "text"), textIn(ws, "mine")]).toEqual([lines(), "later"]);
  expect(pathsOf(await ws.apply(id, { dryRun: true }))).toEqual(["text"]);
});

test("a revert of every path to the active snapshot forgets an apply, and an undo remembers it", async () => {
  const { ws, fork } = await forked();
  const { id } = await save(fork, { new: "" });
  await ws.apply(id);
  await ws.revert("@", { paths: ["."] });
  expect(pathsOf(await ws.apply(id, { dryRun: true }))).toEqual(["new"]);
  await ws.undo();
  expect((await ws.apply(id)).base).toBe(id);
});
