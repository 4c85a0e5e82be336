/**
 * Removing a snapshot changes its child's layer. Recounting means reading both trees, so a removal only marks the
 * child's stats as outdated. After a series of removals they are counted once, on demand, and gc saves the result.
 */

import type { LongCall } from "../api/common.js";
import type { Snapshot, SnapshotStats } from "../api/snapshots.js";
import { throwIfAborted, unlessDamage } from "../errors.js";
import { measure } from "../layers/diff.js";
import type { SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { transaction } from "../store/context.js";
import { HEAVY_ROWS } from "../store/packs/write-session.js";
import { lacksSpace } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { describeSnapshot } from "./graph.js";
import { holding } from "./holds.js";
import { parentSnapshot } from "./refs.js";

/** Returns undefined if the snapshot has been removed. */
function recount(storage: Storage, id: string): Promise<SnapshotRow | undefined> {
  const findOwn = () => storage.catalog.snapshots.get(id);
  const findParent = () => parentSnapshot(storage.catalog, id);
  return holding(storage, "read", findOwn, async (row, roots) => {
    if (!row) return undefined;
    return holding(storage, "read", findParent, async (parent, base) => ({
      ...row,
      parent: parent?.id ?? null,
      stats: await measure(storage.objects, base, roots),
    }));
  });
}

/**
 * Recounts outdated stats. A damaged snapshot keeps its old stats, since it must still be listed so that it can be
 * verified and removed. So does any snapshot on a disk that is too full for a lease.
 */
export async function withStats(storage: Storage, record: SnapshotRecord): Promise<SnapshotRecord> {
  const { outdated, ...stats } = record.stats;
  if (!outdated) return record;
  return (
    (await recount(storage, record.id).catch((error) => (lacksSpace(error) ? undefined : unlessDamage(error)))) ?? {
      ...record,
      stats,
    }
  );
}

export async function describeStored(storage: Storage, record: SnapshotRecord): Promise<Snapshot> {
  return describeSnapshot(await withStats(storage, record));
}

type StatsUpdate = { id: string; parent: string | null; stats: SnapshotStats };

/** Saves recounted stats, unless the snapshot was reparented again. */
export const saveStats = transaction("saveStats", ({ catalog: { snapshots } }, all: StatsUpdate[]) => {
  for (const { id, parent, stats } of all) {
    const row = snapshots.get(id);
    if (row && row.parent === parent) snapshots.update({ ...row, stats });
  }
});

export async function updateStats(storage: Storage, ids: readonly string[], { signal }: LongCall): Promise<void> {
  const all: StatsUpdate[] = [];
  for (const id of ids) {
    throwIfAborted(signal);
    const row = await recount(storage, id);
    if (row) all.push({ id, parent: row.parent, stats: row.stats });
  }
  if (all.length > 0) await storage.transact(saveStats, all, { heavy: 10 * all.length > HEAVY_ROWS });
}
