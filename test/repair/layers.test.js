import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cachedLayers, forked, sh } from "../overlay/support.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { write } from "../support/sandbox.js";

const TREE = `mkdir -p d/e; echo text > d/file; ln -s d/file link; echo one > a; ln a b; mkfifo fifo
  head -c 600000 /dev/urandom > large; truncate -s 3M sparse; echo end >> sparse`;
const SOUND = { ok: true, problems: [] };
const keepingTime = (path, script) =>
  `touch ../time; touch -hr ${path} ../time; ${script}; touch -hr ../time ${path}; rm ../time`;
const poke = (path, at) => keepingTime(path, `printf ZZ | dd of=${path} bs=1 seek=${at} conv=notrunc 2>&1`);
const filesOf = (store, { key }) => join(store.path, "layers", key, "files");

test.for([
  ["a byte", poke("d/file", 1)],
  ["a byte of a large file", poke("large", 500_000)],
  ["a byte in a hole", poke("sparse", 1_000_000)],
  ["a length", keepingTime("large", "echo >> large")],
  ["a mode", "chmod 4755 d/file"],
  ["an owner", "chown 7 d"],
  ["a time", "touch d/file"],
  ["an xattr", "setfattr -n user.x -v 1 d/file"],
  ["a symlink", keepingTime("link", "ln -sfn a link")],
  ["a type", "rm fifo; mkdir fifo"],
  ["a hard link", "rm b; cp -p a b"],
  ["a missing file", "rm large"],
  ["an extra file", keepingTime("d/e", "touch d/e/extra")],
  ["the tree that it names", `sed -i -E 's/("roots":".{8})..../\\1abcd/' ../layer.json`],
  ["the list of hard links", "echo '[]' > ../links.json"],
])("%s changed in a cached layer is found and mended", async ([, script], context) => {
  const { store, ws, base, fork } = await forked(context, TREE);
  write(ws.path, { unsaved: "work" });
  const before = readDisk(ws.path);
  expect(await store.verify({ full: true })).toEqual(SOUND);
  sh(filesOf(store, cachedLayers(store)[0]), script);
  const { problems } = await store.verify({ full: true });
  expect(problems).toMatchObject([{ message: expect.stringContaining("cached layer") }]);
  expect(await store.repair()).toMatchObject(SOUND);
  expect(await store.verify({ full: true })).toEqual(SOUND);
  expect(readDisk((await fork(base.id)).path)).toEqual(await readSnapshot(store, base.id));
  expect(readDisk(ws.path)).toEqual(before);
});

test.for([
  ["a lost whiteout", 1, "rm link"],
  ["a byte below", 0, poke("large", 5)],
])("%s is found in a stack, also once the lower tree is gone", async ([, depth, script], context) => {
  const { store, plain, base, fork } = await forked(context, TREE);
  await store.workspaces.destroy("main", { deleteFiles: true });
  sh(plain.path, "rm link; rm -r d/e; echo new > d/e; chmod 700 d");
  const next = await plain.snapshot();
  await fork(next.id);
  expect(await store.verify({ full: true })).toEqual(SOUND);
  await store.snapshots.remove(base.id);
  await store.gc();
  expect(await store.verify({ full: true })).toEqual(SOUND);
  const layer = cachedLayers(store).find(({ below }) => below.length === depth);
  sh(filesOf(store, layer), script);
  expect((await store.verify({ full: true })).ok).toBe(false);
  expect(await store.repair()).toMatchObject(SOUND);
  expect(readDisk((await fork(next.id)).path)).toEqual(await readSnapshot(store, next.id));
});

test("a mount that is in use keeps its files, and stays a problem until it can be mounted again", async (context) => {
  const { store, ws, base, fork } = await forked(context, TREE);
  sh(filesOf(store, cachedLayers(store)[0]), poke("d/file", 0));
  const descriptor = openSync(join(ws.path, "a"), "r");
  try {
    expect((await store.repair()).problems).toMatchObject([{ message: expect.stringContaining('"main"') }]);
    expect((await store.verify()).ok).toBe(false);
    expect(readFileSync(join(ws.path, "large"))).toHaveLength(600_000);
    expect(readFileSync(join((await fork(base.id)).path, "d/file"), "utf8")).toBe("text\n");
  } finally {
    closeSync(descriptor);
  }
  expect(await store.repair()).toMatchObject(SOUND);
  expect(readFileSync(join(ws.path, "d/file"), "utf8")).toBe("text\n");
});

test("a layer stays while changes to hard-linked files depend on it", async (context) => {
  const { store, ws } = await forked(context, TREE);
  sh(ws.path, "echo more >> a");
  sh(filesOf(store, cachedLayers(store)[0]), poke("d/file", 0));
  expect(await store.repair()).toMatchObject({ ok: false, notes: [expect.stringContaining('"main"')] });
  await ws.snapshot();
  await store.workspaces.destroy("main", { deleteFiles: true });
  expect(await store.repair()).toMatchObject(SOUND);
});
