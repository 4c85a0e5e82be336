/** The entry point of a worker thread. */

import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { compactCatalog, deleteUnusedShared } from "./gc/collect.js";
import { touchCatalog } from "./gc/orphans.js";
import { markPacksObsolete, replacePacks } from "./gc/repack.js";
import { discard } from "./platform/buffers.js";
import { answer, type Job } from "./platform/pool.js";
import { checkCatalog } from "./repair/check-catalog.js";
import { readPacks } from "./repair/read-pack.js";
import { buildCatalog } from "./repair/rebuild.js";
import { rescueObjects } from "./repair/salvage-frames.js";
import { commitRecords, recordLosses, unregisterPacks } from "./repair/transactions.js";
import { Context, type StoreTask } from "./store/context.js";
import { makeFooter } from "./store/packs/footer.js";
import { reframe } from "./store/packs/reframe.js";
import { registerPacks } from "./store/packs/write-session.js";
import { commitImport } from "./transfer/commit.js";
import { receiveFrames } from "./transfer/receive.js";
import { commitRemoval, commitRemovals } from "./tree/remove.js";
import { editSnapshot, removeTemplate, setTemplate } from "./tree/snapshots.js";
import { saveStats } from "./tree/stats.js";
import { mergeText } from "./workspace/apply/texts.js";
import { commitWorkspace, forgetWorkspace, registerWorkspace } from "./workspace/commit.js";
import { mountLayers, unmountLayers } from "./workspace/drivers/overlay/mount.js";
import { endRun } from "./workspace/lifecycle.js";

const TASKS: StoreTask<never, unknown>[] = [
  receiveFrames,
  buildCatalog,
  checkCatalog,
  commitImport,
  commitRecords,
  commitRemoval,
  commitRemovals,
  commitWorkspace,
  compactCatalog,
  deleteUnusedShared,
  markPacksObsolete,
  editSnapshot,
  endRun,
  registerPacks,
  forgetWorkspace,
  recordLosses,
  readPacks,
  makeFooter,
  mergeText,
  mountLayers,
  reframe,
  registerWorkspace,
  removeTemplate,
  replacePacks,
  rescueObjects,
  saveStats,
  setTemplate,
  unregisterPacks,
  touchCatalog,
  unmountLayers,
];

// The first time that a thread transfers a buffer, V8 drops all compiled code that touches a typed array. Do that
// now, before any code is compiled.
discard([new ArrayBuffer(1)]);

const byName = new Map(TASKS.map((task) => [task.name, task as StoreTask<unknown, unknown>]));
const context = new Context(workerData);
const port = parentPort as MessagePort;

// A job that cannot be read must end the thread, or it would never be answered.
port.on("messageerror", (error) => {
  throw error;
});
port.on("message", async (job: Job | null) => {
  if (!job) return port.postMessage(null);
  const task = byName.get(job.name);
  if (!task) throw new Error(`the task ${job.name} is not listed in the worker`);
  context.disconnectIfReplaced();
  const { reply, transfer } = await answer(task, context, job.input);
  port.postMessage(reply, transfer);
});
