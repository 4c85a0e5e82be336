import { expect, test } from "vitest";
import { host } from "../support/processes.js";
import { sandbox } from "../support/sandbox.js";

test("a removal plans again if its workspace is destroyed while it waits for the turn", async () => {
  const { store, ws } = await sandbox({ file: "text" });
  const { id } = await ws.snapshot();
  const other = await host(store.path);
  const destroying = other.run(({ store, at, halt }) => {
    at("destroy:journal", halt);
    return store.workspaces.destroy("main", { deleteFiles: true });
  });
  await other.halted();
  const removing = store.snapshots.remove(id);
  // Calls start in order, so the removal has made its plan by the end of this one.
  expect((await store.snapshots.remove(id, { dryRun: true })).outcome).toBe("merged-into-live");
  other.proceed();
  await destroying;
  expect((await removing).outcome).toBe("deleted");
});
