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
import { meter } from "../platform/progress.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { transaction } from "../store/context.js";
import { statePathOf } from "../store/layout.js";
import { HEAVY_ROWS } from "../store/packs/write-session.js";
import { withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { asWriter } from "../store/workspaces/lock.js";
import { MAX_ANCESTORS } from "./ancestry.js";
import { planRemoval, type Removal, type RemovalRequest, Uses } from "./removal-plan.js";

interface Prepared {
  request: RemovalRequest;
  plan: Removal;
}

function applyRemoval({ snapshots, workspaces }: Catalog, plan: Removal): void {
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
}

/** Returns false if the snapshot graph has changed since the plan was made. */
export const commitRemoval = transaction("commitRemoval", (context, { request, plan }: Prepared): boolean => {
  if (!isDeepStrictEqual(planRemoval(context, request), plan)) return false;
  applyRemoval(context.catalog, plan);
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

/** Few enough that a transaction keeps other writers waiting for only milliseconds. */
const REMOVALS_AT_ONCE = 100;

export type Refusal = Pick<VarveError, "code" | "message" | "details">;
type BulkOutcome = [id: string, outcome: RemoveResult["outcome"] | Refusal];

/** A bulk removal never removes an active snapshot, so it needs no workspace lock. */
export const commitRemovals = transaction(
  "commitRemovals",
  (context, { ids, unlessNamed }: { ids: string[]; unlessNamed?: boolean }): BulkOutcome[] => {
    const uses = new Uses(context);
    return ids.flatMap((id): BulkOutcome[] => {
      try {
        const plan = planRemoval(context, { id, unlessNamed, bulk: true }, uses);
        applyRemoval(context.catalog, plan);
        return [[id, plan.outcome]];
      } catch (error) {
        if (error instanceof VarveError && error.code === "SNAPSHOT_NOT_FOUND") return [];
        if (error instanceof VarveError && REFUSALS.has(error.code)) return [[id, error.toJSON()]];
        throw error;
      }
    });
  },
);

/**
 * Removes snapshots in this order, and returns the outcome or the refusal for each that still existed. Children
 * should come first, so that a branch point is no longer shared when it is reached.
 */
export async function removeMany(
  storage: Storage,
  all: readonly string[],
  call: LongCall & { unlessNamed?: boolean },
): Promise<Map<BulkOutcome[0], BulkOutcome[1]>> {
  const advance = meter(call, "remove", "snapshots", all.length);
  const outcomes = new Map<BulkOutcome[0], BulkOutcome[1]>();
  for (let at = 0; at < all.length; at += REMOVALS_AT_ONCE) {
    const ids = all.slice(at, at + REMOVALS_AT_ONCE);
    throwIfAborted(call.signal);
    await storage.failpoint("remove:commit");
    const remove = () => storage.transact(commitRemovals, { ids, unlessNamed: call.unlessNamed });
    for (const [id, outcome] of await withReserve(storage, remove)) outcomes.set(id, outcome);
    advance(ids.length);
  }
  return outcomes;
}

/** Removes the snapshots that a workspace took, except those that are in use or shared. */
export async function removeTakenBy(
  storage: Storage,
  workspace: string,
  { signal }: LongCall,
): Promise<SnapshotSweep> {
  const sweep: SnapshotSweep = { removed: [], retained: [] };
  const ids = storage.catalog.snapshots.idsTakenBy(workspace).reverse();
  for (const [id, outcome] of await removeMany(storage, ids, { signal })) {
    if (typeof outcome === "string") sweep.removed.push(id);
    else sweep.retained.push({ id, code: outcome.code, message: outcome.message });
  }
  return sweep;
}
