/** The entry point of a worker thread. */

import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { probeFiles } from "./checkout/in-use.js";
import { lendAccess, repayAccess } from "./checkout/permissions.js";
import { relocateFiles } from "./checkout/relocate.js";
import { freeFiles } from "./checkout/room.js";
import { applyMetadata, writeContent, writeEntries, writeLinks } from "./checkout/stage-tasks.js";
import { prepareSwap, swapEntries, unswapEntries } from "./checkout/swap.js";
import { compactCatalog } from "./gc/collect.js";
import { touchCatalog } from "./gc/orphans.js";
import { condemnPacks, replacePacks } from "./gc/repack.js";
import { admitFrames } from "./image/admit.js";
import { commitImport } from "./image/commit.js";
import { canCarry, carryPaths } from "./overlay/carry.js";
import { mountLayers, unmountLayers } from "./overlay/mount.js";
import { findInstruction, hasChanged } from "./overlay/search.js";
import { surveyUpper } from "./overlay/survey.js";
import { discard } from "./platform/buffers.js";
import { handOverKept } from "./platform/host-locks.js";
import { answer, type Job, type WorkerAnswer } from "./platform/pool.js";
import { checkCatalog } from "./repair/check-catalog.js";
import { readPacks } from "./repair/read-pack.js";
import { buildCatalog } from "./repair/rebuild.js";
import { rescueObjects } from "./repair/rescue.js";
import { commitRecords, noteLosses, strikePacks } from "./repair/transactions.js";
import { Context, type StoreTask } from "./storage/context.js";
import { makeEnding } from "./storage/pack-ending.js";
import { reframe } from "./storage/reframe.js";
import { enterPacks } from "./storage/write-session.js";
import { saveFigures } from "./tree/figures.js";
import { commitRemoval } from "./tree/remove.js";
import { editSnapshot, removeTemplate, setTemplate } from "./tree/snapshots.js";
import { mergeText } from "./workspace/apply/texts.js";
import { commitWorkspace, forgetWorkspace, registerWorkspace } from "./workspace/commit.js";
import { endRun } from "./workspace/lifecycle.js";

const TASKS: StoreTask<never, unknown>[] = [
  admitFrames,
  applyMetadata,
  buildCatalog,
  checkCatalog,
  canCarry,
  carryPaths,
  commitImport,
  commitRecords,
  commitRemoval,
  commitWorkspace,
  compactCatalog,
  condemnPacks,
  editSnapshot,
  endRun,
  enterPacks,
  findInstruction,
  forgetWorkspace,
  freeFiles,
  hasChanged,
  lendAccess,
  noteLosses,
  prepareSwap,
  probeFiles,
  readPacks,
  makeEnding,
  mergeText,
  mountLayers,
  reframe,
  registerWorkspace,
  removeTemplate,
  relocateFiles,
  repayAccess,
  replacePacks,
  rescueObjects,
  saveFigures,
  setTemplate,
  strikePacks,
  surveyUpper,
  swapEntries,
  touchCatalog,
  unmountLayers,
  unswapEntries,
  writeContent,
  writeEntries,
  writeLinks,
];

// When a thread first gives a buffer away, V8 drops all its compiled code that touches a typed array. There is none yet.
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
  context.follow();
  const { reply, transfer } = await answer(task, context, job.input);
  port.postMessage({ ...reply, kept: handOverKept() } satisfies WorkerAnswer, transfer);
});
