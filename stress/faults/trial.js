/** One step of the story under one fault, and all that must be true afterwards. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import crypto from "node:crypto";
import * as fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { VarveError } from "varve";
import { noise } from "../../test/support/bytes.js";
import { liveContent } from "../power/observe.js";
import { checkAtomic, checkUsable, clear } from "../power/oracle.js";
import { DISKS, World } from "../power/story.js";

/** Files are named by random ids. With the same ones each time, strace can be told which files to fail calls on. */
function repeatIds() {
  let count = 0;
  crypto.randomBytes = (length) => noise(length, count++);
  syncBuiltinESMExports();
}

function descriptorsIn(root) {
  const target = (descriptor) => {
    try {
      return fs.readlinkSync(`/proc/self/fd/${descriptor}`);
    } catch {
      return "";
    }
  };
  return fs
    .readdirSync("/proc/self/fd")
    .map(target)
    .filter((path) => path.startsWith(`${root}/`));
}

/** Lends `work` the world as it was just before the step. */
export async function staged(plot, scene, work) {
  clear(plot.root);
  execFileSync("cp", ["-a", ...DISKS.map((disk) => join(scene.fixture, disk)), plot.root]);
  const world = Object.assign(new World(plot), { nonce: crypto.randomUUID() });
  try {
    if (scene.index > 0) await world.open();
    // An overlay is mounted at its first use.
    const workspaces = scene.before?.workspaces.length ? await world.store.workspaces.list() : [];
    for (const { id } of workspaces) await (await world.workspace(id)).info();
    repeatIds();
    return await work(world);
  } finally {
    await world.close();
  }
}

/** Like `checkAtomic`, and for the files of the workspace too, which only a power loss may harm. */
async function checkState(world, scene, acknowledged) {
  const isDone = await checkAtomic(world, scene, acknowledged);
  const live = isDone ? scene.liveAfter : scene.live;
  if (live) assert.deepEqual(liveContent(await world.workspace()), live);
  return isDone;
}

function isFitting(error, { isHarmless, readsCatalog, deniesMount }) {
  if (isHarmless || !(error instanceof VarveError)) return false;
  if (deniesMount && error.code === "UNSUPPORTED") return true;
  return error.code === "IO" || (readsCatalog && error.details.errno === "SQLITE_CORRUPT");
}

async function suffer(world, scene, fault) {
  if (fault.opens) await world.close();
  const end = await fault.begin();
  const attempt = async () => {
    if (fault.opens) await world.open();
    return { answer: await scene.run(world) };
  };
  const outcome = await attempt().catch((error) => ({ error }));
  return { ...outcome, struck: (await end()) !== false };
}

/** Resolves to "refused" if the call failed, "endured" if it did not, and "missed" if the fault never struck. */
export async function trial(plot, scene, fault) {
  const verdict = await staged(plot, scene, async (world) => {
    const { error, answer, struck } = await suffer(world, scene, fault);
    if (error && !isFitting(error, fault)) throw error;
    const findsDamage = fault.ruinsLayer && scene.name === "verify" && answer === false;
    if (!error && !findsDamage) assert.deepEqual(answer, scene.answer);

    await world.open();
    const showsNothing = scene.mends || isDeepStrictEqual(scene.before, scene.after);
    const isDone = !error || (!scene.mends && (await checkState(world, scene, false)) && !showsNothing);
    if (!isDone) assert.deepEqual(await scene.run(world), scene.answer);
    await checkState(world, scene, true);
    await scene.holds?.(world, { live: scene.live, acknowledged: true, hadStore: true, rebooted: false });
    await checkUsable(world);
    return error ? "refused" : struck ? "endured" : "missed";
  });
  assert.deepEqual(descriptorsIn(plot.root), [], "Descriptors are left open.");
  const strays = fs.readdirSync(join(plot.root, "work")).filter((name) => name.startsWith("."));
  // The call that was made to fail may be the one that clears up.
  if (fault.isTidy !== false) assert.deepEqual(strays, [], "Drafts are left behind.");
  return verdict;
}
