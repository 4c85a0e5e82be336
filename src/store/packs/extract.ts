/** Takes a set of objects out of the store as frames that hold nothing else. */

import type { LongCall } from "../../api/common.js";
import { damageIn, throwIfAborted } from "../../errors.js";
import type { EncodedFrame } from "../../layers/packs/frame.js";
import { missingObject } from "../../layers/packs/frame-reader.js";
import type { Hash } from "../../layers/packs/object.js";
import { meter } from "../../platform/progress.js";
import { batches } from "../../platform/task-group.js";
import type { Storage } from "../storage.js";
import { type FrameSelection, reframe, reframeCost } from "./reframe.js";

const JOB_BYTES = 4 * 1024 * 1024;
const INLINE_BYTES = 2 * 1024 * 1024;
const LOOKUPS_PER_READ = 1000;

/** The objects by frame, in the order in which they were stored. */
async function select({ catalog, context }: Storage, hashes: Iterable<Hash>): Promise<FrameSelection[]> {
  const byFrame = new Map<number, FrameSelection>();
  const place = (hash: Hash): void => {
    const [id = -1, slot = 0, size = 0] = catalog.objects.locate(hash) ?? [];
    const frame = byFrame.get(id)?.frame ?? catalog.objects.frame(id);
    if (!frame) throw missingObject(hash);
    if (!byFrame.has(id)) byFrame.set(id, { frame, objects: [] });
    byFrame.get(id)?.objects.push([slot, hash, size]);
  };
  for (const batch of batches(hashes, LOOKUPS_PER_READ)) {
    catalog.sql.read(() => batch.forEach(place));
    await context.timeSlice.yieldIfOver();
  }
  return [...byFrame.values()].sort((a, b) => a.frame.id - b.frame.id);
}

async function extractBatch(storage: Storage, batch: FrameSelection[], heavy: boolean): Promise<EncodedFrame[]> {
  try {
    return (await storage.pool.run(reframe, batch, { heavy })).frames;
  } catch (error) {
    // gc may have moved them since they were looked up. Only a failure in the same place is damage.
    if (damageIn(error) === undefined || batch.every(({ frame }) => storage.catalog.objects.frame(frame.id)))
      throw error;
    const hashes = batch.flatMap(({ objects }) => objects.map(([, hash]) => hash));
    return extractBatch(storage, await select(storage, hashes), heavy);
  }
}

/**
 * One group after the other. The frames depend on the store's state alone, not on the threads. The caller keeps the
 * objects from gc.
 */
export async function* extractFrames(
  storage: Storage,
  groups: readonly Iterable<Hash>[],
  call: LongCall,
): AsyncGenerator<EncodedFrame> {
  const jobs: FrameSelection[][] = [];
  for (const hashes of groups)
    for (const batch of batches(await select(storage, hashes), JOB_BYTES, reframeCost)) jobs.push(batch);
  const cost = (some: readonly FrameSelection[]): number =>
    some.reduce((sum, selection) => sum + reframeCost(selection), 0);
  const total = cost(jobs.flat());
  const advance = meter(call, "export", "bytes", total);
  const running: Promise<EncodedFrame[]>[] = [];
  try {
    for (const batch of jobs) {
      throwIfAborted(call.signal);
      const job = extractBatch(storage, batch, total > INLINE_BYTES).then((frames) => {
        advance(cost(batch));
        return frames;
      });
      // Its failure is met when its turn comes.
      job.catch(() => {});
      if (running.push(job) > storage.pool.width) yield* (await running.shift()) ?? [];
    }
    while (running.length > 0) yield* (await running.shift()) ?? [];
  } finally {
    await Promise.allSettled(running);
  }
}
