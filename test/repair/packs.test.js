import * as fs from "node:fs";
import { basename, join } from "node:path";
import { exportImage, importImage } from "varve";
import { describe, expect, test } from "vitest";
import { nextTick } from "../capture/specimens.js";
import { packsOf } from "../gc/packs.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { collect, open, refusal, sandbox, scratch, write } from "../support/sandbox.js";
import {
  A,
  affected,
  B,
  expectSound,
  flip,
  framesOf,
  overwrite,
  spoil,
  twoSnapshots,
  wipeFrames,
} from "./damage.js";

const MiB = 1024 * 1024;

async function readFile(store, id, path) {
  const view = await store.snapshots.view(id);
  return Buffer.from(await view.readFile(path).finally(() => view.close()));
}

function empty({ path }) {
  for (const name of fs.readdirSync(path)) fs.rmSync(join(path, name), { recursive: true });
}

test("repair leaves a sound store as it is", async () => {
  const { store } = await twoSnapshots();
  const before = [readDisk(join(store.path, "packs")), fs.readdirSync(store.path)];
  expect(await store.repair()).toEqual({
    ok: true,
    problems: [],
    healed: [],
    rebuilt: null,
    setAside: [],
    notes: [],
  });
  expect([readDisk(join(store.path, "packs")), fs.readdirSync(store.path)]).toEqual(before);
});

test("a damaged object is named, set aside, and healed from the workspace", async () => {
  const { store, first, second } = await twoSnapshots();
  const pack = spoil(store, B);
  const damagedBytes = fs.readFileSync(pack);
  expect((await store.verify()).ok).toBe(true);
  expect(affected(await store.verify({ full: true }))).toEqual([`${first.id} dir/b`, `${second.id} dir/b`]);

  const result = await store.repair();
  const kept = join(store.path, "damaged", basename(pack));
  expect(result).toMatchObject({ ok: true, healed: [first.id, second.id], rebuilt: null, setAside: [kept] });
  await expectSound(store);
  expect(await readFile(store, first.id, "dir/b")).toEqual(B);
  expect(fs.readFileSync(kept).equals(damagedBytes)).toBe(true);
  expect(await store.snapshots.list()).toHaveLength(2);
});

describe("what repair could not bring back is whole again after", () => {
  /** Leaves `dir/b` lost, with copies of the workspace and of both snapshots at hand. */
  async function withLoss() {
    const made = await twoSnapshots();
    const { root, store, ws, first, second } = made;
    const image = join(root, "image.varve");
    await exportImage(store, [second.id], image);
    fs.renameSync(join(ws.path, "dir/b"), join(root, "b"));
    spoil(store, B);
    const result = await store.repair();
    expect([result.ok, result.healed]).toEqual([false, []]);
    expect(affected(result)).toEqual([`${first.id} dir/b`, `${second.id} dir/b`]);
    expect(await readFile(store, first.id, "a")).toEqual(A);
    await refusal(readFile(store, first.id, "dir/b"), "CORRUPT_DATA");
    return { ...made, image };
  }

  test.for([
    ["an import", ({ store, image }) => importImage(store, image)],
    ["a repair from an image", ({ store, image }) => store.repair({ from: [image] })],
    [
      "a repair from a directory",
      ({ store }) => {
        const backup = scratch();
        write(backup, { "under another name": B });
        return store.repair({ from: [backup] });
      },
    ],
    [
      "a snapshot of another workspace",
      async ({ store }) => {
        const other = await store.workspaces.create();
        write(other.path, { elsewhere: B });
        await other.snapshot();
      },
    ],
    [
      "a snapshot of the file, though a look at the changes has seen it first",
      async ({ root, ws }) => {
        fs.renameSync(join(root, "b"), join(ws.path, "dir/b"));
        // Older than the scan, so that the index could be trusted for it.
        await nextTick(root);
        expect(await collect(ws.changes())).toEqual([]);
        await ws.revert("second");
        await ws.snapshot();
      },
    ],
  ])("%s", async ([, heal]) => {
    const made = await withLoss();
    await heal(made);
    await expectSound(made.store);
    expect(await readFile(made.store, made.first.id, "dir/b")).toEqual(B);
  });
});

test("a file that the index lists as unchanged is read again once its content is lost", async () => {
  const { root, store, ws } = await sandbox({ a: A });
  await nextTick(root);
  await ws.snapshot();
  spoil(store, A);
  fs.renameSync(ws.path, join(root, "away"));
  expect((await store.repair()).ok).toBe(false);
  fs.renameSync(join(root, "away"), ws.path);
  await ws.snapshot();
  await expectSound(store);
});

describe("damage that no object suffers from loses nothing:", () => {
  test.for([
    ["the header", (path) => flip(path, 0)],
    ["the header's version", (path) => flip(path, 9)],
    ["the index", (path) => flip(path, -60)],
    ["the trailer", (path) => flip(path, -1)],
    ["bytes added", (path) => fs.appendFileSync(path, "more")],
    ["the end cut off", (path) => fs.truncateSync(path, fs.statSync(path).size - 100)],
  ])("%s", async ([, damage]) => {
    const { store, ws, first, firstPack } = await twoSnapshots();
    const before = await readSnapshot(store, first.id);
    empty(ws);
    damage(firstPack);
    const message = expect.stringContaining(basename(firstPack, ".pack"));
    expect((await store.verify()).problems).toEqual([{ snapshot: null, area: null, path: null, message }]);
    expect(await store.repair()).toMatchObject({ ok: true, healed: [], setAside: [expect.any(String)] });
    await expectSound(store);
    expect(await readSnapshot(store, first.id)).toEqual(before);
  });

  test("a snapshot's record, which is written again", async () => {
    const { store, first, firstPack } = await twoSnapshots();
    wipeFrames(firstPack, "record");
    expect((await store.verify()).problems).toMatchObject([{ message: expect.stringContaining(first.id) }]);
    expect((await store.repair()).ok).toBe(true);
    await expectSound(store);
    await store.close();
    fs.rmSync(join(store.path, "catalog.db"));
    expect((await (await open(store.path)).repair()).rebuilt.recovered).toContain(first.id);
  });
});

test("a turned bit anywhere in a pack is found, and mended", async () => {
  const { root, store, ws } = await sandbox({ a: "text ".repeat(100), "dir/b": noise(100) });
  const { id } = await ws.snapshot();
  const before = await readSnapshot(store, id);
  await store.close();
  const { size } = fs.statSync(packsOf(store)[0]);
  for (let offset = 0; offset < size; offset += offset < 64 ? 5 : 71) {
    const path = join(root, `copy-${offset}`);
    fs.cpSync(store.path, path, { recursive: true });
    const copy = await open(path);
    flip(packsOf(copy)[0], offset);
    expect((await copy.verify({ full: true })).ok, `at ${offset}`).toBe(false);
    expect((await copy.repair()).problems, `at ${offset}`).toEqual([]);
    expect(await readSnapshot(copy, id)).toEqual(before);
    await copy.close();
  }
});

test.for([0, 2])(
  "frames are found past a broken one in a pack without an index, on %i threads",
  async (threads) => {
    const files = Object.fromEntries(Array.from({ length: 60 }, (_, i) => [`f${i + 10}`, noise(60_000, i)]));
    const { store, ws } = await sandbox(files, { store: { threads } });
    await ws.snapshot();
    empty(ws);
    const [pack] = packsOf(store);
    const { offset, length } = framesOf(pack)[1];
    const inFrame = fs.readFileSync(pack).subarray(offset, offset + length);
    const doomed = Object.keys(files).filter((name) => inFrame.includes(files[name]));
    overwrite(pack, offset, noise(length));
    flip(pack, -1);
    const { problems } = await store.repair();
    expect(doomed.length).toBeGreaterThan(0);
    expect(problems.map(({ path }) => path)).toEqual(doomed);
  },
);

test.for([
  ["its header", ({ offset }) => [offset, 16], 70],
  ["its last fifth", ({ offset, length }) => [offset + Math.floor(0.8 * length), Math.floor(length / 5)], 35],
])("objects are rescued from a frame that has lost %s", async ([, range, atLeast]) => {
  const files = Array.from({ length: 70 }, (_, i) => [`f${i + 10}`, noise(5000, i).toString("hex")]);
  const { store, ws } = await sandbox(Object.fromEntries(files));
  const { id } = await ws.snapshot();
  empty(ws);
  const [pack] = packsOf(store);
  const [offset, length] = range(framesOf(pack)[0]);
  overwrite(pack, offset, noise(length));
  expect((await store.verify({ full: true })).problems).toHaveLength(70);
  const lost = (await store.repair()).problems.map(({ path }) => path);
  const rescued = files.filter(([name]) => !lost.includes(name));
  expect(rescued.length).toBeGreaterThanOrEqual(atLeast);
  for (const [name, text] of rescued) expect(String(await readFile(store, id, name))).toBe(text);
});

test("damage to what nothing needs is reported, since a later snapshot would rely on it", async () => {
  const { store, ws } = await sandbox({ a: A });
  await ws.snapshot({ name: "gone" });
  await ws.revert(null, { undo: false });
  await store.snapshots.remove("gone");
  spoil(store, A);
  expect((await store.verify({ full: true })).problems).toMatchObject([{ snapshot: null }]);
  expect((await store.repair()).ok).toBe(true);
  write(ws.path, { a: A });
  expect(await readFile(store, (await ws.snapshot()).id, "a")).toEqual(A);
});

describe("a missing pack", () => {
  test("is made good from the workspace, directories, large files and state too", async () => {
    const { store, ws } = await sandbox(
      { large: noise(5 * MiB), "a/b/c": "text", left: "out" },
      { exclude: ["left"] },
    );
    write(ws.statePath, { memory: A });
    const { id } = await ws.snapshot();
    for (const path of packsOf(store)) fs.rmSync(path);
    expect(await store.repair()).toMatchObject({ ok: true, healed: [id], setAside: [] });
    await expectSound(store);
  });

  test("is made good by an import of a snapshot that the store lists, and whose parent has lost its pages", async () => {
    const { root, store, ws, second, firstPack, secondPack } = await twoSnapshots();
    await exportImage(store, ["first", "second"], join(root, "image"));
    const before = await readSnapshot(store, second.id);
    empty(ws);
    for (const pack of [firstPack, secondPack]) fs.rmSync(pack);
    expect((await store.repair()).ok).toBe(false);
    expect((await importImage(store, join(root, "image"))).added).toEqual([]);
    await expectSound(store);
    expect(await readSnapshot(store, second.id)).toEqual(before);
  });

  test("is taken in again if it turns up after a repair", async () => {
    const { root, store, ws, firstPack } = await twoSnapshots();
    empty(ws);
    fs.renameSync(firstPack, join(root, "pack"));
    expect((await store.repair()).ok).toBe(false);
    fs.renameSync(join(root, "pack"), firstPack);
    await refusal(store.gc(), "CORRUPT_DATA");
    expect((await store.repair()).healed).toHaveLength(2);
    await expectSound(store);
  });
});

test("a workspace whose active snapshot lacks a directory for good can be saved again", async () => {
  const { store, ws, first, second, secondPack } = await twoSnapshots();
  write(ws.path, { "dir/unsaved": "work" });
  const before = readDisk(ws.path);
  wipeFrames(secondPack, "page");
  const result = await store.repair();
  expect(affected(result)).toEqual([`${second.id} `]);
  expect(result.notes).toEqual([expect.stringContaining('"main"')]);
  expect(readDisk(ws.path)).toEqual(before);
  const saved = await ws.snapshot();
  expect([saved.parent, await readSnapshot(store, saved.id)]).toEqual([first.id, before]);
  await store.snapshots.remove(second.id);
  await expectSound(store);
});

test("a pause and an undo point are healed like snapshots", async () => {
  const { store, ws } = await sandbox({ a: A });
  await ws.revert(null);
  write(ws.path, { b: B });
  await ws.start();
  await ws.pause();
  for (const content of [A, B]) spoil(store, content);
  expect((await store.repair()).problems).toMatchObject([{ path: "a", message: expect.stringContaining("undo") }]);
  const backup = scratch();
  write(backup, { a: A });
  expect((await store.repair({ from: [backup] })).ok).toBe(true);
});

test("an image that is damaged elsewhere, or thin, gives what it has", async () => {
  const { root, store, ws, first, second, firstPack, secondPack } = await twoSnapshots();
  const [whole, thin] = [join(root, "whole"), join(root, "thin")];
  await exportImage(store, [first.id], whole);
  await exportImage(store, [second.id], thin, { since: first.id });
  flip(whole, fs.readFileSync(whole).indexOf(A.subarray(0, 64)));
  empty(ws);
  for (const pack of [firstPack, secondPack]) fs.rmSync(pack);
  expect(affected(await store.repair({ from: [thin, whole] }))).toEqual([`${first.id} a`, `${second.id} a`]);
});

test("repair is not held to the quota", async () => {
  const { store } = await twoSnapshots();
  spoil(store, A);
  expect((await (await open(store.path, { quotaBytes: 1 })).repair()).ok).toBe(true);
});

test("bad input and a cancelled call change nothing", async () => {
  const { root, store } = await twoSnapshots();
  spoil(store, A);
  write(root, { text: "no image" });
  const before = readDisk(join(store.path, "packs"));
  for (const options of [{ from: "image" }, { from: [{}] }, { from: [""] }, { dryrun: true }])
    await refusal(store.repair(options), "INVALID_ARGUMENT");
  await refusal(store.repair({ from: [join(root, "missing")] }), "IO");
  await refusal(store.repair({ from: [join(root, "text")] }), "INVALID_IMAGE");
  await refusal((await open(store.path, { readOnly: true })).repair(), "UNSUPPORTED");
  for (const call of [store.repair, store.verify]) {
    const controller = new AbortController();
    await refusal(call({ signal: controller.signal, onProgress: () => controller.abort() }), "ABORTED");
  }
  expect(readDisk(join(store.path, "packs"))).toEqual(before);
});
