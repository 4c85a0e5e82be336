import * as fs from "node:fs";
import { openStore } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { killedAt } from "../store/child.js";
import { plainDisk } from "../store/plain-disk.js";
import { sandbox } from "../support/sandbox.js";
import { leaveSparsePack, packsOf } from "./packs.js";

/** A store that is opened read-only recovers a copy of the log, just as the first process after a crash would. */
async function problemsAfterCrash(path) {
  const store = await openStore(path, { readOnly: true });
  return (await store.verify({ full: true }).finally(() => store.close())).problems;
}

// While others have the store open, they do not see a commit whose writer died before syncing it. A crash brings it back.
test("gc deletes no pack that a commit left in the log could still bring in", async (context) => {
  const { store, ws } = await sandbox();
  await leaveSparsePack(store, ws);
  const before = packsOf(store);
  // The first syncs of the log and its directory are for the commit that condemns.
  expect(await killedAt(context, ["fsync", 3], store, "await store.gc();")).toBe("killed");
  const unlisted = packsOf(store).filter((pack) => !before.includes(pack));
  expect(unlisted).toHaveLength(1);

  const problems = [];
  const disk = plainDisk();
  disk.remove = async (path) => {
    fs.rmSync(path, { force: true });
    problems.push(...(await problemsAfterCrash(store.path)));
  };
  const collector = await openStoreOver({ disk }, store.path);
  onTestFinished(() => collector.close());
  await collector.gc();
  expect([fs.existsSync(unlisted[0]), problems]).toEqual([false, []]);
});
