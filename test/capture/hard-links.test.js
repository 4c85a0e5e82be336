import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { directoryOnly, sandbox, write } from "../support/sandbox.js";
import { nextTick } from "./specimens.js";

/** A workspace in which a/1, m/2 and z/3 are one file. */
async function linked(settings) {
  const box = await sandbox({ "a/1": "shared", "m/": "", "z/": "" }, settings);
  const at = (path) => join(box.ws.path, path);
  for (const name of ["m/2", "z/3"]) fs.linkSync(at("a/1"), at(name));
  await nextTick(box.root);
  return { ...box, at };
}

test.for([
  ["writing through one name", (at) => fs.appendFileSync(at("m/2"), "!")],
  ["a chmod of one name", (at) => fs.chmodSync(at("z/3"), 0o700)],
  ["deleting the first name", (at) => fs.rmSync(at("a/1"))],
  ["deleting all names but one", (at) => [fs.rmSync(at("a/1")), fs.rmSync(at("z/3"))]],
  ["adding a new first name", (at) => fs.linkSync(at("z/3"), at("0"))],
  ["adding a name in a new directory", (at) => [fs.mkdirSync(at("n")), fs.linkSync(at("z/3"), at("n/4"))]],
  ["renaming the first name's directory", (at) => fs.renameSync(at("a"), at("y"))],
  ["moving the first name's directory out", (at) => execFileSync("mv", [at("a"), at("../outside")])],
  [
    "replacing one name by a copy",
    (at) => [fs.rmSync(at("m/2")), fs.cpSync(at("a/1"), at("m/2"), { preserveTimestamps: true })],
  ],
])("a group is saved and restored both ways after %s", async ([, edit]) => {
  const { store, ws, at } = await linked();
  const before = [readDisk(ws.path), await ws.snapshot()];
  edit(at);
  const after = [readDisk(ws.path), await ws.snapshot()];

  for (const [reading, { id, digest }] of [before, after]) {
    expect(await readSnapshot(store, id)).toEqual(reading);
    await ws.revert(id);
    expect(readDisk(ws.path)).toEqual(reading);
    expect((await ws.snapshot()).digest).toBe(digest);
  }
});

test("names that are excluded or outside do not count", async (context) => {
  directoryOnly(context);
  const { root, store, ws, at } = await linked({ exclude: ["a", "m"] });
  fs.linkSync(at("z/3"), join(root, "outside"));
  const { "z/3": entry } = await readSnapshot(store, (await ws.snapshot()).id);
  expect(entry.content).toBe("shared");
  expect(entry).not.toHaveProperty("hardLink");
});

test("reverting one name leaves the edit in the others", async () => {
  const { store, ws } = await linked();
  const saved = await ws.snapshot();
  write(ws.path, { "a/1": "edited" });
  await ws.revert(saved.id, { paths: ["m"], touch: false });
  expect(texts(readDisk(ws.path))).toEqual({ "a/1": "edited", "m/2": "shared", "z/3": "edited" });
  expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
});

test("a write to a file while a revert gives it another name is seen under both", async (context) => {
  directoryOnly(context);
  const { store, ws, at } = await linked();
  write(ws.path, { "m/other": "text" });
  const saved = await ws.snapshot();
  fs.rmSync(at("m"), { recursive: true });
  let writes = 0;
  const onProgress = ({ phase }) => phase === "write" && writes++ === 0 && write(ws.path, { "a/1": "edited" });
  await ws.revert(saved.id, { onProgress });

  expect(texts(readDisk(ws.path))["a/1"]).toBe("edited");
  expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
});

test("a new name for a file that a revert has touched joins its group", async () => {
  const { store, ws } = await sandbox({ a: "saved" });
  const first = await ws.snapshot();
  write(ws.path, { a: "edited" });
  await ws.revert(first.id, { touch: true });
  fs.linkSync(join(ws.path, "a"), join(ws.path, "b"));
  const fork = await store.workspaces.create({ from: (await ws.snapshot()).id });
  expect(readDisk(fork.path).b.hardLink).toBe("a");
});
