import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { atTime } from "../support/clock.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { host } from "../support/processes.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { readEverything } from "../tree/drawing.js";
import { leaveSparsePack, packBytes, packsOf, saveNoise } from "./packs.js";

describe("what gc frees", () => {
  test("a dry run changes nothing, and foretells what the real run deletes, rewrites and frees", async () => {
    const { store, ws } = await sandbox();
    const lone = await saveNoise(ws, { lone: 200_000 });
    await leaveSparsePack(store, ws);
    await store.snapshots.remove(lone.id);
    const [packs, bytes, everything] = [packsOf(store), packBytes(store), await readEverything(store)];

    const planned = await store.gc({ dryRun: true });
    expect(packsOf(store)).toEqual(packs);
    const result = await store.gc();
    expect(result).toMatchObject({ packsDeleted: 1, packsRewritten: 1, freedBytes: bytes - packBytes(store) });
    expect(result.freedBytes).toBeGreaterThan(800_000);
    expect(planned).toEqual({ ...result, dryRun: true, freedBytes: expect.closeTo(result.freedBytes, -3) });
    expect(await readEverything(store)).toEqual(everything);
    expect(await store.gc()).toMatchObject({ freedBytes: 0, packsDeleted: 0, packsRewritten: 0 });
  });

  test("a little garbage is not worth a rewrite, unless gc is thorough", async () => {
    const { store, ws } = await sandbox();
    const old = await saveNoise(ws, { live: 900_000, secret: 64 });
    await saveNoise(ws, { live: 900_000 });
    await store.snapshots.remove(old.id);
    const holdsSecret = () => packsOf(store).some((path) => readFileSync(path).includes(noise(64, "secret")));
    expect((await store.gc()).packsRewritten).toBe(0);
    expect(holdsSecret()).toBe(true);
    await store.gc({ thorough: true });
    expect(holdsSecret()).toBe(false);
  });

  test("many tiny packs are joined into one", async () => {
    const { store, ws } = await sandbox();
    for (let i = 0; i < 12; i++) await saveNoise(ws, { [i]: 100 });
    const everything = await readEverything(store);
    expect((await store.gc()).packsRewritten).toBe(12);
    expect(packsOf(store)).toHaveLength(1);
    expect(await readEverything(store)).toEqual(everything);
  });

  test("an undo point keeps its data until it expires", async () => {
    const { store, ws } = await sandbox({ work: noise(100_000, 1) });
    await ws.revert(null);
    const inDays = (days, options) => atTime(Date.now() + days * 86_400_000, () => store.gc(options));
    expect(await inDays(6)).toMatchObject({ undoPointsExpired: 0, freedBytes: 0 });
    const freed = { undoPointsExpired: 1, freedBytes: packBytes(store) };
    expect(await inDays(8, { dryRun: true })).toMatchObject(freed);
    expect(await inDays(8)).toMatchObject(freed);
    await refusal(ws.undo(), "NOTHING_TO_UNDO");
  });

  test("a dry run also foretells what a lowered undoLimit frees", async () => {
    const { store, ws } = await sandbox({ work: noise(100_000, 1) });
    await ws.revert(null);
    await ws.update({ undoLimit: 0 });
    const planned = await store.gc({ dryRun: true });
    expect(planned).toEqual({ ...(await store.gc()), dryRun: true });
  });

  test("with all but one snapshot removed, the store is within a tenth of a fresh one", async () => {
    const { root, store, ws } = await sandbox();
    for (let round = 0; round < 20; round++) {
      for (let i = 0; i < 100; i++)
        if (i % (round + 1) === 0)
          write(ws.path, { [`d${i % 7}/${i}`]: noise(20_000, `${round} ${i}`).toString("hex") });
      await ws.snapshot();
    }
    await store.prune({ keepLast: 1 });
    await store.gc();
    const fresh = await open(join(root, "fresh"));
    await (await fresh.workspaces.create({ path: ws.path })).snapshot();
    await fresh.gc();
    expect((await store.usage()).totalBytes).toBeLessThan(1.1 * (await fresh.usage()).totalBytes);
  });
});

describe("after crashes", () => {
  test("ten killed snapshots leave nothing that gc does not clear", async () => {
    const { store, ws } = await sandbox({ f: "1" });
    await ws.snapshot();
    const listing = () =>
      Object.keys(readDisk(join(store.path, "workspaces"))).concat(
        packsOf(store),
        readdirSync(store.path),
        readdirSync(join(store.path, "leases")),
      );
    const [before, bytes] = [listing(), packBytes(store)];
    for (let round = 0; round < 10; round++) {
      write(ws.path, { big: noise(600_000, round) });
      const other = await host(store.path, { threads: 0 });
      const killed = other.run(
        async ({ store, at, die }, early) => {
          at("snapshot:commit", die);
          await (await store.workspaces.get("main")).snapshot(early ? { thaw: die } : {});
        },
        round % 2 === 0,
      );
      await expect(killed).rejects.toThrow("died");
    }
    expect(packBytes(store)).toBeGreaterThan(bytes + 3_000_000);
    const planned = await store.gc({ dryRun: true });
    expect(await store.gc()).toEqual({ ...planned, dryRun: false });
    expect([listing(), packBytes(store)]).toEqual([before, bytes]);
  });

  test("a fork that was killed half made is cleared, and lets go of its snapshot", async () => {
    const { root, store, ws } = await sandbox({ "d/f": "1" });
    const { id } = await ws.snapshot();
    const other = await host(store.path);
    await other.run(({ at, die }) => at("create:commit", die));
    const fork = other.run(({ store }, options) => store.workspaces.create(options), {
      from: id,
      path: join(root, "fork"),
    });
    await expect(fork).rejects.toThrow("died");
    expect(readdirSync(root)).toHaveLength(3);
    await store.gc();
    expect(readdirSync(root)).toEqual(["main", "store"]);
    expect((await store.snapshots.remove(id)).outcome).toBe("merged-into-live");
  });

  test.for(["gc:wait-for-writers", "gc:replace-packs", "gc:delete-packs"])(
    "a gc that is killed %s harms nothing, and the next one finishes",
    async (moment) => {
      const { store, ws } = await sandbox();
      await leaveSparsePack(store, ws);
      const other = await host(store.path);
      await other.run(({ at, die }, moment) => at(moment, die), moment);
      await expect(other.run(({ store }) => store.gc())).rejects.toThrow("died");
      const { id } = await saveNoise(ws, { live: 300_000, fresh: 1000 });
      const everything = await readEverything(store);
      await store.gc();
      expect(await readEverything(await open(store.path))).toEqual(everything);
      expect(await readSnapshot(store, id)).toEqual(readDisk(ws.path));
      expect(packBytes(store)).toBeLessThan(310_000);
    },
  );
});

describe("damage", () => {
  const garble = (path) => writeFileSync(path, Buffer.alloc(readFileSync(path).length, 0x55));

  test.for([
    ["missing", rmSync],
    ["cut short", (path) => truncateSync(path, 100)],
    ["garbled", garble],
  ])("gc deletes nothing while a pack that is needed is %s, and names the snapshot", async ([, damage]) => {
    const { store, ws } = await sandbox();
    const needed = await saveNoise(ws, { f: 10_000 });
    const [pack] = packsOf(store);
    await store.snapshots.remove((await saveNoise(ws, { dead: 10_000 })).id);
    damage(pack);
    const packs = packsOf(store);
    const again = await open(store.path);
    for (const dryRun of [true, false])
      expect((await refusal(again.gc({ dryRun }), "CORRUPT_DATA")).details.snapshot).toBe(needed.id);
    expect(packsOf(store)).toEqual(packs);

    await again.snapshots.remove(needed.id);
    await again.gc();
    expect(packsOf(store)).toEqual([]);
  });

  test.for([
    ["missing", rmSync],
    ["garbled", garble],
  ])(
    "a pack with live file data and no live node is not deleted or rewritten when it is %s",
    async ([, damage]) => {
      const { store, ws } = await sandbox();
      const old = await saveNoise(ws, { dead: 60_000, live: 10_000 });
      const [pack] = packsOf(store);
      await saveNoise(ws, { live: 10_000 });
      await store.snapshots.remove(old.id);
      damage(pack);
      const packs = packsOf(store);
      await refusal((await open(store.path)).gc(), "CORRUPT_DATA");
      expect(packsOf(store)).toEqual(packs);
    },
  );
});
