/** An import whose objects are asked for. Nothing of it counts until all of it has been checked. */
import * as check from "../api/check.js";
import type { PullOptions, PullResult } from "../api/remote.js";
import type { Snapshot } from "../api/snapshots.js";
import { admitFrames, distinctBuffers } from "../image/admit.js";
import { Arrivals } from "../image/arrivals.js";
import { existing, finishTravellers } from "../image/commit.js";
import { Allowance, checkSizes } from "../image/limits.js";
import type { Traveller } from "../image/traveller.js";
import { Audit } from "../layers/audit.js";
import type { Extent } from "../layers/content.js";
import { rootsOf } from "../layers/entry-codec.js";
import { cancellable, type Hash } from "../objects/object.js";
import { discard } from "../platform/buffers.js";
import { meter } from "../platform/progress.js";
import { reuseCheck } from "../storage/reuse.js";
import type { Storage } from "../storage/storage.js";
import { WriteSession } from "../storage/write-session.js";
import { about } from "./damage.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { RemoteObjects } from "./objects.js";
import { totalOf } from "./reuse.js";
import { oneByOne, Walk } from "./walk.js";

const INLINE_BYTES = 2 * 1024 * 1024;

export const PULL_OPTIONS = {
  ...check.LONG_CALL,
  trusted: check.flag,
  maxEntries: check.count,
  maxBytes: check.size,
};

/** It walks all of the snapshot, since having a page does not mean having all below it: gc or repair may have been by. */
async function lackingOf(
  storage: Storage,
  remote: RemoteObjects,
  snapshot: Traveller,
  signal: AbortSignal,
): Promise<Extent[]> {
  const { pace } = storage.context;
  const isEmpty = storage.catalog.objects.packBytes() === 0;
  const isHere = isEmpty ? () => false : reuseCheck(storage.context);
  // They start while this thread walks.
  if (isEmpty && snapshot.stats.bytes + snapshot.stats.stateBytes > INLINE_BYTES) storage.pool.warm();
  const allowance = new Allowance([snapshot]);
  const fromStore = oneByOne(cancellable(storage.objects, signal));
  const walk = new Walk(async (hashes, visit) => {
    const [here, there]: [Hash[], Hash[]] = [[], []];
    await pace.each(hashes, (hash) => (isHere(hash) ? here : there).push(hash));
    await fromStore(here, visit);
    await remote.each(there, (hash, bytes) => {
      allowance.spend(1, bytes.length);
      return visit(hash, bytes);
    });
  });
  const lacking: Extent[] = [];
  await pace.each(
    await walk.add(rootsOf(snapshot)).finish(),
    (object) => isHere(object.hash) || lacking.push(object),
  );
  new Allowance([snapshot]).spend(lacking.length, totalOf(lacking));
  return lacking;
}

/** Stores what the store lacks, not committed yet. Its index and its caches are garbage once it returns. */
async function fetchLacking(
  storage: Storage,
  session: WriteSession,
  epoch: Epoch,
  record: RemoteRecord,
  options: PullOptions,
): Promise<Arrivals> {
  const { snapshot } = record;
  const { signal } = epoch.link;
  const remote = new RemoteObjects(epoch, [record]);
  const arrivals = new Arrivals(storage, signal, { has: () => true });
  const lacking = await lackingOf(storage, remote, snapshot, signal);
  const total = totalOf(lacking);
  const advance = meter(options, "pull", "bytes", total);
  const allowance = new Allowance([snapshot]);
  await remote.fetch(
    lacking.map(({ hash }) => hash),
    async (picked) => {
      const give = distinctBuffers(picked);
      const { contents, frames } = await storage.pool.run(admitFrames, picked, {
        heavy: total > INLINE_BYTES,
        give,
      });
      const bytes = contents.reduce((all, { sizes }) => sizes.reduce((sum, size) => sum + size, all), 0);
      allowance.spend(0, bytes);
      arrivals.add(contents, await session.add(frames));
      discard(distinctBuffers(frames));
      advance(bytes);
    },
  );
  return arrivals;
}

async function audited(arrivals: Arrivals, snapshot: Traveller): Promise<Arrivals> {
  const audit = new Audit({ objects: arrivals, checkChunk: (chunk) => arrivals.checkChunk(chunk), strict: true });
  await audit.problemsOf(snapshot.id, rootsOf(snapshot));
  return arrivals;
}

export function pull(
  storage: Storage,
  epoch: Epoch,
  record: RemoteRecord,
  options: PullOptions,
): Promise<PullResult> {
  const { link } = epoch;
  const { snapshot } = record;
  checkSizes([snapshot], options);
  return WriteSession.run(
    storage,
    { underQuota: !existing(storage.catalog, snapshot), atomic: true },
    async (session) => {
      const arrivals = await fetchLacking(storage, session, epoch, record, options)
        .then((fetched) => audited(fetched, snapshot))
        .catch((error) => {
          throw about(error, { snapshot: snapshot.id });
        });
      const { snapshots, added, storedBytes } = await finishTravellers(storage, session, arrivals, [snapshot], {
        ...options,
        signal: link.signal,
      });
      return { snapshot: snapshots[0] as Snapshot, added: added.length > 0, storedBytes, ...link.traffic };
    },
  );
}
