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

/** Why each snapshot in scope stays. One without a reason goes. */
type Verdicts = Map<string, KeepReason[]>;

const YIELDS_TO_BUDGET: ReadonlySet<KeepReason> = new Set(["within", "hourly", "daily"]);

async function addGuards(
  storage: Storage,
  scope: readonly SnapshotRow[],
  verdicts: Verdicts,
  policy: PrunePolicy,
): Promise<void> {
  const uses = new Uses(storage.context);
  await storage.context.timeSlice.each(scope, ({ id, name }) => {
    const reasons = verdicts.get(id) as KeepReason[];
    const kinds = uses.holdersOf(id, true).map(({ kind }) => kind);
    if (name !== null && !policy.includeNamed) reasons.push("named");
    if (kinds.includes("active")) reasons.push("active");
    if (kinds.some((kind) => kind !== "active") || uses.strictUserOf(id)) reasons.push("in-use");
  });
}

/** Counts what must stay, then admits the others from the newest down until one does not fit. */
async function applyBudget(
  storage: Storage,
  scope: readonly SnapshotRow[],
  verdicts: Verdicts,
  policy: PrunePolicy,
): Promise<void> {
  if (policy.maxBytes === undefined) return;
  const [marks, weigh] = [new MarkSet(storage), storedSizeLookup(storage)];
  const reasonsOf = ({ id }: SnapshotRow): KeepReason[] => verdicts.get(id) as KeepReason[];
  const mustStay = (row: SnapshotRow): boolean => reasonsOf(row).some((reason) => !YIELDS_TO_BUDGET.has(reason));
  let left = parseSize(policy.maxBytes);
  const count = (row: SnapshotRow): Promise<void> =>
    marks.add(snapshotRoot(row), policy, (hash) => (left -= weigh(hash)));
  for (const row of scope.filter(mustStay)) await count(row);
  for (const row of scope.filter((each) => !mustStay(each))) {
    if (hasKeepRule(policy) && reasonsOf(row).length === 0) continue;
    if (left >= 0) await count(row);
    if (left < 0) verdicts.set(row.id, []);
    else if (reasonsOf(row).length === 0) verdicts.set(row.id, ["budget"]);
  }
}

/** Plays the removals through, children first. A snapshot where branches that stay part has to stay itself. */
function playThrough(
  newestFirst: readonly SnapshotRow[],
  verdicts: Verdicts,
): Map<string, RemoveResult["outcome"]> {
  const branches = new Map<string | null, number>();
  const outcomes = new Map<string, RemoveResult["outcome"]>();
  for (const { id, parent } of newestFirst) {
    const children = branches.get(id) ?? 0;
    const reasons = verdicts.get(id);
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
    // By ancestry and then by arrival, since a clock that was wrong must not decide what is lost.
    const newestFirst = ancestorsFirst(roots.flatMap(({ snapshot }) => snapshot ?? [])).reverse();
    const scope = newestFirst.filter(({ id }) => chosen.has(id));
    const verdicts = applyKeepRules(scope, policy, Date.now());
    await addGuards(storage, scope, verdicts, policy);
    await applyBudget(storage, scope, verdicts, policy);
    const outcomes = playThrough(newestFirst, verdicts);

    const advance = meter(policy, "remove", "snapshots", outcomes.size);
    // Each removal asks the guards again, in its own transaction.
    for (const id of dryRun ? [] : [...outcomes.keys()]) {
      const result = await removeInBulk(storage, { id, unlessNamed: !policy.includeNamed }, policy);
      if (result instanceof VarveError) verdicts.set(id, [reasonFor(result)]);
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
        .map(({ id, name }) => ({ id, name, reasons: verdicts.get(id) as KeepReason[] }))
        .filter(({ reasons }) => reasons.length > 0),
      freeableBytes: await freeableBy(storage, roots, new Set(outcomes.keys()), policy),
    };
  });
}
