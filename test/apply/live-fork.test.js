/** A fork of the live files has those for its base, unsaved work included. */
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { refusal, sandbox, write } from "../support/sandbox.js";
import { lines, save, textIn } from "./support.js";

async function withUnsaved(files, settings) {
  const made = await sandbox({ text: lines(), keep: "kept" }, settings);
  const base = await made.ws.snapshot();
  write(made.ws.path, files);
  return { ...made, base };
}

const pathsOf = ({ changes }) => changes.map(({ path }) => path);

test("what the fork does to the unsaved work comes back, also after a gc", async () => {
  const { store, ws, base } = await withUnsaved({ text: lines({ 1: "bug" }), draft: "begun\n" });
  const fork = await ws.fork();
  const theirs = await save(fork, { text: lines(), draft: "finished\n" });
  write(ws.path, { text: lines({ 1: "bug", 9: "mine" }) });
  await store.gc();
  expect(await ws.apply(theirs.id)).toMatchObject({ base: base.id });
  expect([textIn(ws, "text"), textIn(ws, "draft")]).toEqual([lines({ 9: "mine" }), "finished\n"]);
});

test.for([true, false])("what the source has taken back stays so (saved since: %s)", async (isSaved) => {
  const { ws } = await withUnsaved({ text: lines({ 1: "debug" }), scratch: "" });
  fs.rmSync(join(ws.path, "keep"));
  const fork = await ws.fork();
  fs.rmSync(join(ws.path, "scratch"));
  write(ws.path, { text: lines(), keep: "kept" });
  if (isSaved) await ws.snapshot();
  expect(pathsOf(await ws.apply((await save(fork, { new: "" })).id))).toEqual(["new"]);
});

test("the unsaved work comes along once the source has been reverted", async () => {
  const { ws, base } = await withUnsaved({ draft: "" });
  const theirs = await save(await ws.fork(), { new: "" });
  await ws.revert(base.id);
  expect(pathsOf(await ws.apply(theirs.id))).toEqual(["draft", "new"]);
});

test("each fork has its own base, and two have the earlier one", async () => {
  const { ws } = await withUnsaved({ draft: "" });
  const early = await ws.fork();
  fs.rmSync(join(ws.path, "draft"));
  const late = await ws.fork();
  write(ws.path, { draft: "" });
  const [one, two] = [await save(early, { one: "" }), await save(late, { two: "" })];
  expect(pathsOf(await ws.apply(two.id, { dryRun: true }))).toEqual(["two"]);
  expect(pathsOf(await late.apply(one.id))).toEqual(["one"]);
});

test("a large snapshot under a little unsaved work is no obstacle", async () => {
  const { ws } = await withUnsaved({ large: Buffer.alloc(40 << 20, 1) });
  await ws.snapshot();
  write(ws.path, { draft: "begun" });
  const fork = await ws.fork();
  // This one has no stat cache yet.
  const second = await fork.fork();
  expect(pathsOf(await fork.apply((await save(second, { draft: "finished" })).id))).toEqual(["draft"]);
  expect(pathsOf(await ws.apply((await fork.snapshot()).id))).toEqual(["draft"]);
});

test.for([
  ["it was too much to keep", { large: Buffer.alloc(40 << 20, 1) }, {}],
  ["the workspace keeps no unsaved work", {}, { undoLimit: 0 }],
  ["the fork is gone", {}, {}],
])("the call asks for a base if %s", async ([why, files, settings]) => {
  const { store, ws, base } = await withUnsaved({ draft: "", ...files }, settings);
  const fork = await ws.fork();
  const theirs = await save(fork, { new: "" });
  if (why === "the fork is gone") await store.workspaces.destroy(fork.id, { deleteFiles: true });
  const error = await refusal(ws.apply(theirs.id), "INVALID_ARGUMENT");
  expect(error).toMatchObject({
    details: { reason: "needs-base" },
    message: expect.stringMatching(/unsaved work/),
  });
  expect(pathsOf(await ws.apply(theirs.id, { base: base.id }))).toEqual(["new"]);
});

test("a fork with nothing unsaved but excluded files stores nothing, and need not outlive its snapshot", async () => {
  const { store, ws } = await withUnsaved({ ".env": "secret" }, { exclude: [".env"] });
  const packs = () => fs.readdirSync(join(store.path, "packs"));
  const before = packs();
  const fork = await ws.fork();
  expect(packs()).toEqual(before);
  const theirs = await save(fork, { new: "" });
  await store.workspaces.destroy(fork.id, { deleteFiles: true });
  expect(pathsOf(await ws.apply(theirs.id))).toEqual(["new"]);
});
