import { expect, test } from "vitest";
import { host } from "../support/processes.js";
import { refusal, sandbox } from "../support/sandbox.js";

test.for([
  ["remove", (store, id) => store.snapshots.remove(id)],
  ["prune", (store) => store.prune({ keepNone: true })],
])("a fork holds its snapshot against %s only while its process lives", async ([, remove]) => {
  const { store, ws } = await sandbox({ file: "text" });
  const { id } = await ws.snapshot();
  await ws.revert(null);
  const other = await host(store.path);
  other.run(({ store, at, halt }, from) => {
    at("create:prepare", halt);
    return store.workspaces.create({ from });
  }, id);
  await other.halted();
  await refusal(store.snapshots.remove(id), "SNAPSHOT_IN_USE");

  await other.kill();
  await remove(store, id);
  expect(await store.snapshots.list()).toEqual([]);
  expect((await store.gc()).leftoversCleared).toBeGreaterThan(0);
});
