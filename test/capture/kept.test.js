import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readInodes, readSnapshot } from "../support/disk.js";
import { sandbox, summary } from "../support/sandbox.js";
import { KiB, MiB, SPECIMENS, writeSparse } from "./specimens.js";

describe.for(SPECIMENS)("%s", ([, make]) => {
  test("come back by view, revert and both kinds of fork", async (context) => {
    const { store, ws } = await sandbox();
    make(context, ws.path);
    const [original, inodes] = [readDisk(ws.path), readInodes(ws.path)];

    const saved = await ws.snapshot();
    expect(await readSnapshot(store, saved.id)).toEqual(original);
    const forks = [await store.workspaces.create({ from: saved.id }), await ws.fork()];
    expect(readInodes(ws.path)).toEqual(inodes);
    await ws.revert(null);
    expect(readDisk(ws.path)).toEqual({});
    await ws.revert(saved.id);

    for (const each of [ws, ...forks]) {
      expect(readDisk(each.path)).toEqual(original);
      expect(await each.unapplied()).toEqual([]);
      expect(await summary(each.changes())).toEqual([]);
      expect((await each.snapshot({ rescan: true })).digest).toBe(saved.digest);
    }
  });

  test("come back as state, by undo too", async (context) => {
    const { store, ws } = await sandbox();
    make(context, ws.statePath);
    const original = readDisk(ws.statePath);

    await ws.revert(null);
    expect(readDisk(ws.statePath)).toEqual({});
    await ws.undo();
    expect(readDisk(ws.statePath)).toEqual(original);

    const saved = await ws.snapshot();
    expect(await readSnapshot(store, saved.id, "state")).toEqual(original);
    expect(readDisk((await store.workspaces.create({ from: saved.id })).statePath)).toEqual(original);
  });
});

test("holes take no space in the store or in any copy", async () => {
  const { store, ws } = await sandbox();
  const [size, offset, island] = [64 * 1024 * MiB, 5 * 1024 * MiB + 3, noise(100 * KiB, 0)];
  writeSparse(join(ws.path, "disk"), size, [[offset, island]]);

  const saved = await ws.snapshot();
  expect(saved.stats.bytes).toBe(size);
  expect(saved.storedBytes).toBeLessThan(128 * KiB);
  for (const copy of [await store.workspaces.create({ from: saved.id }), await ws.fork()]) {
    const descriptor = fs.openSync(join(copy.path, "disk"), "r");
    const [stat, found] = [fs.fstatSync(descriptor), Buffer.alloc(island.length)];
    fs.readSync(descriptor, found, 0, found.length, offset);
    fs.closeSync(descriptor);
    expect(stat.size).toBe(size);
    expect(stat.blocks * 512).toBeLessThan(MiB);
    expect(found.equals(island)).toBe(true);
  }
});

describe.for([0, 2])("with %i threads", (threads) => {
  test("a directory too long for one page or one slice survives", async () => {
    const files = Object.fromEntries(Array.from({ length: 3100 }, (_, i) => [`d/${i}`, ""]));
    const { store, ws } = await sandbox(files, { store: { threads } });
    const fork = await store.workspaces.create({ from: (await ws.snapshot()).id });
    expect(readDisk(fork.path)).toEqual(readDisk(ws.path));
  });

  test("a file of several jobs survives, and an insertion stores little", async () => {
    const bytes = Buffer.concat([noise(17 * MiB, 0), Buffer.alloc(3 * MiB + 5), noise(17 * MiB, 1)]);
    const { store, ws } = await sandbox({ large: bytes, small: "text" }, { store: { threads } });
    const original = readDisk(ws.path);
    const first = await ws.snapshot();

    fs.writeFileSync(
      join(ws.path, "large"),
      Buffer.concat([bytes.subarray(0, MiB), noise(1, 0), bytes.subarray(MiB)]),
    );
    const edited = readDisk(ws.path);
    const second = await ws.snapshot();
    expect(second.storedBytes).toBeLessThan(MiB);

    expect(readDisk((await ws.fork()).path)).toEqual(edited);
    await ws.revert(first.id);
    expect(readDisk(ws.path)).toEqual(original);
    expect(readDisk((await store.workspaces.create({ from: second.id })).path)).toEqual(edited);
  });
});
