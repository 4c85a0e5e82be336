/** Knows the states that the story passes through when nothing goes wrong, and holds an interrupted one against them. */
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { unmountBelow } from "./mounts.js";
import { liveContent, observe, savedContent } from "./observe.js";
import { DISKS, stepsOf, World } from "./story.js";

const NOTHING = { snapshots: [], templates: [], workspaces: [] };

/** Leaves the root as it is before the first step. */
export function clear(root) {
  unmountBelow(root);
  for (const disk of DISKS) {
    fs.rmSync(join(root, disk), { recursive: true, force: true });
    fs.mkdirSync(join(root, disk), { recursive: true });
  }
}

/**
 * Runs the story undisturbed, and returns its steps, each with the states `before` and `after` it, the main
 * workspace's files as `live` and `liveAfter`, and its `answer`. `onReady` is called before each run.
 */
export async function rehearse(plot, onReady = () => {}) {
  clear(plot.root);
  const world = new World(plot);
  const scenes = [];
  const look = async () => {
    const seen = world.store ? await observe(world.store) : NOTHING;
    const hasMain = seen.workspaces.some(({ name }) => name === "main");
    return [seen, hasMain ? liveContent(await world.workspace()) : undefined];
  };
  for (const [index, step] of stepsOf(plot).entries()) {
    await step.prepare?.(world);
    const [before, live] = step.mends ? [] : await look();
    await onReady(index);
    const answer = await step.run(world);
    const [after, liveAfter] = await look();
    scenes.push({ ...step, index, before, after, live, liveAfter, answer });
  }
  await world.close();
  clear(plot.root);
  return scenes;
}

export async function checkSound(store) {
  assert.deepEqual((await store.verify({ full: true })).problems, []);
}

/** Throws unless the step is wholly done or, if its caller was not told so, wholly not done. Returns which. */
export async function checkAtomic(world, scene, acknowledged) {
  const seen = await observe(world.store);
  const isDone = isDeepStrictEqual(seen, scene.after);
  if (!isDone) assert.deepEqual(seen, acknowledged ? scene.after : scene.before);
  await checkSound(world.store);
  return isDone;
}

/** Whatever became of their files, workspaces go back to their snapshots, and new work is saved and survives a gc. */
export async function checkUsable({ store }) {
  for (const { id, active, status } of await store.workspaces.list()) {
    const ws = await store.workspaces.get(id);
    if (status === "paused") await ws.resume();
    await ws.revert(active, { undo: false });
    assert.deepEqual(liveContent(ws), await savedContent(store, active));
  }
  const ws = await store.workspaces.create();
  fs.writeFileSync(join(ws.path, "new"), "work");
  await ws.snapshot();
  await store.gc();
  assert.equal((await store.gc({ dryRun: true })).leftoversCleared, 0);
  await checkSound(store);
}

/**
 * Opens what a power loss left, and checks it. `phase` says how far the step had come: "prepare", "run" or "done".
 */
export async function checkAfterLoss(plot, scenes, { index, phase, again, decisive = true }) {
  const [world, scene] = [new World(plot), scenes[index]];
  // The damage is only half done.
  if (scene.mends && phase === "prepare") return;
  const hadStore = fs.existsSync(join(world.storePath, "varve.json"));
  await world.open();
  try {
    const acknowledged = phase === "done";
    if (scene.mends && !acknowledged) assert.deepEqual(await scene.run(world), scene.answer);
    if (phase === "prepare") {
      await checkAtomic(world, { before: scenes[index - 1]?.after, after: scene.before }, false);
    } else if (await checkAtomic(world, scene, acknowledged || scene.mends)) {
      const undisturbed = acknowledged && !again;
      await scene.holds?.(world, { live: scene.live, acknowledged, undisturbed, hadStore, rebooted: true });
    }
    if (decisive) await checkUsable(world);
  } finally {
    await world.close();
  }
}
