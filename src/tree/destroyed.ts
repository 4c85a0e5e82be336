/**
 * Snapshots outlive their workspace. An imported snapshot also names a workspace that the store lacks, but only one
 * that was taken here has the workspace's name in its packed record.
 */

import { unlessDamage } from "../errors.js";
import { fromHex } from "../layers/encoding/bytes.js";
import type { Hash } from "../layers/packs/object.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Storage } from "../store/storage.js";

/** Returns the name that a snapshot's workspace had then, or undefined if the snapshot came from elsewhere. */
export function takenIn({ objects }: Storage, { record }: Pick<SnapshotRow, "record">): string | undefined {
  try {
    return JSON.parse(Buffer.from(objects.read(fromHex(record) as Hash)).toString()).takenIn?.name;
  } catch (error) {
    return unlessDamage(error);
  }
}

/** Returns the last name of the workspace with this id, or undefined unless it was in this store and is gone. */
function destroyedName(storage: Storage, workspace: string): string | undefined {
  const { workspaces, snapshots } = storage.catalog;
  const newest = workspaces.get(workspace) ? undefined : snapshots.newestTakenBy(workspace);
  return newest && takenIn(storage, newest);
}

/** The names of the destroyed workspaces that still have snapshots, by id. */
export async function destroyedWorkspaces(storage: Storage): Promise<Map<string, string>> {
  const names = new Map<string, string>();
  await storage.context.timeSlice.eachSlow(storage.catalog.snapshots.absentWorkspaces(), (id) => {
    const name = destroyedName(storage, id);
    if (name !== undefined) names.set(id, name);
  });
  return names;
}

/** The ids of the destroyed workspaces that were forked from this one, or from one of those. */
export async function destroyedForksOf(storage: Storage, workspace: string): Promise<Set<string>> {
  const found = new Set([workspace]);
  for (const source of found) {
    await storage.context.timeSlice.eachSlow(storage.catalog.snapshots.workspacesBranchingFrom(source), (id) => {
      if (destroyedName(storage, id) !== undefined) found.add(id);
    });
  }
  found.delete(workspace);
  return found;
}
