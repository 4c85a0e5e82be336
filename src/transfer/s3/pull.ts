import * as check from "../../api/check.js";
import type { Ref } from "../../api/common.js";
import type { PullOptions, PullResult } from "../../api/remote.js";
import type { Snapshot } from "../../api/snapshots.js";
import type { Extent } from "../../layers/content.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { cancellable, type Hash } from "../../layers/packs/object.js";
import type { ReadMany } from "../../layers/walk.js";
import { ObjectSet, oneByOne, topsOf, totalLength } from "../../layers/walk.js";
import { discard, distinctBuffers } from "../../platform/buffers.js";
import { meter } from "../../platform/progress.js";
import { reuseCheck } from "../../store/packs/reuse.js";
import { WriteSession } from "../../store/packs/write-session.js";
import type { Storage } from "../../store/storage.js";
import { commitSnapshots, existing } from "../commit.js";
import { checkSizes, SizeBudget } from "../limits.js";
import type { SnapshotManifest } from "../manifest.js";
import { receiveFrames } from "../receive.js";
import { StagedObjects } from "../staged-objects.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { withDetails } from "./errors.js";
import { RemoteObjects } from "./objects.js";
import { findRecord, lookingFor } from "./refs.js";

const INLINE_BYTES = 2 * 1024 * 1024;

export const PULL_OPTIONS = {
  ...check.LONG_CALL,
  trusted: check.flag,
  maxEntries: check.count,
  maxBytes: check.size,
};

/** Copies a snapshot from a remote into a store. Nothing is committed until the whole snapshot has been checked. */
export async function pull(client: Client, storage: Storage, ref: Ref, options: PullOptions): Promise<PullResult> {
  const source = await resolveOnRemote(client, ref);
  const { snapshot } = source.record;
  checkSizes([snapshot], options);
  const isNew = !existing(storage.catalog, snapshot);

  return WriteSession.run(storage, { enforcesQuota: isNew, atomic: true }, async (session) => {
    let staged: StagedObjects;
    try {
      staged = await downloadMissingObjects(storage, session, source, options);
      await staged.audit([snapshot]);
    } catch (error) {
      throw withDetails(error, { snapshot: snapshot.id });
    }

    const call = { ...options, signal: client.signal };
    const { snapshots, added, storedBytes } = await commitSnapshots(storage, session, staged, [snapshot], call);
    return { snapshot: snapshots[0] as Snapshot, added: added.length > 0, storedBytes, ...client.traffic };
  });
}

/** A snapshot's record, and the epoch in which it was found. */
interface PullSource {
  epoch: Epoch;
  record: RemoteRecord;
}

function resolveOnRemote(client: Client, ref: Ref): Promise<PullSource> {
  return lookingFor(client, ref, async (epoch) => ({ epoch, record: await findRecord(epoch, ref) }));
}

/**
 * Writes the objects that the store lacks into uncommitted packs. The remote's index and caches are local to this
 * function, so that their memory can be freed before the audit.
 */
async function downloadMissingObjects(
  storage: Storage,
  session: WriteSession,
  { epoch, record }: PullSource,
  options: PullOptions,
): Promise<StagedObjects> {
  const { signal } = epoch.client;
  const remote = new RemoteObjects(epoch, [record]);
  const missing = await findMissingObjects(storage, remote, record.snapshot, signal);
  const total = totalLength(missing);
  const advance = meter(options, "pull", "bytes", total);
  const staged = new StagedObjects(storage, signal, "store");
  const budget = new SizeBudget([record.snapshot]);
  const hashes = missing.map(({ hash }) => hash);
  await remote.fetch(hashes, async (picked) => {
    const job = { heavy: total > INLINE_BYTES, transfer: distinctBuffers(picked) };
    const { contents, frames } = await storage.pool.run(receiveFrames, picked, job);
    const bytes = contents.reduce((all, { sizes }) => sizes.reduce((sum, size) => sum + size, all), 0);
    budget.spend(0, bytes);
    staged.add(contents, await session.add(frames));
    discard(distinctBuffers(frames));
    advance(bytes);
  });
  return staged;
}

/** Walks the whole snapshot: the store may have a page but not the objects below it, after a gc or a repair. */
async function findMissingObjects(
  storage: Storage,
  remote: RemoteObjects,
  snapshot: SnapshotManifest,
  signal: AbortSignal,
): Promise<Extent[]> {
  const { timeSlice } = storage.context;
  const isEmpty = storage.catalog.objects.packBytes() === 0;
  const isInStore = isEmpty ? () => false : reuseCheck(storage.context);
  // The worker threads start while this thread walks the tree.
  if (isEmpty && snapshot.stats.bytes + snapshot.stats.stateBytes > INLINE_BYTES) storage.pool.startWorkers();
  const budget = new SizeBudget([snapshot]);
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
  const missing: Extent[] = [];
  const needed = await new ObjectSet().addTrees(read, topsOf(rootsOf(snapshot)));
  await timeSlice.each(needed, (object) => isInStore(object.hash) || missing.push(object));
  new SizeBudget([snapshot]).spend(missing.length, totalLength(missing));
  return missing;
}
