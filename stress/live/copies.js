/** Snapshots and live forks beside a writer. They are checked once it has stopped, so that checks cause no pause. */
import { setTimeout as sleep } from "node:timers/promises";
import { Random } from "../random.js";
import { withWriter } from "./writer.js";

const MAX_REST_MS = 20;

/** A copy must be sound, and from a moment during the call: between the steps `first` and `last`. */
export async function checkCopy(kind, directory, settings, { first, last }) {
  const steps = await kind.check(directory, settings);
  if (steps < first || steps > last)
    throw new Error(`It holds ${steps} steps, but the call began after ${first} and ended before ${last}.`);
}

/** `take()` makes a copy, and `open(copy)` gives a workspace that has its files. */
async function copyBeside(scene, ws, count, result, { take, open, hasControl }) {
  const { kind, settings } = scene;
  const random = new Random(settings.seed, kind.name, result.operation);
  const copies = [];
  await withWriter(kind, ws.path, settings, async (writer) => {
    const report = async () => {
      const { steps, gapMs } = await writer.report();
      result.pauseMs = Math.max(result.pauseMs ?? 0, gapMs);
      return steps;
    };
    const started = performance.now();
    for (let turn = 0; turn < count; turn++) {
      await sleep(random.below(MAX_REST_MS));
      const first = await report();
      const copy = await result.attempt(take);
      const last = await report();
      if (copy) copies.push({ copy, first, last });
    }
    if (!hasControl) return;
    await sleep(performance.now() - started);
    result.controlMs = (await writer.report()).gapMs;
  });
  for (const { copy, ...steps } of copies) {
    await result.judge(async () => {
      const fork = await open(copy);
      await checkCopy(kind, fork.path, settings, steps).finally(() => scene.destroy(fork));
      if (copy.unstable?.length > 0) throw new Error(`${copy.unstable[0].path} is listed as unstable.`);
    });
  }
}

export function snapshots(scene, ws, count, result) {
  return copyBeside(scene, ws, count, result, {
    take: () => ws.snapshot(),
    open: ({ id }) => scene.checkOut(id, "directory"),
    hasControl: true,
  });
}

export function forks(scene, ws, count, result) {
  return copyBeside(scene, ws, count, result, {
    take: () => ws.fork({ path: scene.newPath() }),
    open: (fork) => fork,
  });
}
