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
import { existing, finishTravellers } from "../commit.js";
import { Allowance, checkSizes } from "../limits.js";
import type { Traveller } from "../manifest.js";
import { admitFrames } from "../receive.js";
import { Arrivals } from "../staged-objects.js";
import type { Link } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { about } from "./errors.js";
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
  snapshot: Traveller,
  signal: AbortSignal,
): Promise<Extent[]> {
  const { pace } = storage.context;
  const isEmpty = storage.catalog.objects.packBytes() === 0;
  const isHere = isEmpty ? () => false : reuseCheck(storage.context);
  // The workers start while this thread walks.
  if (isEmpty && snapshot.stats.bytes + snapshot.stats.stateBytes > INLINE_BYTES) storage.pool.warm();
  const allowance = new Allowance([snapshot]);
  const fromStore = oneByOne(cancellable(storage.objects, signal));
  const read: ReadMany = async (hashes, visit) => {
    const [here, there]: [Hash[], Hash[]] = [[], []];
    await pace.each(hashes, (hash) => (isHere(hash) ? here : there).push(hash));
    await fromStore(here, visit);
    await remote.each(there, (hash, bytes) => {
      allowance.spend(1, bytes.length);
      return visit(hash, bytes);
    });
  };
  const missing: Extent[] = [];
  const needed = await new ObjectSet().addTrees(read, topsOf(rootsOf(snapshot)));
  await pace.each(needed, (object) => isHere(object.hash) || missing.push(object));
  new Allowance([snapshot]).spend(missing.length, totalLength(missing));
  return missing;
}

/** Writes what the store lacks into packs, not committed yet. Its index and its caches are garbage once it returns. */
async function download(
  storage: Storage,
  session: WriteSession,
  epoch: Epoch,
  record: RemoteRecord,
  options: PullOptions,
): Promise<Arrivals> {
  const { signal } = epoch.link;
  const remote = new RemoteObjects(epoch, [record]);
  const missing = await findMissing(storage, remote, record.snapshot, signal);
  const total = totalLength(missing);
  const advance = meter(options, "pull", "bytes", total);
  const [arrivals, allowance] = [new Arrivals(storage, signal, "store"), new Allowance([record.snapshot])];
  const hashes = missing.map(({ hash }) => hash);
  await remote.fetch(hashes, async (picked) => {
    const job = { heavy: total > INLINE_BYTES, give: distinctBuffers(picked) };
    const { contents, frames } = await storage.pool.run(admitFrames, picked, job);
    const bytes = contents.reduce((all, { sizes }) => sizes.reduce((sum, size) => sum + size, all), 0);
    allowance.spend(0, bytes);
    arrivals.add(contents, await session.add(frames));
    discard(distinctBuffers(frames));
    advance(bytes);
  });
  return arrivals;
}

export async function pull(link: Link, storage: Storage, ref: Ref, options: PullOptions): Promise<PullResult> {
  const [epoch, record] = await lookingFor(link, ref, async (at) => [at, await findRecord(at, ref)] as const);
  const { snapshot } = record;
  checkSizes([snapshot], options);
  const rules = { underQuota: !existing(storage.catalog, snapshot), atomic: true };
  return WriteSession.run(storage, rules, async (session) => {
    let arrivals: Arrivals;
    try {
      arrivals = await download(storage, session, epoch, record, options);
      await arrivals.audit([snapshot]);
    } catch (error) {
      throw about(error, { snapshot: snapshot.id });
    }
    const call = { ...options, signal: link.signal };
    const { snapshots, added, storedBytes } = await finishTravellers(storage, session, arrivals, [snapshot], call);
    return { snapshot: snapshots[0] as Snapshot, added: added.length > 0, storedBytes, ...link.traffic };
  });
}
