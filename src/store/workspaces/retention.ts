/** A workspace's retention policy, and the outcome of its last application. */

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as check from "../../api/check.js";
import type { Pairs } from "../../api/common.js";
import type { RetentionPolicy } from "../../api/store.js";
import { invalid } from "../../errors.js";
import { parseAge, parseSize } from "../../layers/encoding/units.js";
import type { Layout } from "../layout.js";
import { workspaceDirectoryOf } from "../layout.js";

export const KEEP_RULES = {
  keepLast: check.count,
  keepWithin: check.age,
  keepHourly: check.count,
  keepDaily: check.count,
  maxBytes: check.size,
  labels: check.pairs,
};

export function hasKeepRule({ keepLast, keepHourly, keepDaily, keepWithin }: RetentionPolicy): boolean {
  return [keepLast, keepHourly, keepDaily, keepWithin].some((rule) => rule !== undefined);
}

export function keepsSomething(policy: RetentionPolicy): boolean {
  const { keepLast = 0, keepHourly = 0, keepDaily = 0, keepWithin = 0, maxBytes } = policy;
  const byRule = keepLast + keepHourly + keepDaily + parseAge(keepWithin) > 0;
  const budget = maxBytes === undefined ? undefined : parseSize(maxBytes);
  return hasKeepRule(policy) ? byRule && (budget !== 0 || keepLast > 0) : (budget ?? 0) > 0;
}

/** Whether a stored policy covers a snapshot. It spares the named ones, and those that lack its labels. */
export function mayRemove(
  policy: RetentionPolicy | null | undefined,
  { name, labels }: { name: string | null; labels: Pairs },
): boolean {
  if (!policy || name !== null) return false;
  return Object.entries(policy.labels ?? {}).every(([key, value]) => labels[key] === value);
}

export const checkRetention: check.Check = (value, name) => {
  check.options(value as RetentionPolicy, KEEP_RULES);
  if (keepsSomething(value as RetentionPolicy)) return;
  throw invalid("This retention policy would keep no snapshot. Add a rule such as keepLast.", {
    reason: "keeps-nothing",
    argument: name,
  });
};

export interface RetentionOutcome {
  /** When it ended, and how many milliseconds should pass before the next. */
  at: number;
  rest: number;
  problem: string | null;
}

const pathOf = (layout: Layout, id: string): string => join(workspaceDirectoryOf(layout, id), "retention.json");

/** The file is never synced. Without it, the policy is simply due. */
export function readOutcome(layout: Layout, workspace: string): RetentionOutcome | undefined {
  try {
    return JSON.parse(readFileSync(pathOf(layout, workspace), "utf8"));
  } catch {
    return undefined;
  }
}

export function writeOutcome(layout: Layout, workspace: string, outcome: RetentionOutcome): void {
  try {
    writeFileSync(pathOf(layout, workspace), JSON.stringify(outcome), { mode: 0o600 });
  } catch {
    // The workspace has been destroyed, or the disk is full.
  }
}
