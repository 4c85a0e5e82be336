/**
 * A merge changes what a child's layer comes to. Counting that means reading both trees, so a removal only marks the
 * figures as outdated: a run of removals then counts once, when someone asks, and gc writes the result down.
 */

import type { LongCall } from "../api/common.js";
import type { Snapshot, SnapshotStats } from "../api/snapshots.js";
import { throwIfAborted, unlessDamage } from "../errors.js";
import { measure } from "../layers/diff.js";
import type { SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { transaction } from "../store/context.js";
import { HEAVY_ROWS } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import { describeSnapshot } from "./graph.js";
import { holding } from "./holds.js";
import { parentSnapshot } from "./refs.js";

/** Undefined if it has been removed. */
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

/** A damaged snapshot keeps the counts of its old layer, since it must still be listed to be verified and removed. */
export async function withStats(storage: Storage, record: SnapshotRecord): Promise<SnapshotRecord> {
  const { outdated, ...stats } = record.stats;
  if (!outdated) return record;
  return (await recount(storage, record.id).catch(unlessDamage)) ?? { ...record, stats };
}

export async function describeStored(storage: Storage, record: SnapshotRecord): Promise<Snapshot> {
  return describeSnapshot(await withStats(storage, record));
}

type Figures = { id: string; parent: string | null; stats: SnapshotStats };

export const saveStats = transaction("saveFigures", ({ catalog: { snapshots } }, all: Figures[]) => {
  for (const { id, parent, stats } of all) {
    const row = snapshots.get(id);
    if (row && row.parent === parent) snapshots.update({ ...row, stats });
  }
});

export async function updateStats(storage: Storage, ids: readonly string[], { signal }: LongCall): Promise<void> {
  const all: Figures[] = [];
  for (const id of ids) {
    throwIfAborted(signal);
    const row = await recount(storage, id);
    if (row) all.push({ id, parent: row.parent, stats: row.stats });
  }
  if (all.length > 0) await storage.transact(saveStats, all, { heavy: 10 * all.length > HEAVY_ROWS });
}
