/** A rebuild beside other processes, and cut off by a kill. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { inChild } from "../store/child.js";
import { plainDisk } from "../store/plain-disk.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { host, until } from "../support/processes.js";
import { open, refusal, write } from "../support/sandbox.js";
import { afterDamage, B, catalogOf, expectSound, spoil, twoSnapshots, withDatabase } from "./damage.js";

const names = async (store) => (await store.snapshots.list()).map(({ name }) => name);
const snapshotThere = async ({ store }, name) => (await (await store.workspaces.get("main")).snapshot({ name })).id;
const dropIndex = (store) => withDatabase(store, (db) => db.exec("DROP INDEX snapshots_by_parent"));

test("a process that has the store open stops writing to a deleted catalog, and moves to the new one", async () => {
  const { store: old, ws } = await twoSnapshots();
  await old.close();
  const other = await host(old.path, { threads: 1 });
  // Large, so that its worker has a connection too.
  write(ws.path, { large: noise(5_000_000, 1) });
  await other.run(snapshotThere, "third");
  fs.rmSync(catalogOf(old));
  await refusal(other.run(snapshotThere, "refused"), "CORRUPT_DATA");
  await refusal(
    other.run(({ store }) => store.gc()),
    "CORRUPT_DATA",
  );

  const store = await open(old.path);
  expect((await store.repair()).ok).toBe(true);
  write(ws.path, { large: noise(5_000_000, 2) });
  await (await store.workspaces.get("main")).snapshot({ name: "fourth" });
  await other.run(({ store }) => store.gc());
  write(ws.path, { large: noise(5_000_000, 3) });
  await other.run(snapshotThere, "fifth");
  await other.run(({ store }) => store.close());
  expect(await names(store)).toEqual(["first", "second", "third", "fourth", "fifth"]);
  await expectSound(store);
});

test("closing a connection to the old catalog takes nothing from the new one", async () => {
  const { store, ws } = await twoSnapshots();
  const [idle, writer] = [await open(store.path), await host(store.path)];
  await store.repair({ rebuild: true });
  await store.close();
  write(ws.path, { more: "text" });
  await writer.run(snapshotThere, "only in the log");
  await writer.kill();
  await idle.close();
  expect(await names(await open(store.path))).toContain("only in the log");
});

test("whoever still has a deleted catalog open gets all of it back, and keeps its handles", async () => {
  const { store, ws, first } = await twoSnapshots();
  await store.templates.set("base", "first");
  const [view, run] = [await store.snapshots.view("first"), await ws.start()];
  fs.rmSync(catalogOf(store));
  expect((await store.repair()).rebuilt).toEqual({ recovered: [], leftOut: [], workspaces: [] });
  expect(await store.templates.list()).toEqual([{ name: "base", snapshot: first.id }]);
  expect([(await ws.info()).status, Buffer.from(await view.readFile("dir/b")).equals(B)]).toEqual([
    "running",
    true,
  ]);
  await run.stop();
  await ws.revert("first");
  await expectSound(store);
});

test("a rebuild waits for a change in flight, and keeps what that commits", async () => {
  const { store, ws } = await twoSnapshots();
  const other = await host(store.path);
  write(ws.path, { late: "text" });
  await other.run(({ at, halt }) => at("snapshot:commit", halt));
  const saving = other.run(snapshotThere, "late");
  await other.halted();
  const impatient = await open(store.path, { lockTimeout: 50 });
  await refusal(impatient.repair({ rebuild: true }), "STORE_BUSY");

  const repairing = store.repair({ rebuild: true });
  await until(() => fs.existsSync(join(store.path, "leases/lock.rebuild")));
  await refusal(impatient.templates.set("new", "first"), "STORE_BUSY");
  other.proceed();
  const id = await saving;
  expect(await repairing).toMatchObject({ ok: true, rebuilt: { recovered: [] } });
  expect((await ws.info()).active).toBe(id);
});

test("of two repairs at once, one rebuilds", async () => {
  const made = await twoSnapshots();
  const stores = [await afterDamage(made.store, dropIndex), await open(made.store.path)];
  const results = await Promise.all(stores.map((store) => store.repair()));
  expect(results.map(({ ok, rebuilt }) => [ok, rebuilt !== null]).sort()).toEqual([
    [true, false],
    [true, true],
  ]);
});

test("a repair that stops after any step loses nothing, not even commits that are only in the log", async () => {
  const { root, store: old, ws } = await twoSnapshots();
  await old.close();
  dropIndex(old);
  write(ws.path, { last: "text" });
  await inChild(old, 'await ws.snapshot({ name: "last" }); await store.templates.set("base", "last"); die();');
  spoil(old, B);
  const files = readDisk(ws.path);

  // What is on disk after each step is what a kill would leave there.
  const states = [];
  const keep = (step) => {
    if (step.startsWith("sync")) return;
    states.push(join(root, `state-${states.length}`));
    execFileSync("cp", ["-a", old.path, states.at(-1)]);
  };
  const repairing = await openStoreOver({ disk: plainDisk(keep) }, old.path, { threads: 0 });
  expect((await repairing.repair()).ok).toBe(true);
  await repairing.close();
  expect(states.length).toBeGreaterThan(12);
  for (const path of states) {
    const store = await open(path, { threads: 0 });
    expect(await store.templates.list(), path).toHaveLength(1);
    const view = await store.snapshots.view("base");
    expect(String(Buffer.from(await view.readFile("last")))).toBe(texts(files).last);
    expect((await store.repair()).problems, path).toEqual([]);
    expect(await readSnapshot(store, "base")).toEqual(files);
    await store.close();
  }
});
