import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { KiB, MiB, manyFiles } from "../capture/specimens.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { mountCaseFolding, mountImage, mountTmpfs, remount } from "../support/mounts.js";
import { directoryOnly, lose, open, refusal, sandbox, write } from "../support/sandbox.js";

/** Expects `call` to fail and to leave no trace in the workspace or in the store's lists. */
async function failsCleanly({ store, ws }, call, code) {
  const everything = async () => ({
    disk: [readDisk(ws.path), readDisk(ws.statePath)],
    homes: fs.readdirSync(join(store.path, "workspaces")),
    lists: [await store.workspaces.list(), await store.snapshots.list(), await ws.undoPoints()],
  });
  const before = await everything();
  const error = await refusal(call(), code);
  expect(await everything()).toEqual(before);
  return error;
}

/** A workspace with unsaved work, some way from the snapshot `saved`. */
async function movedOn(settings) {
  const box = await sandbox({ a: "saved", large: noise(2 * MiB, 1), z: "saved" }, settings);
  const [original, saved] = [readDisk(box.ws.path), (await box.ws.snapshot()).id];
  const [pack] = fs.readdirSync(join(box.store.path, "packs"));
  write(box.ws.path, { a: "later", large: "later" });
  await box.ws.snapshot();
  write(box.ws.path, { z: "unsaved" });
  return { ...box, original, saved, pack: join(box.store.path, "packs", pack) };
}

describe("a full disk", () => {
  test("under the workspace fails a revert or fork cleanly, until there is room", async (context) => {
    directoryOnly(context);
    const mount = mountTmpfs(context);
    const box = await movedOn({ path: join(mount, "ws") });
    const fork = () => box.store.workspaces.create({ from: box.saved, path: join(mount, "deep/fork") });
    remount(mount, "size=1m");
    for (const call of [() => box.ws.revert(box.saved), fork]) {
      expect((await failsCleanly(box, call, "IO")).details).toMatchObject({ errno: "ENOSPC", path: "large" });
    }
    expect(fs.readdirSync(mount)).toEqual(["ws"]);
    remount(mount, "size=8m");
    await box.ws.revert(box.saved);
    expect([readDisk(box.ws.path), readDisk((await fork()).path)]).toEqual([box.original, box.original]);
  });

  test("under the store fails a snapshot, and a revert that could keep no undo point", async (context) => {
    directoryOnly(context);
    const mount = mountTmpfs(context, { size: "2m" });
    const store = await open(join(mount, "store"));
    const ws = await store.workspaces.create({ path: join((await sandbox()).root, "ws") });
    write(ws.path, { large: noise(3 * MiB, 1) });
    for (const call of [() => ws.snapshot(), () => ws.revert(null)]) {
      expect((await failsCleanly({ store, ws }, call, "IO")).details.errno).toBe("ENOSPC");
      expect(fs.readdirSync(join(store.path, "packs"))).toEqual([]);
    }
    remount(mount, "size=8m");
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  });
});

describe.for([
  ["has a flipped byte", (pack, bytes) => fs.writeFileSync(pack, bytes.with(MiB, bytes[MiB] ^ 1))],
  ["is cut short", (pack) => fs.truncateSync(pack, MiB)],
  ["is missing", (pack) => fs.rmSync(pack)],
])("a pack that %s", ([, damage]) => {
  test("fails revert, fork and view by path, until it is whole again", async () => {
    const { pack, saved, original, store: writer } = await movedOn();
    const bytes = fs.readFileSync(pack);
    damage(pack, bytes);
    const store = await open(writer.path);
    const ws = await store.workspaces.get("main");
    for (const call of [
      () => ws.revert(saved),
      () => store.workspaces.create({ from: saved }),
      () => readSnapshot(store, saved),
    ]) {
      expect(["", "large"]).toContain((await failsCleanly({ store, ws }, call, "CORRUPT_DATA")).details.path);
    }
    fs.writeFileSync(pack, bytes);
    await ws.revert(saved);
    expect(readDisk(ws.path)).toEqual(original);
  });
});

test("a swap that is refused in the state takes back that of the files", async (context) => {
  const store = await open(join(mountImage(context, "ext4", [], { megabytes: 16 }), "store"));
  const ws = await store.workspaces.create();
  write(ws.path, { "d/a": "saved", "gone/b": "saved" });
  const saved = await ws.snapshot();
  fs.rmSync(join(ws.path, "gone"), { recursive: true });
  write(ws.path, { "d/a": "edited", "d/new": "edited" });
  write(ws.statePath, { a: "edited", immutable: "edited" });
  execFileSync("chattr", ["+i", join(ws.statePath, "immutable")]);
  expect((await failsCleanly({ store, ws }, () => ws.revert(saved.id), "IO")).details.path).toBe("immutable");
});

test("a failed revert does not turn a lost directory into an empty one", async () => {
  const { ws, saved } = await movedOn();
  lose(ws);
  await refusal(ws.revert(saved, { freeze: () => Promise.reject(new Error("no")) }), "ABORTED");
  expect((await refusal(ws.snapshot(), "IO")).details.reason).toBe("missing-directory");
});

describe.for([0, 2])("cancelling with %i threads leaves nothing behind", (threads) => {
  test("in any phase of a snapshot, revert or fork", async () => {
    const box = await sandbox({ ...manyFiles(100), large: noise(33 * MiB, 1) }, { store: { threads } });
    const { root, store, ws } = box;
    const saved = (await ws.snapshot()).id;
    write(ws.path, { large: noise(17 * MiB, 2), "d0/f0": noise(KiB, 3) });
    const path = join(root, "deep/fork");
    const traces = () => [fs.readdirSync(root), fs.readdirSync(join(store.path, "packs"))];
    const before = traces();

    for (const [call, phases] of [
      [(options) => ws.snapshot(options), ["scan", "read"]],
      [(options) => ws.revert(saved, options), ["scan", "read", "write"]],
      [(options) => ws.fork({ path, ...options }), ["scan", "write"]],
      [(options) => store.workspaces.create({ from: saved, path, ...options }), ["write"]],
    ]) {
      for (const stopAt of phases) {
        const controller = new AbortController();
        const onProgress = ({ phase }) => phase === stopAt && controller.abort();
        await failsCleanly(box, () => call({ signal: controller.signal, onProgress }), "ABORTED");
        expect(traces()).toEqual(before);
      }
    }
    const { id } = await ws.snapshot();
    expect(await readSnapshot(store, id)).toEqual(readDisk(ws.path));
  });
});

describe("on a filesystem that folds case", () => {
  test.for([
    [{ README: "1", readme: "2" }, ["README", "readme"]],
    [{ "d/É": "1", "d/é": "2" }, ["d/É", "d/é"]],
    [{ "Src/a": "1", "src/b": "2" }, ["Src", "src"]],
  ])("%j is refused, naming both", async ([files, paths], context) => {
    directoryOnly(context);
    const mount = mountCaseFolding(context);
    const { store, ws: source } = await sandbox(files);
    const from = (await source.snapshot()).id;
    const ws = await store.workspaces.create({ path: join(mount, "ws") });
    write(ws.path, { mine: "unsaved" });
    const path = join(mount, "fork");
    for (const call of [
      () => ws.revert(from),
      () => store.workspaces.create({ from, path }),
      () => source.fork({ path }),
    ]) {
      expect((await failsCleanly({ store, ws }, call, "UNSUPPORTED")).details.paths.sort()).toEqual(paths);
    }
  });

  test("a name that differs in case alone is reverted", async (context) => {
    const mount = mountCaseFolding(context);
    const { store, ws: source } = await sandbox({ README: "saved" });
    const ws = await store.workspaces.create({ path: mount });
    write(mount, { readme: "edited" });
    await ws.revert((await source.snapshot()).id);
    expect(texts(readDisk(mount))).toEqual({ README: "saved" });
  });
});
