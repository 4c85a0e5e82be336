/**
 * Removal moves no data. A child's tree already refers to every object that it needs, so merging a snapshot into
 * its child only reparents the child, whose layer becomes its difference from the new parent. No snapshot's files
 * change, and gc frees the unused objects.
 */
import { isDeepStrictEqual } from "node:util";
import type { LongCall } from "../api/common.js";
import type { RemoveResult } from "../api/snapshots.js";
import type { SnapshotSweep } from "../api/workspaces.js";
import { type ErrorCode, failure, throwIfAborted, VarveError } from "../errors.js";
import { syncFileSystem } from "../platform/disk.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { transaction } from "../store/context.js";
import { statePathOf } from "../store/layout.js";
import { HEAVY_ROWS } from "../store/packs/write-session.js";
import { withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { asWriter } from "../store/workspaces/lock.js";
import { MAX_ANCESTORS } from "./ancestry.js";
import { planRemoval, type Removal, type RemovalRequest } from "./removal-plan.js";

interface Prepared {
  request: RemovalRequest;
  plan: Removal;
}

/** Returns false if the snapshot graph has changed since the plan was made. */
export const commitRemoval = transaction("commitRemoval", (context, { request, plan }: Prepared): boolean => {
  if (!isDeepStrictEqual(planRemoval(context, request), plan)) return false;
  const { snapshots, workspaces } = context.catalog;
  const absent = snapshots.get(plan.id)?.absentAncestors ?? [];
  for (const id of plan.children) {
    const child = snapshots.get(id) as SnapshotRow;
    // These ancestors may still arrive, and must then find the child.
    if (absent.length > 0)
      child.absentAncestors = [...(child.absentAncestors ?? []), ...absent].slice(0, MAX_ANCESTORS);
    snapshots.update({ ...child, parent: plan.parent, stats: { ...child.stats, outdated: true } });
  }
  for (const id of plan.removed.toReversed()) {
    workspaces.releaseSnapshot(id, plan.parent);
    snapshots.delete(id);
  }
  return true;
});

/** Syncs a workspace's directories, which are about to be the only copy of the snapshot's content. */
async function syncLive({ layout }: Storage, { id, path }: WorkspaceRow): Promise<void> {
  for (const directory of [path, statePathOf(layout, id)]) {
    await syncFileSystem(directory).catch((error) => {
      throw failure(error, "merge the snapshot into the workspace at", directory);
    });
  }
}

async function execute(storage: Storage, request: RemovalRequest, plan: Removal, call: LongCall): Promise<boolean> {
  const { workspaces } = storage.catalog;
  // Workspaces are locked in the order of their keys, so that two removals cannot deadlock.
  const live = plan.workspaces.flatMap((id) => workspaces.get(id) ?? []).sort((a, b) => a.key - b.key);
  const commit = async (index: number): Promise<boolean> => {
    const workspace = live[index];
    throwIfAborted(call.signal);
    if (!workspace) {
      await storage.failpoint("remove:commit");
      return storage.transact(commitRemoval, { request, plan }, { heavy: 10 * plan.removed.length > HEAVY_ROWS });
    }
    return asWriter(storage, workspace, call, async () => {
      // The workspace may have been reverted, moved or destroyed while this call waited for its lock.
      const now = workspaces.get(workspace.id);
      if (now?.active !== request.id) return false;
      await syncLive(storage, now);
      return commit(index + 1);
    });
  };
  return commit(0);
}

export async function removeSnapshot(
  storage: Storage,
  request: RemovalRequest,
  call: LongCall & { dryRun?: boolean },
): Promise<RemoveResult> {
  for (;;) {
    throwIfAborted(call.signal);
    const plan = storage.catalog.sql.read(() => planRemoval(storage.context, request));
    const { parent, ...result } = plan;
    if (call.dryRun || (await withReserve(storage, () => execute(storage, request, plan, call))))
      return { ...result, dryRun: call.dryRun ?? false };
  }
}

const REFUSALS: ReadonlySet<ErrorCode> = new Set(["SNAPSHOT_IN_USE", "SNAPSHOT_SHARED", "WORKSPACE_BUSY"]);

/** Removes one snapshot in a bulk removal. Returns a refusal as a value, or undefined if the snapshot is gone. */
export async function removeInBulk(
  storage: Storage,
  request: Pick<RemovalRequest, "id" | "unlessNamed">,
  { signal }: LongCall,
): Promise<RemoveResult | VarveError | undefined> {
  try {
    return await removeSnapshot(storage, { ...request, bulk: true }, { signal });
  } catch (error) {
    if (error instanceof VarveError && error.code === "SNAPSHOT_NOT_FOUND") return undefined;
    if (error instanceof VarveError && REFUSALS.has(error.code)) return error;
    throw error;
  }
}

/** Removes the snapshots that a workspace took, except those that are in use or shared. */
export async function removeTakenBy(storage: Storage, workspace: string, call: LongCall): Promise<SnapshotSweep> {
  const outcome: SnapshotSweep = { removed: [], retained: [] };
  // Children are removed first, so that a branch point is no longer shared when it is reached.
  for (const id of storage.catalog.snapshots.idsTakenBy(workspace).reverse()) {
    const result = await removeInBulk(storage, { id }, call);
    if (result instanceof VarveError) outcome.retained.push({ id, code: result.code, message: result.message });
    else if (result) outcome.removed.push(id);
  }
  return outcome;
}
