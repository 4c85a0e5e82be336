/**
 * Removal moves no data. A child's tree already points at all that it needs, so a merge only gives the child another
 * parent, and its layer is from then on its difference from that one. No view can change, and gc frees the rest.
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
import { planRemoval, type Removal, type RemovalRequest } from "./removal-plan.js";

interface Prepared {
  request: RemovalRequest;
  plan: Removal;
}

/** False if the tree has changed since the plan was made. */
export const commitRemoval = transaction("commitRemoval", (context, { request, plan }: Prepared): boolean => {
  if (!isDeepStrictEqual(planRemoval(context, request), plan)) return false;
  const { snapshots, workspaces } = context.catalog;
  for (const id of plan.children) {
    const child = snapshots.get(id) as SnapshotRow;
    snapshots.update({ ...child, parent: plan.parent, stats: { ...child.stats, outdated: true } });
  }
  for (const id of plan.removed.toReversed()) {
    workspaces.releaseSnapshot(id, plan.parent);
    snapshots.delete(id);
  }
  return true;
});

/** The directories are about to be the only copy of what the snapshot held. */
async function syncLive({ layout }: Storage, { id, path }: WorkspaceRow): Promise<void> {
  for (const directory of [path, statePathOf(layout, id)]) {
    await syncFileSystem(directory).catch((error) => {
      throw failure(error, "merge the snapshot into the workspace at", directory);
    });
  }
}

async function execute(storage: Storage, request: RemovalRequest, plan: Removal, call: LongCall): Promise<boolean> {
  const { workspaces } = storage.catalog;
  // In the order of their keys, so that two removals cannot wait for each other.
  const live = plan.workspaces.flatMap((id) => workspaces.get(id) ?? []).sort((a, b) => a.key - b.key);
  const commit = async (index: number): Promise<boolean> => {
    const workspace = live[index];
    throwIfAborted(call.signal);
    if (!workspace) {
      await storage.failpoint("remove:commit");
      return storage.transact(commitRemoval, { request, plan }, { heavy: 10 * plan.removed.length > HEAVY_ROWS });
    }
    return asWriter(storage, workspace, call, async () => {
      // It may have been reverted, moved or destroyed while we waited for its turn.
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

/** Removes one snapshot of many. A refusal is returned, and undefined means that someone else has removed it. */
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

/** Removes the snapshots that a workspace took, as far as the guards allow. */
export async function removeTakenBy(storage: Storage, workspace: string, call: LongCall): Promise<SnapshotSweep> {
  const sweep: SnapshotSweep = { removed: [], retained: [] };
  // Children before their parents, so that branches go before the fork that they share.
  for (const id of storage.catalog.snapshots.idsTakenBy(workspace).reverse()) {
    const result = await removeInBulk(storage, { id }, call);
    if (result instanceof VarveError) sweep.retained.push({ id, code: result.code, message: result.message });
    else if (result) sweep.removed.push(id);
  }
  return sweep;
}
