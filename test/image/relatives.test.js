import { rmSync } from "node:fs";
import { join } from "node:path";
import { importImage } from "varve";
import { expect, test } from "vitest";
import { Forge, sha256 } from "../format/second-implementation.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { imageOf, importBytes, otherHost } from "./hosts.js";

/** A chain of the snapshots "a", "b" and "c", and a way to copy some to another store. */
async function chain() {
  const { store, ws } = await sandbox();
  const ids = {};
  for (const name of "abc") {
    write(ws.path, { [name]: name });
    ids[name] = (await ws.snapshot({ name })).id;
  }
  return { store, ids };
}

async function send(from, refs, to) {
  return (await importBytes(to, await imageOf(from, refs))).snapshots;
}

test("a snapshot finds its ancestor after passing through a store that lacks it", async () => {
  const { store, ids } = await chain();
  const [relay, host] = [await otherHost(), await otherHost()];
  await send(store, ["b", "c"], relay);
  await send(store, "a", host);
  expect(await send(relay, "c", host)).toMatchObject([{ parent: ids.a }]);
});

test("a snapshot can be exported with an ancestor that arrived after it", async () => {
  const { store } = await chain();
  const relay = await otherHost();
  for (const name of "cba") await send(store, name, relay);
  expect(await send(relay, ["a", "b", "c"], await otherHost())).toHaveLength(3);
});

test("gc runs during a thin import, which holds its base", async () => {
  const { store, ids } = await chain();
  const host = await otherHost({ lockTimeout: 0 });
  await send(store, "a", host);
  const thin = await imageOf(store, "b", { since: "a" });
  async function* sender() {
    yield thin.subarray(0, -1);
    await host.gc({ dryRun: true });
    await refusal(host.snapshots.remove("a"), "SNAPSHOT_IN_USE");
    yield thin.subarray(-1);
  }
  expect((await importImage(host, sender())).snapshots).toMatchObject([{ parent: ids.a }]);
  expect((await host.verify({ full: true })).ok).toBe(true);
});

test("a thin image can claim the data of its base, and no other", async () => {
  const { store, ids } = await chain();
  const base = { id: ids.a, digest: (await store.snapshots.get("a")).digest };
  const claiming = (data) => {
    const forge = new Forge();
    return forge.image([forge.snapshot(forge.directory([{ name: "x", size: 1, hash: sha256(data) }]))], { base });
  };
  await refusal(importBytes(store, claiming("b")), "INVALID_IMAGE");
  expect((await importBytes(store, claiming("a"))).added).toHaveLength(1);
});

test.for(["cba", "cab", "acb", "bca"])("snapshots that arrive in the order %s form one chain", async (order) => {
  const { store, ids } = await chain();
  const host = await otherHost();
  for (const name of order) await send(store, name, host);
  const expected = [
    { id: ids.a, parent: null, depth: 0, stats: { added: 1 } },
    { id: ids.b, parent: ids.a, depth: 1, stats: { added: 1 } },
    { id: ids.c, parent: ids.b, depth: 2, stats: { added: 1 } },
  ];
  expect(await host.snapshots.tree()).toMatchObject(expected);
  expect((await host.verify({ full: true })).problems).toEqual([]);
  expect(await send(host, ["c", "a"], await otherHost())).toMatchObject([{ id: ids.a }, { parent: ids.a }]);

  await host.close();
  rmSync(join(host.path, "catalog.db"));
  const reopened = await open(host.path);
  await reopened.repair();
  expect(await reopened.snapshots.tree()).toMatchObject(expected);
});

test("a fork finds an ancestor that arrives later, by name, even once its origin is removed", async () => {
  const { store, ids } = await chain();
  const host = await otherHost();
  await send(store, "c", host);
  const [busy, idle] = [await host.workspaces.create({ from: "c" }), await host.workspaces.create({ from: "c" })];
  const own = await busy.snapshot();
  await host.snapshots.remove("c", { reparent: true });
  await send(store, "a", host);
  expect((await host.snapshots.get(own.id)).parent).toBe(ids.a);
  for (const ws of [busy, idle]) expect((await ws.lookup("a")).id).toBe(ids.a);
});

test("snapshots that each claim to descend from the other form no loop", async () => {
  const host = await otherHost();
  const [x, y] = ["1".repeat(32), "2".repeat(32)];
  for (const [id, ancestor] of [
    [x, y],
    [y, x],
  ]) {
    const forge = new Forge();
    await importBytes(host, forge.image([forge.snapshot(forge.directory([]), { id, ancestors: [ancestor] })]));
  }
  expect(await host.snapshots.tree()).toMatchObject([
    { id: x, parent: null },
    { id: y, parent: x },
  ]);
});
