/** Repair must neither make anything worse, nor call a store sound that the next gc would empty. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packsOf } from "../gc/packs.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { A, afterDamage, B, C, catalogOf, spoil, twoSnapshots, wipeFrames } from "./damage.js";

function loseCatalog(store) {
  for (const suffix of ["", "-wal", "-shm"]) fs.rmSync(catalogOf(store) + suffix, { force: true });
}

test("a store that was copied without its catalog's log is told, kept from gc, and repaired", async () => {
  const { root, store } = await twoSnapshots();
  const path = join(root, "copy");
  execFileSync("cp", ["-a", store.path, path]);
  for (const suffix of ["-wal", "-shm"]) fs.rmSync(join(path, `catalog.db${suffix}`));
  const copy = await open(path);
  expect((await copy.verify()).problems).toMatchObject([
    { message: expect.stringContaining("older than the packs") },
  ]);
  await refusal(copy.gc(), "CORRUPT_DATA");
  expect(packsOf(copy)).toHaveLength(2);
  expect((await copy.repair()).ok).toBe(true);
  await copy.gc();
  expect(await copy.snapshots.list()).toHaveLength(2);
  expect((await copy.verify({ full: true })).ok).toBe(true);
});

test("a snapshot that is known to be damaged outlives a later loss of the catalog", async () => {
  const { store, ws } = await twoSnapshots();
  fs.rmSync(join(ws.path, "dir/c"));
  spoil(store, C);
  expect((await store.repair()).ok).toBe(false);
  expect(await (await afterDamage(store, loseCatalog)).repair()).toMatchObject({
    ok: false,
    rebuilt: { leftOut: [] },
  });
});

test("a workspace that repair takes off its snapshot is not emptied by its automatic cleanup", async () => {
  const { store, ws } = await sandbox({ a: A, "dir/b": B }, { autoDelete: "active" });
  await ws.snapshot();
  const run = await ws.start();
  write(ws.path, { scratch: "text" });
  wipeFrames(packsOf(store)[0], "page");
  expect((await store.repair()).notes.join()).toContain("autoDelete turned off");
  await run.stop();
  expect(fs.readdirSync(ws.path)).toEqual(["a", "dir", "scratch"]);
});

test("what has been set aside is never overwritten", async () => {
  const { store, ws, secondPack } = await twoSnapshots();
  fs.rmSync(join(ws.path, "dir/c"));
  spoil(store, C);
  const [aside] = (await store.repair()).setAside;
  const kept = fs.readFileSync(aside);
  fs.writeFileSync(secondPack, kept.subarray(0, 1000));
  await store.repair({ rebuild: true });
  expect(fs.readFileSync(aside).equals(kept)).toBe(true);
});

test("a rebuild names the directory that it takes for a workspace's", async () => {
  const { store, ws } = await twoSnapshots();
  const { notes } = await (await afterDamage(store, loseCatalog)).repair();
  expect(notes.join()).toContain(`taken to be at "${ws.path}"`);
});
