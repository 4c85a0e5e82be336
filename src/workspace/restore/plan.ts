/** Plans a restore of saved content. Nothing here writes to the workspace. */

import type { Area, Pairs } from "../../api/common.js";
import type { RevertResult } from "../../api/workspaces.js";
import { quote, VarveError } from "../../errors.js";
import { type CheckoutPlan, graft, type Protection, planCheckout } from "../../files/checkout/plan.js";
import { matcherOf, NO_RULES, patternsOf, type Rules } from "../../files/ignore/rules.js";
import { kindOf } from "../../layers/describe.js";
import { countChanges } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import {
  ancestorsOf,
  comparePaths,
  fromText,
  nameOf,
  type Path,
  parsePath,
  toText,
} from "../../layers/encoding/paths.js";
import { AREAS, EMPTY_ROOTS, type Roots } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { pathNotFound } from "../../layers/view.js";
import type { Saved } from "../../store/catalog/snapshots.js";
import type { RestoreTarget } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Live } from "../capture.js";

const NOTHING_SAVED: Saved = {
  roots: formatRoots(EMPTY_ROOTS),
  ...NO_RULES,
  skipped: [],
  compat: {},
  trusted: true,
};

/** The part of a record that a checkout needs. */
export function savedIn({
  roots,
  exclude,
  ignored,
  maxFileSize,
  skipped,
  compat,
  trusted,
  repositories,
  references,
  directory,
}: Saved = NOTHING_SAVED): Saved {
  return { roots, exclude, ignored, maxFileSize, skipped, compat, trusted, repositories, references, directory };
}

export function rulesFor(area: Area, saved: Saved): Rules {
  return area === "files" ? saved : NO_RULES;
}

/** Saved state may be restored only if the workspace matches every `compat` pair that was saved with it. */
export function checkCompat(saved: Saved, compat: Pairs): void {
  if (rootsOf(saved).state.entries === 0) return;
  const mismatches = Object.entries(saved.compat)
    .map(([key, recorded]) => ({
      key,
      recorded,
      current: Object.hasOwn(compat, key) ? (compat[key] as string) : null,
    }))
    .filter(({ recorded, current }) => recorded !== current);
  if (mismatches.length === 0) return;
  const list = mismatches.map(
    ({ key, recorded, current }) =>
      `${quote(key)} was ${quote(recorded)} and is ${current === null ? "not set" : quote(current)}`,
  );
  const message = `The saved state does not fit this workspace: ${list.join(", ")}. Match its compat, or restore the files without the state.`;
  throw new VarveError("SNAPSHOT_NOT_RESTORABLE", message, { mismatches });
}

function protectionOf(area: Area, live: Live, target: Saved): Protection {
  const skipped = new Map(
    target.skipped.filter((skip) => skip.area === area).map(({ path, reason }) => [fromText(path), reason]),
  );
  const rules = rulesFor(area, target);
  const patterns = patternsOf(rules);
  // Under the same rules, the live tree holds nothing that the target excludes.
  const excludesMore = patterns.length > 0 && patterns.join("\n") !== patternsOf(live.rules).join("\n");
  const excludes = matcherOf(excludesMore ? rules : NO_RULES);
  const inTarget: Protection["inTarget"] = (path, entry) =>
    skipped.get(path) ?? (excludes(path, entry.type === "directory") ? "excluded" : undefined);
  return { onDisk: live[area].leftOut, inTarget: excludesMore || skipped.size > 0 ? inTarget : undefined };
}

export type Plans = Record<Area, CheckoutPlan>;

/** The current files, and the planned changes to them. */
export interface Planned {
  live: Live;
  plans: Plans;
  to: RestoreTarget;
}

type Target = Pick<RestoreTarget, "saved" | "paths" | "state">;

export async function planRestore(
  draft: Draft,
  live: Live,
  to: Target,
  adjust?: (draft: Draft, live: Roots, goal: Roots) => Promise<Roots>,
): Promise<Plans> {
  const target = rootsOf(to.saved);
  const asked = {
    files: to.paths ? await graft(draft, live.roots.files, target.files, to.paths.map(parsePath)) : target.files,
    state: to.state ? target.state : live.roots.state,
  };
  const goal = adjust ? await adjust(draft, live.roots, asked) : asked;
  const plan = (area: Area): Promise<CheckoutPlan> =>
    planCheckout(draft, live.roots[area], goal[area], protectionOf(area, live, to.saved));
  return { files: await plan("files"), state: await plan("state") };
}

/** A path that exists on neither side is probably a typo, and must not pass as "nothing to do". */
export async function checkPathsExist(draft: Draft, live: Live, { paths, saved }: Target): Promise<void> {
  for (const path of (paths ?? []).map(parsePath)) {
    const isLeftOut = [path, ...ancestorsOf([path])].some((at) => live.files.leftOut.has(at));
    if (
      isLeftOut ||
      (await lookup(draft, rootsOf(saved).files, path)) ||
      (await lookup(draft, live.roots.files, path))
    )
      continue;
    throw pathNotFound(path, "the snapshot or the workspace");
  }
}

/**
 * Whether the restore keeps files that may have been built from the replaced ones. A `.git` is not build output.
 */
export function leavesBuildOutput(live: Live, plans: Plans): boolean {
  return [...live.files.leftOut, ...plans.files.kept].some(
    ([path, reason]) => (reason === "excluded" || reason === "too-large") && nameOf(path) !== ".git",
  );
}

export function hasSteps({ moves, directories }: CheckoutPlan): boolean {
  return moves.length + directories.length > 0;
}

export function describePlans(plans: Plans): Pick<RevertResult, "changes" | "totals" | "kept"> {
  const count = ({ moves, directories }: CheckoutPlan) => countChanges([...moves, ...directories]);
  const byPath = (a: { path: Path }, b: { path: Path }): number => comparePaths(a.path, b.path);
  return {
    changes: AREAS.flatMap((area) =>
      [...plans[area].moves, ...plans[area].directories].sort(byPath).flatMap((step) => {
        const kind = kindOf(step);
        const entry = step.after ?? step.before;
        return kind && entry ? [{ path: toText(step.path), area, kind, type: entry.type }] : [];
      }),
    ),
    totals: { files: count(plans.files), state: count(plans.state) },
    kept: AREAS.flatMap((area) => plans[area].kept.map(([path, reason]) => ({ path: toText(path), area, reason }))),
  };
}
