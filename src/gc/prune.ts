import type { RemoveResult } from "../api/snapshots.js";
import type { KeepReason, PrunePolicy, PruneResult } from "../api/store.js";
import { VarveError } from "../errors.js";
import { parseSize } from "../layers/encoding/units.js";
import { meter } from "../platform/progress.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import { storedSizeLookup } from "../store/packs/stored-size.js";
import type { Storage } from "../store/storage.js";
import { ancestorsFirst } from "../tree/ancestry.js";
import { listRecords } from "../tree/graph.js";
import { Uses } from "../tree/removal-plan.js";
import { removeInBulk } from "../tree/remove.js";
import { storeGraph } from "../tree/store-graph.js";
import { withoutGc } from "./lock.js";
import { MarkSet } from "./mark.js";
import { applyKeepRules, checkKeepsSomething, hasKeepRule } from "./retention.js";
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
): Promise<void> {
  if (policy.maxBytes === undefined) return;
  const [marks, sizeOf] = [new MarkSet(storage), storedSizeLookup(storage)];
  const reasonsOf = ({ id }: SnapshotRow): KeepReason[] => keepReasons.get(id) as KeepReason[];
  const mustStay = (row: SnapshotRow): boolean =>
    reasonsOf(row).some((reason) => !OVERRIDDEN_BY_BUDGET.has(reason));
  let left = parseSize(policy.maxBytes);
  const count = (row: SnapshotRow): Promise<void> =>
    marks.add(snapshotRoot(row), policy, (hash) => (left -= sizeOf(hash)));
  for (const row of scope.filter(mustStay)) await count(row);
  for (const row of scope.filter((each) => !mustStay(each))) {
    if (hasKeepRule(policy) && reasonsOf(row).length === 0) continue;
    if (left >= 0) await count(row);
    if (left < 0) keepReasons.set(row.id, []);
    else if (reasonsOf(row).length === 0) keepReasons.set(row.id, ["budget"]);
  }
}

/** Simulates the removals, children first. A snapshot with several remaining children must be kept. */
function simulateRemovals(
  newestFirst: readonly SnapshotRow[],
  keepReasons: KeepReasons,
): Map<string, RemoveResult["outcome"]> {
  const branches = new Map<string | null, number>();
  const outcomes = new Map<string, RemoveResult["outcome"]>();
  for (const { id, parent } of newestFirst) {
    const children = branches.get(id) ?? 0;
    const reasons = keepReasons.get(id);
    if (reasons?.length === 0 && children > 1) reasons.push("shared");
    if (reasons?.length === 0) outcomes.set(id, children === 0 ? "deleted" : "merged-into-child");
    if (outcomes.get(id) !== "deleted") branches.set(parent, (branches.get(parent) ?? 0) + 1);
  }
  return outcomes;
}

function reasonFor({ code, details }: VarveError): KeepReason {
  if (code === "SNAPSHOT_SHARED") return "shared";
  return details.named ? "named" : "in-use";
}

export function prune(storage: Storage, policy: PrunePolicy): Promise<PruneResult> {
  checkKeepsSomething(policy);
  const { workspace, labels, dryRun = false } = policy;
  return withoutGc(storage, policy.signal, async () => {
    const chosen = new Set((await listRecords(storeGraph(storage), { workspace, labels })).map(({ id }) => id));
    const roots = await findRoots(storage, { withExpired: false });
    // Order by ancestry and then by insertion, so that a wrong clock cannot decide what is removed.
    const newestFirst = ancestorsFirst(roots.flatMap(({ snapshot }) => snapshot ?? [])).reverse();
    const scope = newestFirst.filter(({ id }) => chosen.has(id));
    const keepReasons = applyKeepRules(scope, policy, Date.now());
    await addProtectedReasons(storage, scope, keepReasons, policy);
    await applyBudget(storage, scope, keepReasons, policy);
    const outcomes = simulateRemovals(newestFirst, keepReasons);

    const advance = meter(policy, "remove", "snapshots", outcomes.size);
    // Each removal repeats the in-use checks in its own transaction.
    for (const id of dryRun ? [] : [...outcomes.keys()]) {
      const result = await removeInBulk(storage, { id, unlessNamed: !policy.includeNamed }, policy);
      if (result instanceof VarveError) keepReasons.set(id, [reasonFor(result)]);
      if (!result || result instanceof VarveError) outcomes.delete(id);
      else outcomes.set(id, result.outcome);
      advance(1);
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
      freeableBytes: await freeableBy(storage, roots, new Set(outcomes.keys()), policy),
    };
  });
}
