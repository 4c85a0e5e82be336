import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { mountImage } from "../support/mounts.js";
import { collect, DRIVER, directoryOnly, open, sandbox, summary, write } from "../support/sandbox.js";
import { manyFiles, nextTick, setMtime } from "./specimens.js";

/** How many bytes a call sets out to read from files. */
async function bytesRead(call) {
  let bytes = 0;
  await call({
    onProgress: ({ phase, total }) => {
      if (phase === "read") bytes = total;
    },
  });
  return bytes;
}

const readBySnapshot = (ws, options) => bytesRead((call) => ws.snapshot({ ...call, ...options }));

describe("a file is not read again", () => {
  test("unless it has changed, or a rescan is asked for", async () => {
    const { root, store, ws } = await sandbox({ a: "1", "d/b": "22", "d/e/c": "4444" });
    await nextTick(root);
    expect(await readBySnapshot(ws)).toBe(7);
    expect(await readBySnapshot(ws)).toBe(0);
    write(ws.path, { "d/b": "88888888" });
    await nextTick(root);
    expect(await readBySnapshot(ws)).toBe(8);
    expect(await readBySnapshot(await (await open(store.path)).workspaces.get("main"))).toBe(0);
    expect(await readBySnapshot(ws, { rescan: true })).toBe(13);
  });

  test("after a revert that left it alone", async () => {
    const { root, ws } = await sandbox({ ...manyFiles(300), "d0/edited": "1" });
    await nextTick(root);
    const first = await ws.snapshot();
    write(ws.path, { "d0/edited": "22" });
    await ws.snapshot();
    await ws.revert(first.id);
    expect(await readBySnapshot(ws)).toBe(1);
  });

  test("once a look at the changes has found it the same", async () => {
    const { root, ws } = await sandbox({ a: "123" });
    await ws.snapshot();
    fs.chmodSync(join(ws.path, "a"), fs.statSync(join(ws.path, "a")).mode);
    await nextTick(root);
    const look = (call) => collect(ws.changes(call));
    expect([await bytesRead(look), await bytesRead(look)]).toEqual([3, 0]);
  });
});

describe.for([
  ["a rewrite at the same size and mtime", (f) => [fs.writeFileSync(f, "new"), setMtime(f, 1)]],
  [
    "a swap with its like",
    (f) => [fs.renameSync(f, `${f}~`), fs.renameSync(`${f}2`, f), fs.renameSync(`${f}~`, `${f}2`)],
  ],
  ["a chmod", (f) => fs.chmodSync(f, 0o700)],
  ["an xattr", (f) => setXattr(f, "user.x", "1")],
  ["a directory's xattr", (f) => setXattr(join(f, ".."), "user.x", "1")],
  ["a change to a directory", (f) => [fs.rmSync(f), write(f, { inner: "" })]],
  ["a change to a symlink", (f) => [fs.rmSync(f), fs.symlinkSync("old", f)]],
  [
    "a change of its directory to a file",
    (f) => [fs.rmSync(join(f, ".."), { recursive: true }), fs.writeFileSync(join(f, ".."), "")],
  ],
  ["a deletion", (f) => fs.rmSync(f)],
])("%s", ([, edit]) => {
  test("is saved and reverted, even after a look has refreshed the cache", async () => {
    const { root, store, ws } = await sandbox({ "d/f": "old", "d/f2": "two" });
    for (const name of ["d/f", "d/f2"]) setMtime(join(ws.path, name), 1);
    await nextTick(root);
    const [original, first] = [readDisk(ws.path), await ws.snapshot()];
    edit(join(ws.path, "d/f"));
    await nextTick(root);

    const changes = await summary(ws.changes());
    expect(changes).not.toEqual([]);
    expect(await summary(ws.changes())).toEqual(changes);
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
    await ws.revert(first.id);
    expect(readDisk(ws.path)).toEqual(original);
  });
});

test.for([
  ["a new name", (d) => write(d, { new: "" })],
  ["a new directory", (d) => fs.mkdirSync(join(d, "new"))],
  ["a renamed directory", (d) => fs.renameSync(join(d, "e"), join(d, "f"))],
  ["an xattr", (d) => setXattr(d, "user.note", "x")],
])("%s is seen in a directory that keeps its mtime", async ([, change]) => {
  const { root, store, ws } = await sandbox({ "d/a": "1", "d/e/b": "2" });
  setMtime(join(ws.path, "d"), "1000");
  await nextTick(root);
  const fork = await store.workspaces.create({ from: (await ws.snapshot()).id });
  await nextTick(root);
  await fork.snapshot();
  for (const each of [ws, fork]) {
    change(join(each.path, "d"));
    setMtime(join(each.path, "d"), "1000");
    await nextTick(root);
    expect(await readSnapshot(store, (await each.snapshot()).id)).toEqual(readDisk(each.path));
  }
});

test("records that name what gc has taken only cost a reading", async () => {
  const { root, store, ws } = await sandbox({ "d/a": "1", "d/b": "2" });
  const first = await ws.snapshot();
  write(ws.path, { "d/a": "3" });
  await nextTick(root);
  const second = await ws.snapshot();
  await ws.revert(first.id, { undo: false });
  await store.snapshots.remove(second.id);
  await store.gc({ thorough: true });

  write(ws.path, { "d/a": "3" });
  const reopened = await open(store.path);
  const third = await (await reopened.workspaces.get("main")).snapshot();
  expect(await readSnapshot(reopened, third.id)).toEqual(readDisk(ws.path));
});

describe("where timestamps are whole seconds", () => {
  /** Repeats `scenario` until all its writes to `d/f` have fallen within one second, so that no stat can tell. */
  async function withinOneTick(context, scenario) {
    const mount = mountImage(context, "ext4", ["-I", "128"], { megabytes: 64 });
    // An overlay's files lie in the store.
    const store = DRIVER === "overlay" ? await open(join(mount, "store")) : (await sandbox()).store;
    await vi.waitUntil(
      async () => {
        const ws = await store.workspaces.create({ path: fs.mkdtempSync(join(mount, "ws")) });
        write(ws.path, { "d/f": "old" });
        const { path } = await scenario(store, ws);
        const before = fs.statSync(join(path, "d/f"));
        fs.writeFileSync(join(path, "d/f"), "new");
        const after = fs.statSync(join(path, "d/f"));
        if (before.ctimeMs !== after.ctimeMs || before.mtimeMs !== after.mtimeMs) return false;
        // By now the file is older than the clock, and a record that had lost its doubt would be believed.
        await nextTick(mount);
        const saved = await (await store.workspaces.find(path)).snapshot();
        expect(texts(await readSnapshot(store, saved.id))["d/f"]).toBe("new");
        return true;
      },
      { timeout: 120_000 },
    );
  }

  test("a rewrite within the second of a snapshot is seen, although the cache was rewritten", (context) =>
    withinOneTick(context, async (_, ws) => {
      await ws.snapshot();
      write(ws.path, { "d/other": "" });
      await ws.snapshot();
      await collect(ws.changes());
      return ws;
    }));

  test("a name added within the second of a snapshot is seen", async (context) => {
    directoryOnly(context);
    const mount = mountImage(context, "ext4", ["-I", "128"], { megabytes: 64 });
    const { store } = await sandbox();
    await vi.waitUntil(
      async () => {
        const ws = await store.workspaces.create({ path: fs.mkdtempSync(join(mount, "ws")) });
        fs.mkdirSync(join(ws.path, "d/first"), { recursive: true });
        const changedAt = () => fs.statSync(join(ws.path, "d")).ctimeMs;
        const before = changedAt();
        await ws.snapshot();
        fs.mkdirSync(join(ws.path, "d/second"));
        if (changedAt() !== before) return false;
        await nextTick(mount);
        expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
        return true;
      },
      { timeout: 120_000 },
    );
  });

  test("a rewrite within the second of a revert is seen", (context) =>
    withinOneTick(context, async (_, ws) => {
      const saved = await ws.snapshot();
      fs.rmSync(join(ws.path, "d"), { recursive: true });
      await ws.revert(saved.id);
      return ws;
    }));

  test("a rewrite within the second of a fork is seen", (context) =>
    withinOneTick(context, async (store, ws) =>
      store.workspaces.create({ from: (await ws.snapshot()).id, path: `${ws.path}-fork` }),
    ));
});
