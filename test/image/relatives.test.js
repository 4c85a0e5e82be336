import { importImage } from "varve";
import { expect, test } from "vitest";
import { Forge, sha256 } from "../format/second-implementation.js";
import { refusal, sandbox, write } from "../support/sandbox.js";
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
