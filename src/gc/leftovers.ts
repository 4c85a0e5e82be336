/** Cleans up everything but dead objects: interrupted operations, expired undo points and cached layers. */

import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import type { GcOptions } from "../api/store.js";
import { erase } from "../files/erase.js";
import { parseSize } from "../layers/encoding/units.js";
import { isId } from "../platform/ids.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../store/layout.js";
import { copySelections, copyTemplates, hasOutdatedSelections } from "../store/selections.js";
import type { Storage } from "../store/storage.js";
import { checkWatermark } from "../store/watermark.js";
import { ifUnlocked } from "../store/workspaces/lock.js";
import { commit } from "../workspace/commit.js";
import { driverOf } from "../workspace/drivers/index.js";
import { type Evicted, trimCache } from "../workspace/drivers/overlay/cache/evict.js";
import { cacheOf, type Lower, treeIn } from "../workspace/drivers/overlay/cache/layer.js";
import { whenDeleted } from "../workspace/drivers/overlay/cleanup.js";
import { recoverIfUnlocked, wasInterrupted } from "../workspace/recover.js";
import { evictions } from "../workspace/undo-points.js";
import { findRoots } from "./roots.js";

async function clearDriverLeftovers(storage: Storage, row: WorkspaceRow, dryRun: boolean): Promise<number> {
  const { mount } = driverOf(row);
  if (!mount) return 0;
  const { length } = await mount.leftovers(storage, row);
  if (dryRun || length === 0) return length;
  // List them again under the workspace lock, since a revert in progress has such a directory too.
  const clear = async (): Promise<void> => {
    const now = storage.catalog.workspaces.get(row.id);
    for (const path of now ? await mount.leftovers(storage, now) : []) await erase(storage, path);
  };
  return (await ifUnlocked(storage, row.id, clear)) ? length : 0;
}

/** Finishes or undoes interrupted operations, and returns how many there were. */
export async function recoverWorkspaces(storage: Storage, dryRun: boolean): Promise<number> {
  const { catalog, layout, context } = storage;
  checkWatermark(context);
  await whenDeleted(storage);
  let count = 0;
  for (const row of catalog.workspaces.all()) {
    count += await clearDriverLeftovers(storage, row, dryRun);
    // The check after a reboot reads every file, so it is left to the workspace's next use.
    if (!wasInterrupted(storage, row)) continue;
    // A failed recovery must not stop gc, since it may have failed for lack of space. The workspace keeps its data.
    if (dryRun || (await recoverIfUnlocked(storage, row).catch(() => false))) count++;
    await context.timeSlice.yieldIfOver();
  }
  // A workspace's row is created before its directory in the store and deleted after it, so a directory without a
  // row is never in use.
  for (const id of await readdir(layout.workspaces)) {
    if (catalog.workspaces.get(id) || !isId(id)) continue;
    if (dryRun || (await erase(storage, workspaceDirectoryOf(layout, id)))) count++;
  }
  return count;
}

export async function expireUndoPoints(storage: Storage, dryRun: boolean): Promise<number> {
  const { workspaces } = storage.catalog;
  let count = 0;
  for (const { id, key, settings } of workspaces.all()) {
    const drop = evictions(workspaces.undoPoints(key), settings);
    if (drop.length === 0) continue;
    // Skip a locked workspace: the call in progress may be an undo to one of these points.
    if (dryRun || (await ifUnlocked(storage, id, () => commit(storage, { id, undoPoints: { drop } }))))
      count += drop.length;
  }
  return count;
}

/** Updates the copies of templates, defaults and pauses that a crash or an older varve left behind. */
export async function updateCopies(storage: Storage): Promise<void> {
  const { catalog, layout, context } = storage;
  await copyTemplates(storage);
  for (const row of catalog.workspaces.all()) {
    const update = (): Promise<void> => copySelections(storage, catalog.workspaces.get(row.id) ?? row);
    if (hasOutdatedSelections(layout, row)) await ifUnlocked(storage, row.id, update);
    await context.timeSlice.yieldIfOver();
  }
}

const DEFAULT_CACHE_BYTES = 8 * 1024 ** 3;

/** Evicts cached layers. A layer whose tree no root refers to is evicted regardless of the budget. */
export async function evictLayers(
  storage: Storage,
  { cacheBytes = DEFAULT_CACHE_BYTES, dryRun = false, thorough = false }: GcOptions,
): Promise<Evicted> {
  if (!existsSync(cacheOf(storage.layout))) return { layersEvicted: 0, cacheFreedBytes: 0 };
  const trees = new Set((await findRoots(storage, { withExpired: false })).flatMap((root) => root.trees));
  const isWanted = (layer: Lower): boolean => trees.has(treeIn(layer).hash);
  return trimCache(storage, { budget: parseSize(cacheBytes), isWanted, dryRun, thorough });
}
