import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { open, sandbox, summary, write } from "../support/sandbox.js";

const erase = (ws, path) => rmSync(join(ws.path, path), { recursive: true });

// s1 {a} -- s2 {b} -- s3 or the live layer {}
test.for(["child", "live"])("a merge into the %s layer brings no deleted file back", async (into) => {
  const { store, ws } = await sandbox({ a: "first" });
  await ws.snapshot({ name: "s1" });
  erase(ws, "a");
  write(ws.path, { b: "second" });
  await ws.snapshot({ name: "s2" });
  erase(ws, "b");
  if (into === "child") await ws.snapshot({ name: "s3" });

  expect((await store.snapshots.remove("s2")).outcome).toBe(`merged-into-${into}`);
  if (into === "live") {
    expect(await summary(ws.changes())).toEqual(["deleted a"]);
    await ws.snapshot({ name: "s3" });
  }
  expect(readDisk(ws.path)).toEqual({});
  expect(await readSnapshot(store, "s3")).toEqual({});
  expect(await summary(store.snapshots.layer("s3"))).toEqual(["deleted a"]);
  expect(texts(await readSnapshot(store, "s1"))).toEqual({ a: "first" });
});

// s1 {d/e/old} -- s2 {} -- s3 {d/e/}
test.for(["two merged layers", "one layer"])("a directory deleted and made again in %s is empty", async (how) => {
  const { store, ws } = await sandbox({ "d/e/old": "old" });
  await ws.snapshot();
  erase(ws, "d");
  const between = how === "one layer" ? undefined : await ws.snapshot();
  write(ws.path, { "d/e/": "" });
  await ws.snapshot({ name: "s3" });
  if (between) await store.snapshots.remove(between.id);
  expect(Object.keys(await readSnapshot(store, "s3"))).toEqual(["d", "d/e"]);
  expect(await summary(store.snapshots.layer("s3"))).toEqual(["deleted d/e/old"]);
});

// s1 {a/x} -- s2 {b/x}
test("a renamed directory is stored once, and outlives the snapshot that brought its bytes", async () => {
  const { root, store, ws } = await sandbox({ "a/x": noise(500_000, 1) });
  await ws.snapshot({ name: "s1" });
  renameSync(join(ws.path, "a"), join(ws.path, "b"));
  expect((await ws.snapshot({ name: "s2" })).storedBytes).toBeLessThan(2000);
  await store.snapshots.remove("s1");
  await store.gc({ thorough: true });
  const [image, receiver] = [join(root, "s2.varve"), await open(join(root, "receiver"))];
  await exportImage(store, ["s2"], image);
  await importImage(receiver, image);
  for (const each of [store, receiver]) {
    expect(await readSnapshot(each, "s2")).toEqual(readDisk(ws.path));
    expect(await summary(each.snapshots.layer("s2"))).toEqual(["added b", "added b/x"]);
    expect((await each.usage()).packBytes).toBeLessThan(505_000);
  }
});

test("a deleted file is still deleted for another process", async () => {
  const { store, ws } = await sandbox({ gone: "1", kept: "2" });
  await ws.snapshot();
  erase(ws, "gone");
  await ws.snapshot({ name: "s2" });
  await store.close();
  const other = await host(store.path);
  const path = await other.run(async ({ store }) => (await store.workspaces.create({ from: "s2" })).path);
  expect(texts(readDisk(path))).toEqual({ kept: "2" });
});

// s1 -- s2 -- s3
test("layer, resolve and the figures show the composed layer after each merge", async () => {
  const { store, ws } = await sandbox({ untouched: "1", edited: "1", dropped: "1" });
  const s1 = await ws.snapshot();
  write(ws.path, { edited: "22", passing: "22", early: "22" });
  erase(ws, "dropped");
  const s2 = await ws.snapshot();
  write(ws.path, { late: "333" });
  erase(ws, "passing");
  const s3 = await ws.snapshot({ name: "s3", description: "third", labels: { k: "v" } });
  const suppliers = (resolve) =>
    Promise.all(["untouched", "edited", "late"].map(async (p) => (await resolve(p)).from));
  expect(await suppliers((path) => store.snapshots.resolve("s3", path))).toEqual([s1.id, s2.id, s3.id]);

  await store.snapshots.remove(s2.id);
  const { storedBytes, ...record } = s3;
  const stats = { ...s3.stats, added: 2, modified: 1, deleted: 1, changedBytes: 7 };
  expect(await store.snapshots.get("s3")).toEqual({ ...record, parent: s1.id, stats });
  const composed = ["deleted dropped", "added early", "modified edited", "added late"];
  expect(await summary(store.snapshots.layer("s3"))).toEqual(composed);
  expect(await suppliers((path) => store.snapshots.resolve("s3", path))).toEqual([s1.id, s3.id, s3.id]);
  expect(await store.snapshots.resolve("s3", "passing")).toBeUndefined();

  await store.snapshots.remove("s3");
  expect(await summary(ws.changes())).toEqual(composed);
  expect(await suppliers((path) => ws.resolve(path))).toEqual([s1.id, "live", "live"]);
});

test("what was merged into the live layer and collected is stored again by the next snapshot", async () => {
  const { store, ws } = await sandbox({ "d/big": noise(400_000, 1), small: "text" });
  write(ws.statePath, { memory: "state" });
  const { id, digest } = await ws.snapshot();
  await store.snapshots.remove(id);
  await store.gc();
  expect((await store.usage()).packBytes).toBe(0);
  const again = await ws.snapshot();
  expect(again.digest).toBe(digest);
  expect(await readSnapshot(store, again.id)).toEqual(readDisk(ws.path));
});
