/** Reads a set of objects from the store, as frames that contain no other objects. */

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
  const addObject = (hash: Hash): void => {
    const [id = -1, slot = 0, size = 0] = catalog.objects.locate(hash) ?? [];
    const frame = byFrame.get(id)?.frame ?? catalog.objects.frame(id);
    if (!frame) throw missingObject(hash);
    if (!byFrame.has(id)) byFrame.set(id, { frame, objects: [] });
    byFrame.get(id)?.objects.push([slot, hash, size]);
  };
  for (const batch of batches(hashes, LOOKUPS_PER_READ)) {
    catalog.sql.read(() => batch.forEach(addObject));
    await context.timeSlice.yieldIfOver();
  }
  return [...byFrame.values()].sort((a, b) => a.frame.id - b.frame.id);
}

async function extractBatch(storage: Storage, batch: FrameSelection[], heavy: boolean): Promise<EncodedFrame[]> {
  try {
    return (await storage.pool.run(reframe, batch, { heavy })).frames;
  } catch (error) {
    // gc may have moved the objects since the lookup. The failure is damage only if their frames are still
    // registered.
    if (damageIn(error) === undefined || batch.every(({ frame }) => storage.catalog.objects.frame(frame.id)))
      throw error;
    const hashes = batch.flatMap(({ objects }) => objects.map(([, hash]) => hash));
    return extractBatch(storage, await select(storage, hashes), heavy);
  }
}

/**
 * Yields the frames group by group. The output depends only on the store's state, not on thread timing. The caller
 * must protect the objects from gc.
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
      // A failure is thrown when this job is awaited below.
      job.catch(() => {});
      if (running.push(job) > storage.pool.width) yield* (await running.shift()) ?? [];
    }
    while (running.length > 0) yield* (await running.shift()) ?? [];
  } finally {
    await Promise.allSettled(running);
  }
}
