/** An import whose objects are asked for. Nothing of it counts until all of it has been checked. */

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

/** It walks all of the snapshot, since having a page does not mean having all below it: gc or repair may have been by. */
async function findMissing(
  storage: Storage,
  remote: RemoteObjects,
  snapshot: SnapshotManifest,
  signal: AbortSignal,
): Promise<Extent[]> {
  const { timeSlice } = storage.context;
  const isEmpty = storage.catalog.objects.packBytes() === 0;
  const isHere = isEmpty ? () => false : reuseCheck(storage.context);
  // The workers start while this thread walks.
  if (isEmpty && snapshot.stats.bytes + snapshot.stats.stateBytes > INLINE_BYTES) storage.pool.warm();
  const allowance = new SizeBudget([snapshot]);
  const fromStore = oneByOne(cancellable(storage.objects, signal));
  const read: ReadMany = async (hashes, visit) => {
    const [here, there]: [Hash[], Hash[]] = [[], []];
    await timeSlice.each(hashes, (hash) => (isHere(hash) ? here : there).push(hash));
    await fromStore(here, visit);
    await remote.each(there, (hash, bytes) => {
      allowance.spend(1, bytes.length);
      return visit(hash, bytes);
    });
  };
  const missing: Extent[] = [];
  const needed = await new ObjectSet().addTrees(read, topsOf(rootsOf(snapshot)));
  await timeSlice.each(needed, (object) => isHere(object.hash) || missing.push(object));
  new SizeBudget([snapshot]).spend(missing.length, totalLength(missing));
  return missing;
}

/** Writes what the store lacks into packs, not committed yet. Its index and its caches are garbage once it returns. */
async function download(
  storage: Storage,
  session: WriteSession,
  epoch: Epoch,
  record: RemoteRecord,
  options: PullOptions,
): Promise<StagedObjects> {
  const { signal } = epoch.client;
  const remote = new RemoteObjects(epoch, [record]);
  const missing = await findMissing(storage, remote, record.snapshot, signal);
  const total = totalLength(missing);
  const advance = meter(options, "pull", "bytes", total);
  const [staged, allowance] = [new StagedObjects(storage, signal, "store"), new SizeBudget([record.snapshot])];
  const hashes = missing.map(({ hash }) => hash);
  await remote.fetch(hashes, async (picked) => {
    const job = { heavy: total > INLINE_BYTES, give: distinctBuffers(picked) };
    const { contents, frames } = await storage.pool.run(receiveFrames, picked, job);
    const bytes = contents.reduce((all, { sizes }) => sizes.reduce((sum, size) => sum + size, all), 0);
    allowance.spend(0, bytes);
    staged.add(contents, await session.add(frames));
    discard(distinctBuffers(frames));
    advance(bytes);
  });
  return staged;
}

export async function pull(client: Client, storage: Storage, ref: Ref, options: PullOptions): Promise<PullResult> {
  const [epoch, record] = await lookingFor(client, ref, async (at) => [at, await findRecord(at, ref)] as const);
  const { snapshot } = record;
  checkSizes([snapshot], options);
  const rules = { underQuota: !existing(storage.catalog, snapshot), atomic: true };
  return WriteSession.run(storage, rules, async (session) => {
    let staged: StagedObjects;
    try {
      staged = await download(storage, session, epoch, record, options);
      await staged.audit([snapshot]);
    } catch (error) {
      throw withDetails(error, { snapshot: snapshot.id });
    }
    const call = { ...options, signal: client.signal };
    const { snapshots, added, storedBytes } = await commitSnapshots(storage, session, staged, [snapshot], call);
    return { snapshot: snapshots[0] as Snapshot, added: added.length > 0, storedBytes, ...client.traffic };
  });
}
