import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Filler } from "../../stress/faults/fill.js";
import { inChild } from "../store/child.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { mountImage, mountTmpfs } from "../support/mounts.js";
import { open, refusal, scratch, write } from "../support/sandbox.js";
import { packBytes, saveNoise } from "./packs.js";

const DISKS = [
  ["tmpfs", (context) => mountTmpfs(context, { size: "24m" })],
  ["ext4", (context) => mountImage(context, "ext4", ["-m", "0"], { megabytes: 32 })],
  ["XFS", (context) => mountImage(context, "xfs")],
];

/** Only the store is on the disk. */
async function storeOn(disk) {
  const store = await open(join(disk, "store"));
  const ws = await store.workspaces.create({ name: "main", path: join(scratch(), "main") });
  return { store, ws, filler: new Filler(disk) };
}

function reserveBytes({ path }) {
  const pieces = fs.readdirSync(join(path, "reserve"));
  return pieces.reduce((sum, name) => sum + fs.statSync(join(path, "reserve", name)).size, 0);
}

/** One pack for each of `live`, in which that many bytes are needed and 400,000 are not. Returns what needs them. */
async function leaveSparsePacks({ store, ws }, live) {
  const lengths = live.map((length, index) => [`live${index}`, length]);
  const old = [];
  for (const [name, length] of lengths) old.push(await saveNoise(ws, { [name]: length, [`not ${name}`]: 400_000 }));
  const kept = await saveNoise(ws, Object.fromEntries(lengths));
  for (const { id } of old) await store.snapshots.remove(id);
  return kept;
}

describe.for(DISKS)("on %s that is wholly full", ([, mount]) => {
  test("new processes remove and collect, though another takes all that comes free in between", async (context) => {
    const { store, ws, filler } = await storeOn(mount(context));
    const old = await saveNoise(ws, { old: 4_000_000 });
    const kept = await saveNoise(ws, { kept: 100_000 });
    const reserve = reserveBytes(store);
    await store.close();
    write(ws.path, { more: noise(2_000_000) });

    const bodies = [
      ...Array(3).fill("return ws.snapshot().then(() => 'saved', (error) => error.code);"),
      `return (await store.snapshots.remove("${old.id}")).outcome;`,
      "return (await store.gc()).freedBytes > 4_000_000;",
    ];
    const answers = [];
    for (const body of bodies) {
      filler.takeBlocks();
      answers.push(await inChild(store, body));
    }
    expect(answers).toEqual(["IO", "IO", "IO", "deleted", true]);
    expect(reserveBytes(store)).toBeGreaterThan(0.7 * reserve);

    const again = await open(store.path);
    const saved = await (await again.workspaces.get("main")).snapshot();
    expect([saved.parent, await readSnapshot(again, saved.id)]).toEqual([kept.id, readDisk(ws.path)]);
  });

  test("gc rewrites pack by pack what it has no room to rewrite at once", async (context) => {
    const box = await storeOn(mount(context));
    const kept = await leaveSparsePacks(box, [900_000, 600_000, 300_000, 100_000]);
    box.filler.takeBlocks();
    expect(await box.store.gc()).toMatchObject({ packsRewritten: 4, deferredBytes: 0 });
    expect(packBytes(box.store)).toBeLessThan(1_950_000);
    expect(await readSnapshot(box.store, kept.id)).toEqual(readDisk(box.ws.path));
  });
});

test("a long run of removals does not use up the reserve", async (context) => {
  const { store, ws, filler } = await storeOn(mountTmpfs(context));
  for (let round = 0; round < 100; round++) {
    write(ws.path, { file: noise(10_000, round) });
    await ws.snapshot();
  }
  await store.gc();
  filler.takeBlocks();
  expect((await store.prune({ keepLast: 1 })).removed).toHaveLength(99);
  expect((await store.gc()).freedBytes).toBeGreaterThan(900_000);
});

test("gc says what it has no room to rewrite, and fails only if it can free nothing", async (context) => {
  const box = await storeOn(mountTmpfs(context));
  const kept = await leaveSparsePacks(box, [3_000_000, 100_000]);
  box.filler.takeBlocks();
  const { packsRewritten, deferredBytes } = await box.store.gc();
  expect([packsRewritten, Math.round(deferredBytes / 100_000)]).toEqual([1, 4]);
  expect((await refusal(box.store.gc(), "IO")).details.errno).toBe("ENOSPC");
  expect(await readSnapshot(box.store, kept.id)).toEqual(readDisk(box.ws.path));
  box.filler.remove();
  expect((await box.store.gc()).packsRewritten).toBe(1);
});

test("the reserve grows and shrinks with the store", async () => {
  const { store, ws } = await storeOn(scratch());
  const empty = reserveBytes(store);
  const large = await saveNoise(ws, { large: 32 * 2 ** 20 });
  expect(reserveBytes(store) - empty).toBe(2 ** 19);
  await ws.revert(null, { undo: false });
  await store.snapshots.remove(large.id);
  await store.gc();
  // gc also compacts the catalog.
  expect(reserveBytes(store)).toBeLessThanOrEqual(empty);
  expect(reserveBytes(store)).toBeGreaterThan(empty / 2);
});
