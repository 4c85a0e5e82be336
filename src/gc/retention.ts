import type { KeepReason, PrunePolicy } from "../api/store.js";
import { invalid } from "../errors.js";
import { parseAge, parseSize } from "../layers/encoding/units.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";

const HOUR = 3_600_000;

type Dated = Pick<SnapshotRecord, "id" | "workspace" | "createdAt">;

export function hasKeepRule({ keepLast, keepHourly, keepDaily, keepWithin }: PrunePolicy): boolean {
  return [keepLast, keepHourly, keepDaily, keepWithin].some((rule) => rule !== undefined);
}

export function checkKeepsSomething(policy: PrunePolicy): void {
  const { keepLast = 0, keepHourly = 0, keepDaily = 0, keepWithin = 0, maxBytes, keepNone = false } = policy;
  const byRule = keepLast + keepHourly + keepDaily + parseAge(keepWithin) > 0;
  const budget = maxBytes === undefined ? undefined : parseSize(maxBytes);
  const keeps = hasKeepRule(policy) ? byRule && (budget !== 0 || keepLast > 0) : (budget ?? 0) > 0;
  if (keeps !== keepNone) return;
  const message = keeps
    ? "keepNone contradicts the other rules of this policy. Leave out one or the other."
    : "This policy would keep no snapshot. Add a rule such as keepLast, or pass keepNone: true.";
  throw invalid(message, { reason: keeps ? "contradiction" : "keeps-nothing" });
}

/**
 * Corrects for a clock that was set back: a snapshot counts as no older than earlier snapshots of its workspace.
 * Times in the future are not carried over to later snapshots.
 */
function latestTimes(newestFirst: readonly Dated[], now: number): Map<string, number> {
  const latest = new Map<string | null, number>();
  const times = new Map<string, number>();
  for (const { id, workspace, createdAt } of newestFirst.toReversed()) {
    const time = Math.max(createdAt, latest.get(workspace) ?? createdAt);
    times.set(id, time);
    if (time <= now) latest.set(workspace, time);
  }
  return times;
}

/** Returns the rules that keep each snapshot. `snapshots` must be ordered newest first. */
export function applyKeepRules(
  snapshots: readonly Dated[],
  policy: PrunePolicy,
  now: number,
): Map<string, KeepReason[]> {
  const { keepLast = 0, keepHourly = 0, keepDaily = 0 } = policy;
  const within = parseAge(policy.keepWithin ?? 0);
  const times = latestTimes(snapshots, now);
  const seen = new Map<string | null, Record<"last" | "hourly" | "daily", Set<unknown>>>();
  const kept = new Map<string, KeepReason[]>();
  for (const { id, workspace, createdAt } of snapshots) {
    const buckets = seen.get(workspace) ?? { last: new Set(), hourly: new Set(), daily: new Set() };
    seen.set(workspace, buckets);
    const reasons: KeepReason[] = [];
    const keepFirstOf = (reason: keyof typeof buckets, bucket: unknown, limit: number): void => {
      if (buckets[reason].has(bucket) || buckets[reason].size >= limit) return;
      buckets[reason].add(bucket);
      reasons.push(reason);
    };
    keepFirstOf("last", id, keepLast);
    if (within > 0 && now - (times.get(id) as number) <= within) reasons.push("within");
    keepFirstOf("hourly", Math.floor(createdAt / HOUR), keepHourly);
    keepFirstOf("daily", Math.floor(createdAt / (24 * HOUR)), keepDaily);
    kept.set(id, reasons);
  }
  return kept;
}
