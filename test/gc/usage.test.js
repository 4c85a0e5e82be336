import { statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { packBytes, saveNoise } from "./packs.js";

/** Within 5 kB, which leaves room for nodes, records and indexes. */
const about = (bytes) => expect.closeTo(bytes, -4);

/** `a` and `b` share 400 kB, and `b` and `c` 200 kB. Each has 100 kB of its own. */
async function overlapping() {
  const made = await sandbox();
  await saveNoise(made.ws, { a: 100_000, ab: 400_000 }, { name: "a" });
  await saveNoise(made.ws, { b: 100_000, ab: 400_000, bc: 200_000 }, { name: "b" });
  await saveNoise(made.ws, { c: 100_000, bc: 200_000 }, { name: "c" });
  await made.ws.revert(null, { undo: false });
  return made;
}

describe("usage", () => {
  test("it gives the store's size on disk, and what each snapshot holds, added and alone needs", async () => {
    const { store } = await overlapping();
    const usage = await store.usage();
    const catalogBytes = ["", "-wal"].reduce(
      (sum, end) => sum + statSync(join(store.path, `catalog.db${end}`)).size,
      0,
    );
    expect(usage).toMatchObject({
      packBytes: packBytes(store),
      totalBytes: packBytes(store) + catalogBytes,
      garbageBytes: expect.closeTo(0, -1),
      undoBytes: 0,
      quotaBytes: null,
      freeableBytes: null,
      cost: null,
      snapshots: [
        { name: "a", logicalBytes: 500_000, addedBytes: about(500_000), freeableBytes: about(100_000) },
        { name: "b", logicalBytes: 700_000, addedBytes: about(300_000), freeableBytes: about(100_000) },
        { name: "c", logicalBytes: 300_000, addedBytes: about(100_000), freeableBytes: about(100_000) },
      ],
    });
  });

  test.for([
    ["b", 100_000],
    ["ab", 600_000],
    ["ac", 200_000],
    ["abc", 900_000],
  ])("what it says removing %s would free is what gc then frees", async ([names, bytes]) => {
    const { store } = await overlapping();
    const { freeableBytes, snapshots } = await store.usage({ snapshots: [...names] });
    expect([freeableBytes, snapshots.length]).toEqual([about(bytes), names.length]);
    for (const name of names) await store.snapshots.remove(name);
    expect((await store.usage()).garbageBytes).toEqual(about(bytes));
    expect((await store.gc({ thorough: true })).freedBytes).toEqual(about(bytes));
  });

  test("what prune says the next gc frees is what it frees", async () => {
    const { store } = await overlapping();
    expect((await store.prune({ keepLast: 1, includeNamed: true })).freeableBytes).toEqual(about(600_000));
    expect((await store.gc()).freedBytes).toEqual(about(600_000));
  });

  test("what an undo point or a pause also needs is not freeable", async () => {
    const { store, ws } = await sandbox();
    await saveNoise(ws, { saved: 100_000 });
    write(ws.path, { unsaved: noise(200_000, 1) });
    await ws.revert(null);
    write(ws.path, { paused: noise(400_000, 2) });
    await ws.pause();
    expect(await store.usage()).toMatchObject({
      undoBytes: about(600_000),
      snapshots: [{ freeableBytes: about(0) }],
    });
  });

  test("the cost is that of the bytes over the free allowance", async () => {
    const { store } = await overlapping();
    const { totalBytes, cost } = await store.usage({ pricePerGbMonth: 3000, freeAllowance: "0.5MB" });
    const billableBytes = totalBytes - 500_000;
    expect(cost).toEqual({
      billableBytes,
      perMonth: expect.closeTo(billableBytes * 3e-6, 9),
      perDay: expect.closeTo(billableBytes * 1e-7, 9),
    });
    const free = await store.usage({ pricePerGbMonth: 3000, freeAllowance: "1GB" });
    expect(free.cost).toEqual({ billableBytes: 0, perMonth: 0, perDay: 0 });
    await refusal(store.usage({ pricePerGbMonth: -1 }), "INVALID_ARGUMENT");
  });
});

describe("quota", () => {
  test("a snapshot that would pass it is refused, and leaves nothing behind", async () => {
    const { store, ws } = await sandbox({}, { store: { quotaBytes: "150kB" } });
    const { id } = await saveNoise(ws, { a: 100_000 });
    const bytes = packBytes(store);
    write(ws.path, { b: noise(100_000, "b") });
    expect((await refusal(ws.snapshot(), "QUOTA_EXCEEDED")).details.quotaBytes).toBe(150_000);
    expect([packBytes(store), (await ws.info()).active]).toEqual([bytes, id]);
  });

  test("two snapshots that each fit cannot pass it together", async () => {
    const { store, ws } = await sandbox({ a: noise(100_000, "a") }, { store: { quotaBytes: "150kB" } });
    const other = await store.workspaces.create();
    await refusal(ws.snapshot({ freeze: () => saveNoise(other, { b: 100_000 }) }), "QUOTA_EXCEEDED");
    await store.gc();
    expect(packBytes(store)).toBeLessThan(150_000);
  });

  test("over it, all but snapshots still work, and removal with gc makes room", async () => {
    const store = await open((await overlapping()).store.path, { quotaBytes: "600kB" });
    const ws = await store.workspaces.get("main");
    write(ws.path, { unsaved: "work" });
    const files = readDisk(ws.path);
    await refusal(ws.snapshot(), "QUOTA_EXCEEDED");
    await ws.revert("c");
    await ws.undo();
    await ws.fork();
    await store.workspaces.create({ from: "c" });
    await ws.pause();
    await ws.resume();
    for (const name of "ab") await store.snapshots.remove(name);
    await store.gc();
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(files);
  });
});
