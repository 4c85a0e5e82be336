/** A host whose disk, quota or address space has run out. */
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Filler } from "../../stress/faults/fill.js";
import { saveNoise } from "../gc/packs.js";
import { inChild, inLimitedChild } from "../store/child.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { mountImage } from "../support/mounts.js";
import { needsPrograms } from "../support/needs.js";
import { open, refusal, sandbox, scratch, write } from "../support/sandbox.js";

/** btrfs refuses to preallocate before it refuses to write, and frees replaced blocks only at a sync. */
function fillWithData(disk) {
  for (const bs of ["1M", "4k", "4k"]) {
    spawnSync("dd", ["if=/dev/zero", `of=${disk}/data`, `bs=${bs}`, "oflag=append", "conv=notrunc"]);
    execFileSync("sync", ["-f", disk]);
  }
}

/** Only the store is on the disk. It holds 4 MB that no workspace needs. */
async function storeOnBtrfs(context) {
  const disk = mountImage(context, "btrfs", [], { megabytes: 128 });
  const store = await open(join(disk, "store"));
  const ws = await store.workspaces.create({ name: "main", path: join(scratch(), "main") });
  const old = await saveNoise(ws, { old: 4_000_000 });
  const kept = await saveNoise(ws, { kept: 100_000 });
  return { disk, store, ws, old, kept };
}

test("on a full btrfs an open store can read, remove and collect", async (context) => {
  const { disk, store, ws, old, kept } = await storeOnBtrfs(context);
  const answers = [];
  for (const call of [
    async () => (await store.snapshots.list()).length,
    () => ws.update({ labels: { a: "1" } }),
    async () => (await store.snapshots.remove(old.id)).outcome,
    async () => (await store.gc()).freedBytes > 4_000_000,
  ]) {
    fillWithData(disk);
    answers.push(await call().catch((error) => error.message));
  }
  expect(answers).toEqual([2, expect.stringContaining("no space is left"), "deleted", true]);
  expect((await store.verify({ full: true })).ok).toBe(true);
  expect(await readSnapshot(store, kept.id)).toEqual(readDisk(ws.path));
});

test("on a full btrfs new processes remove and collect", async (context) => {
  const { disk, store, old } = await storeOnBtrfs(context);
  await store.close();
  const bodies = [
    "return (await store.snapshots.list()).length;",
    `return (await store.snapshots.remove("${old.id}")).outcome;`,
    "return (await store.gc()).freedBytes > 4_000_000;",
  ];
  const answers = [];
  for (const body of bodies) {
    fillWithData(disk);
    answers.push(await inChild(store, body));
  }
  expect(answers).toEqual([2, "deleted", true]);
});

test("a disk quota is reported as such, and the reserve lets a store get back under it", async (context) => {
  needsPrograms(context, "btrfs");
  const { disk, store, ws, old } = await storeOnBtrfs(context);
  execFileSync("btrfs", ["quota", "enable", disk]);
  execFileSync("btrfs", ["quota", "rescan", "-W", disk]);
  execFileSync("btrfs", ["qgroup", "limit", "12M", disk]);
  const error = await refusal(saveNoise(ws, { large: 16_000_000 }), "IO");
  expect([error.details.errno, error.message]).toEqual(["EDQUOT", expect.stringContaining("disk quota")]);

  fs.rmSync(join(ws.path, "large"));
  new Filler(disk).takeBlocks();
  expect((await store.snapshots.remove(old.id)).outcome).toBe("deleted");
  expect((await store.gc()).freedBytes).toBeGreaterThan(4_000_000);
});

test("a revert releases the reserve at a quota that statfs does not show", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  await ws.snapshot();
  write(ws.path, { f: "2" });
  // The error is as Node.js makes it.
  const body = `
    const { writeFileSync } = fs;
    fs.default.writeFileSync = (path, ...rest) => {
      if (!String(path).startsWith(store.path)) return writeFileSync(path, ...rest);
      throw Object.assign(new Error(), { code: "Unknown system error -122", errno: -122 });
    };
    (await import("node:module")).syncBuiltinESMExports();
    const hasReserve = () => fs.statSync(store.path + "/reserve/0").size > 0;
    const seen = [hasReserve()];
    await ws.revert("@", { freeze: () => seen.push(hasReserve()) });
    return [...seen, hasReserve()];`;
  expect(await inChild(store, body)).toEqual([true, false, true]);
});

test.for([2_000_000, 1_500_000])("a store works within ulimit -v %i", async (kibibytes, context) => {
  if (spawnSync("prlimit", [`--as=${kibibytes * 1024}`, process.execPath, "--eval", "0"]).status !== 0)
    context.skip("Node.js itself does not start within this limit");
  const { store, ws } = await sandbox();
  write(ws.path, Object.fromEntries(Array.from({ length: 2000 }, (_, i) => [`${i % 20}/${i}`, `file ${i}`])));
  const body = `
    const { id, stats } = await ws.snapshot();
    await store.workspaces.create({ from: id });
    return [stats.files, (await store.verify({ full: true })).ok];`;
  expect(await inLimitedChild(store, `--as=${kibibytes * 1024}`, body, { threads: 4 })).toEqual([2000, true]);
});
