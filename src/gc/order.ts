/** Orders snapshots by age, for the rules that keep the newest. */
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Storage } from "../store/storage.js";
import { ancestorsFirst } from "../tree/ancestry.js";
import { takenIn } from "../tree/destroyed.js";

/**
 * `rows` must be in the order of insertion. That and ancestry decide, so that a wrong clock cannot. But a snapshot
 * that was pruned and then pulled or imported again is inserted late, and only its time says where it belongs.
 */
export async function newestFirst(storage: Storage, rows: readonly SnapshotRow[]): Promise<SnapshotRow[]> {
  const groups: SnapshotRow[][] = [];
  /** For each workspace, the groups whose first snapshot has a later time than any before it. */
  const rising = new Map<string | null, { createdAt: number; group: SnapshotRow[] }[]>();
  await storage.context.timeSlice.eachSlow(rows, (row) => {
    const { workspace, createdAt } = row;
    const earlier = rising.get(workspace) ?? [];
    rising.set(workspace, earlier);
    const isOutOfOrder = createdAt < (earlier.at(-1)?.createdAt ?? createdAt);
    if (isOutOfOrder && takenIn(storage, row) === undefined)
      return void earlier.find((each) => each.createdAt > createdAt)?.group.push(row);
    const group = [row];
    groups.push(group);
    if (!isOutOfOrder) earlier.push({ createdAt, group });
  });
  return ancestorsFirst(groups.flatMap((group) => group.sort((a, b) => a.createdAt - b.createdAt))).reverse();
}
