/** Writes the objects of some snapshots that a store lacks into a write session. */
import type { LongCall } from "../../api/common.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { hashAt } from "../../layers/packs/frame.js";
import { cancellable, type Hash } from "../../layers/packs/object.js";
import { type FoundObject, ObjectSet, oneByOne, type ReadMany, topsOf, totalLength } from "../../layers/walk.js";
import { discard, distinctBuffers } from "../../platform/buffers.js";
import { meter } from "../../platform/progress.js";
import { reuseCheck } from "../../store/packs/reuse.js";
import type { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { SizeBudget } from "../limits.js";
import type { SnapshotManifest } from "../manifest.js";
import { receiveFrames } from "../receive.js";
import { StagedObjects } from "../staged-objects.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { RemoteObjects } from "./objects.js";

const INLINE_BYTES = 2 * 1024 * 1024;

export interface Download {
  missing: FoundObject[];
  staged: StagedObjects;
  /** Fetches some of the missing objects. `onWritten` is told of each batch that the session has taken. */
  fetch(hashes: readonly Hash[], onWritten?: (hashes: Hash[]) => void, inOrder?: boolean): Promise<void>;
}

/** Walks the whole snapshots: the store may have a page but not the objects below it, after a gc or a repair. */
async function findMissingObjects(
  storage: Storage,
  remote: RemoteObjects,
  snapshots: readonly SnapshotManifest[],
  signal: AbortSignal,
): Promise<FoundObject[]> {
  const { timeSlice } = storage.context;
  const isEmpty = storage.catalog.objects.packBytes() === 0;
  const isInStore = isEmpty ? () => false : reuseCheck(storage.context);
  // The worker threads start while this thread walks the trees.
  if (isEmpty && snapshots.some(({ stats }) => stats.bytes + stats.stateBytes > INLINE_BYTES))
    storage.pool.startWorkers();
  const budget = new SizeBudget(snapshots.map(rootsOf));
  const fromStore = oneByOne(cancellable(storage.objects, signal));
  const read: ReadMany = async (hashes, visit) => {
    const [local, absent]: [Hash[], Hash[]] = [[], []];
    await timeSlice.each(hashes, (hash) => (isInStore(hash) ? local : absent).push(hash));
    await fromStore(local, visit);
    await remote.each(absent, (hash, bytes) => {
      budget.spend(1, bytes.length);
      return visit(hash, bytes);
    });
  };
  const missing: FoundObject[] = [];
  const all = new ObjectSet();
  const needed = await all.addTrees(
    read,
    snapshots.flatMap((snapshot) => topsOf(rootsOf(snapshot))),
  );
  await timeSlice.each(needed, (object) => {
    // A page may first have been met as a chunk with the same bytes.
    object.isPage ||= all.hasPage(object.hash);
    if (!isInStore(object.hash)) missing.push(object);
  });
  new SizeBudget(snapshots.map(rootsOf)).spend(missing.length, totalLength(missing));
  return missing;
}

export async function planDownload(
  storage: Storage,
  session: WriteSession,
  epoch: Epoch,
  records: readonly RemoteRecord[],
  call: LongCall,
): Promise<Download> {
  const { signal } = epoch.client;
  const snapshots = records.map(({ snapshot }) => snapshot);
  const remote = new RemoteObjects(epoch, records);
  const missing = await findMissingObjects(storage, remote, snapshots, signal);
  const total = totalLength(missing);
  const advance = meter(call, "pull", "bytes", total);
  const staged = new StagedObjects(storage, signal, "store");
  const budget = new SizeBudget(snapshots.map(rootsOf));
  const fetch: Download["fetch"] = (hashes, onWritten, inOrder) =>
    remote.fetch(
      hashes,
      async (picked) => {
        const job = { heavy: total > INLINE_BYTES, transfer: distinctBuffers(picked) };
        const { contents, frames } = await storage.pool.run(receiveFrames, picked, job);
        const bytes = contents.reduce((all, { sizes }) => sizes.reduce((sum, size) => sum + size, all), 0);
        budget.spend(0, bytes);
        staged.add(contents, await session.add(frames));
        discard(distinctBuffers(frames));
        onWritten?.(contents.flatMap((frame) => Array.from(frame.sizes, (_, slot) => hashAt(frame, slot))));
        advance(bytes);
      },
      inOrder,
    );
  return { missing, staged, fetch };
}
