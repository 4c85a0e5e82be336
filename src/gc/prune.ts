import type { RemoveResult } from "../api/snapshots.js";
import type { KeepReason, PrunePolicy, PruneResult } from "../api/store.js";
import { parseSize } from "../layers/encoding/units.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import { storedSizeLookup } from "../store/packs/stored-size.js";
import type { Storage } from "../store/storage.js";
import { hasKeepRule } from "../store/workspaces/retention.js";
import { destroyedWorkspaces } from "../tree/destroyed.js";
import { listRecords } from "../tree/graph.js";
import { Uses } from "../tree/removal-plan.js";
import type { Refusal } from "../tree/remove.js";
import { removeMany } from "../tree/remove.js";
import { storeGraph } from "../tree/store-graph.js";
import { applyKeepRules, checkKeepsSomething } from "./keep-rules.js";
import { withoutGc } from "./lock.js";
import { MarkSet } from "./mark.js";
import { newestFirst } from "./order.js";
import { findRoots, snapshotRoot } from "./roots.js";
import { freeableBy } from "./usage.js";

/** The reasons to keep each snapshot in scope. A snapshot without a reason is removed. */
type KeepReasons = Map<string, KeepReason[]>;

const OVERRIDDEN_BY_BUDGET: ReadonlySet<KeepReason> = new Set(["within", "hourly", "daily"]);

async function addProtectedReasons(
  storage: Storage,
  scope: readonly SnapshotRow[],
  keepReasons: KeepReasons,
  policy: PrunePolicy,
): Promise<void> {
  const uses = new Uses(storage.context);
  await storage.context.timeSlice.each(scope, ({ id, name }) => {
    const reasons = keepReasons.get(id) as KeepReason[];
    const kinds = uses.holdersOf(id, true).map(({ kind }) => kind);
    if (name !== null && !policy.includeNamed) reasons.push("named");
    if (kinds.includes("active")) reasons.push("active");
    if (kinds.some((kind) => kind !== "active") || uses.workspaceRequiringStop(id)) reasons.push("in-use");
  });
}

/** Counts the snapshots that must be kept, then keeps the others, newest first, until one exceeds the budget. */
async function applyBudget(
  storage: Storage,
  scope: readonly SnapshotRow[],
  keepReasons: KeepReasons,
  policy: PrunePolicy,
): Promise<PruneResult["overBudget"]> {
  if (policy.maxBytes === undefined) return null;
  const [marks, sizeOf] = [new MarkSet(storage), storedSizeLookup(storage)];
  const reasonsOf = ({ id }: SnapshotRow): KeepReason[] => keepReasons.get(id) as KeepReason[];
  const mustStay = (row: SnapshotRow): boolean =>
    reasonsOf(row).some((reason) => !OVERRIDDEN_BY_BUDGET.has(reason));
  const maxBytes = parseSize(policy.maxBytes);
  let left = maxBytes;
  const count = (row: SnapshotRow): Promise<void> =>
    marks.add(snapshotRoot(row), policy, (hash) => (left -= sizeOf(hash)));
  for (const row of scope.filter(mustStay)) await count(row);
  const overBudget = left < 0 ? { maxBytes, keptBytes: Math.ceil(maxBytes - left) } : null;
  for (const row of scope.filter((each) => !mustStay(each))) {
    if (hasKeepRule(policy) && reasonsOf(row).length === 0) continue;
    if (left >= 0) await count(row);
    if (left < 0) keepReasons.set(row.id, []);
    else if (reasonsOf(row).length === 0) keepReasons.set(row.id, ["budget"]);
  }
  return overBudget;
}

/** `scope` must be ordered newest first. The caller holds the gc lock. */
export async function planPrune(
  storage: Storage,
  scope: readonly SnapshotRow[],
  destroyed: { has(workspace: string): boolean },
  policy: PrunePolicy,
): Promise<{ keepReasons: KeepReasons; overBudget: PruneResult["overBudget"] }> {
  const keepReasons = applyKeepRules(scope, policy, Date.now(), destroyed);
  await addProtectedReasons(storage, scope, keepReasons, policy);
  return { keepReasons, overBudget: await applyBudget(storage, scope, keepReasons, policy) };
}

/** Simulates the removals, children first. A snapshot with several remaining children must be kept. */
function simulateRemovals(
  childrenFirst: readonly SnapshotRow[],
  keepReasons: KeepReasons,
): Map<string, RemoveResult["outcome"]> {
  const branches = new Map<string | null, number>();
  const outcomes = new Map<string, RemoveResult["outcome"]>();
  for (const { id, parent } of childrenFirst) {
    const children = branches.get(id) ?? 0;
    const reasons = keepReasons.get(id);
    if (reasons?.length === 0 && children > 1) reasons.push("shared");
    if (reasons?.length === 0) outcomes.set(id, children === 0 ? "deleted" : "merged-into-child");
    if (outcomes.get(id) !== "deleted") branches.set(parent, (branches.get(parent) ?? 0) + 1);
  }
  return outcomes;
}

function reasonFor({ code, details }: Refusal): KeepReason {
  if (code === "SNAPSHOT_SHARED") return "shared";
  return details.named ? "named" : "in-use";
}

export function prune(storage: Storage, policy: PrunePolicy): Promise<PruneResult> {
  checkKeepsSomething(policy);
  const { workspace, labels, destroyed, dryRun = false } = policy;
  const { timeSlice } = storage.context;
  return withoutGc(storage, policy.signal, async () => {
    const chosen = new Set(
      (await listRecords(storeGraph(storage), { workspace, labels, destroyed })).map(({ id }) => id),
    );
    const roots = await findRoots(storage, { withExpired: false });
    const all = await newestFirst(
      storage,
      roots.flatMap(({ snapshot }) => snapshot ?? []),
    );
    await timeSlice.yieldIfOver();
    const scope = all.filter(({ id }) => chosen.has(id));
    const { keepReasons, overBudget } = await planPrune(storage, scope, await destroyedWorkspaces(storage), policy);
    await timeSlice.yieldIfOver();
    const outcomes = simulateRemovals(all, keepReasons);
    await timeSlice.yieldIfOver();

    const unwanted = dryRun ? [] : [...outcomes.keys()];
    const results = await removeMany(storage, unwanted, { ...policy, unlessNamed: !policy.includeNamed });
    for (const id of unwanted) {
      const result = results.get(id);
      if (typeof result === "string") outcomes.set(id, result);
      else outcomes.delete(id);
      if (typeof result === "object") keepReasons.set(id, [reasonFor(result)]);
    }
    const oldestFirst = scope.toReversed();
    return {
      dryRun,
      removed: oldestFirst.flatMap(({ id, name }) =>
        outcomes.has(id) ? [{ id, name, outcome: outcomes.get(id) as RemoveResult["outcome"] }] : [],
      ),
      kept: oldestFirst
        .map(({ id, name }) => ({ id, name, reasons: keepReasons.get(id) as KeepReason[] }))
        .filter(({ reasons }) => reasons.length > 0),
      overBudget,
      freeableBytes: await freeableBy(storage, roots, new Set(outcomes.keys()), policy),
    };
  });
}
