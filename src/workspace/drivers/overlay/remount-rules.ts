/** Decides whether a revert can swap the mount and still give the same result as a checkout. */

import { unlessDamage } from "../../../errors.js";
import type { CheckoutPlan } from "../../../files/checkout/plan.js";
import { handleOf } from "../../../files/directory.js";
import { measure } from "../../../layers/diff.js";
import { Scope } from "../../../layers/encoding/paths.js";
import { bytesOf, treeOf } from "../../../layers/entry.js";
import { rootsOf } from "../../../layers/entry-codec.js";
import { canUnmount, isMountedElsewhere, mountAt } from "../../../platform/mounts.js";
import type { UnappliedRow } from "../../../store/catalog/directories.js";
import type { Storage } from "../../../store/storage.js";
import { liveRuns } from "../../../store/workspaces/status.js";
import type { Replacement } from "../driver.js";
import { keyOf, lowerOf, readLayer } from "./cache/layer.js";
import { canCarry } from "./carry.js";
import { pathsOf } from "./generation.js";
import { hasIndex, type Mountable } from "./mount.js";

/** Either amount takes some tens of milliseconds to write and sync. */
const MAX_WASTED_ENTRIES = 200;
const MAX_WASTED_BYTES = 16 * 1024 * 1024;

/**
 * Whether the target's layer would mostly duplicate files that are already correct in the upper directory. This
 * happens after a snapshot of a long setup step, where a revert must not write all of the setup's files again.
 */
async function isWasteful(storage: Storage, { mounting }: Mountable, { to, plan }: Replacement): Promise<boolean> {
  const { context, layout, objects } = storage;
  const target = lowerOf(rootsOf(to.saved).files, to.saved.trusted, mounting.marks);
  if (readLayer(layout, keyOf(context, target))) return false;
  let {
    added: entries,
    modified,
    changedBytes: bytes,
  } = await measure(objects, rootsOf(mounting), rootsOf(target));
  for (const { after } of plan.moves) {
    entries -= after ? 1 + treeOf(after).entries : 0;
    bytes -= after ? bytesOf(after) : 0;
  }
  return entries + modified > MAX_WASTED_ENTRIES || bytes > MAX_WASTED_BYTES;
}

export async function isPossible(storage: Storage, row: Mountable, request: Replacement): Promise<boolean> {
  const { to, plan, leftOut } = request;
  const { context, layout } = storage;
  // In each of these cases the result is not just the target's tree, or processes would not see it.
  if (to.paths || to.touch || plan.kept.length > 0 || liveRuns(context, row).length > 0) return false;
  if (!canUnmount(row.path) || isMountedElsewhere(mountAt(row.path)?.device)) return false;
  if (await isWasteful(storage, row, request).catch(unlessDamage)) return false;
  if (leftOut.length === 0) return true;
  const { upper, index } = pathsOf(layout, row.id, row.mounting.generation);
  return !(await hasIndex(index)) && canCarry(context, handleOf(upper), row.mounting, leftOut);
}

/**
 * Returns the layer's unapplied metadata for the paths that the plan changes. Returns undefined if the layer has
 * more that the workspace does not, since the swap would strip a privilege or an xattr from an unchanged file.
 */
export function unappliedIn(
  plan: CheckoutPlan,
  layer: readonly UnappliedRow[],
  now: readonly UnappliedRow[],
): UnappliedRow[] | undefined {
  const moved = new Scope(plan.moves.map(({ path }) => path));
  const changed = new Set(plan.directories.map(({ path }) => path));
  const known = new Set(now.map(({ path }) => path));
  const isPlanned = ({ path }: UnappliedRow): boolean => changed.has(path) || moved.includes(path);
  return layer.every((row) => isPlanned(row) || known.has(row.path)) ? layer.filter(isPlanned) : undefined;
}
