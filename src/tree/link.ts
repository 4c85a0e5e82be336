/** Snapshots from elsewhere arrive in any order, and each becomes the child of the nearest ancestor that is here. */

import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Context } from "../store/context.js";
import { ancestorsFirst, linkedTo } from "./ancestry.js";

function mergeFamilies({ snapshots, workspaces }: Catalog, from: string, into: string): void {
  if (from === into) return;
  snapshots.mergeFamily(from, into);
  for (const row of workspaces.all())
    if (row.originFamily === from) workspaces.save({ ...row, originFamily: into });
}

/** Moves the snapshots that lacked any of these ancestors below them. It runs in the transaction that adds them. */
export function linkDescendants(catalog: Catalog, arrived: readonly string[]): void {
  const { snapshots } = catalog;
  const familyOf = (id: string): string => (snapshots.get(id) as SnapshotRow).family;
  for (const row of snapshots.lacking(arrived)) {
    // Forged snapshots can each claim to descend from the other.
    const parent = row.absentAncestors?.find((id) => snapshots.get(id) && !snapshots.isOnChain(row.id, id));
    if (parent === undefined) continue;
    snapshots.update(linkedTo(row, parent));
    mergeFamilies(catalog, familyOf(row.id), familyOf(parent));
  }
}

/** Keeps the order of some of a store's snapshots, except that ancestors, however far, move before descendants. */
export async function inAncestryOrder(
  { catalog: { snapshots }, timeSlice }: Context,
  rows: readonly SnapshotRow[],
): Promise<SnapshotRow[]> {
  const ids = new Set(rows.map(({ id }) => id));
  const nearest = (id: string): string | null => {
    for (const at of ids.size > 1 ? snapshots.lineageOf(id) : []) if (ids.has(at)) return at;
    return null;
  };
  const linked = await timeSlice.map(rows, (row) => ({ id: row.id, parent: nearest(row.id), row }));
  return ancestorsFirst(linked).map(({ row }) => row);
}
