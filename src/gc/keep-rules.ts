import type { KeepReason, PrunePolicy } from "../api/store.js";
import { invalid } from "../errors.js";
import { parseAge } from "../layers/encoding/units.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import { keepsSomething } from "../store/workspaces/retention.js";

const HOUR = 3_600_000;

type Dated = Pick<SnapshotRecord, "id" | "workspace" | "createdAt"> & { family?: string };

export function checkKeepsSomething(policy: PrunePolicy): void {
  const [keeps, keepNone] = [keepsSomething(policy), policy.keepNone ?? false];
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

type Buckets = Record<"last" | "hourly" | "daily", Set<unknown>>;

/**
 * Returns the rules that keep each snapshot. `snapshots` must be ordered newest first.
 *
 * Each workspace's snapshots are counted apart. A `destroyed` one takes no more, so its last would stay for ever.
 * They are counted among all those of their tree instead, and so make way for newer ones without displacing any.
 */
export function applyKeepRules(
  snapshots: readonly Dated[],
  policy: PrunePolicy,
  now: number,
  destroyed: { has(workspace: string): boolean } = new Set(),
): Map<string, KeepReason[]> {
  const { keepLast = 0, keepHourly = 0, keepDaily = 0 } = policy;
  const within = parseAge(policy.keepWithin ?? 0);
  const times = latestTimes(snapshots, now);
  const groups = new Map<string, Buckets>();
  const countIn = (group: string, { id, createdAt }: Dated): KeepReason[] => {
    const buckets = groups.get(group) ?? { last: new Set(), hourly: new Set(), daily: new Set() };
    groups.set(group, buckets);
    const reasons: KeepReason[] = [];
    const keepFirstOf = (reason: keyof Buckets, bucket: unknown, limit: number): void => {
      if (buckets[reason].has(bucket) || buckets[reason].size >= limit) return;
      buckets[reason].add(bucket);
      reasons.push(reason);
    };
    keepFirstOf("last", id, keepLast);
    if (within > 0 && now - (times.get(id) as number) <= within) reasons.push("within");
    keepFirstOf("hourly", Math.floor(createdAt / HOUR), keepHourly);
    keepFirstOf("daily", Math.floor(createdAt / (24 * HOUR)), keepDaily);
    return reasons;
  };
  return new Map(
    snapshots.map((snapshot) => {
      const { id, workspace, family } = snapshot;
      const inTree = countIn(`tree ${family}`, snapshot);
      return [id, destroyed.has(workspace ?? "") ? inTree : countIn(`workspace ${workspace}`, snapshot)];
    }),
  );
}
