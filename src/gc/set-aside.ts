/** Deletes what varve has set aside, once there has been time to look at it, and what a killed rebuild left. */

import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import { clearPath } from "../files/checkout/staging.js";
import { stagingNameOf } from "../files/directory.js";
import { AREAS } from "../layers/entry.js";
import { isVisible, type WorkspaceRow } from "../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { directoryOf } from "../workspace/directories.js";
import { hasStaleMount } from "../workspace/drivers/overlay/generation.js";

const DAY_MS = 24 * 60 * 60 * 1000;
const DAMAGED_MS = 30 * DAY_MS;

/** The rename that sets an entry aside also sets its ctime. A directory that cannot be read is left for later. */
async function olderThan(directory: string, ms: number, wanted: (name: string) => boolean): Promise<string[]> {
  const paths: string[] = [];
  for (const name of (await readdir(directory).catch(() => [])).filter(wanted)) {
    const stat = await lstat(join(directory, name)).catch(() => undefined);
    if (stat && stat.ctimeMs + ms <= Date.now()) paths.push(join(directory, name));
  }
  return paths;
}

/** These may hold writes that recovery could not put in an undo point, so they stay for as long as one would. */
async function stagingSetAside(storage: Storage, row: WorkspaceRow): Promise<string[]> {
  const ms = row.settings.undoMaxAge;
  const isAside = (name: string): boolean => name.startsWith(`${stagingNameOf(row)}-`);
  const paths: string[] = [];
  for (const area of AREAS) paths.push(...(await olderThan(directoryOf(storage, row, area), ms, isAside)));
  return paths;
}

/** Returns how many entries were deleted. The caller's call keeps a rebuild from running. */
export async function expireSetAside(storage: Storage, dryRun: boolean): Promise<number> {
  const { layout, catalog } = storage;
  const rows = catalog.workspaces.all().filter(isVisible);
  const keepsLayers = rows.some((row) => hasStaleMount(layout, row));
  const paths = [
    ...(await olderThan(layout.damaged, DAMAGED_MS, (name) => !(keepsLayers && name.startsWith("layer-")))),
    ...(await olderThan(layout.root, -Infinity, (name) => name === "rebuild" || name === "catalog.db.draft")),
  ];
  for (const row of rows) {
    paths.push(...(await stagingSetAside(storage, row)));
    const isScratch = (name: string): boolean => name.startsWith("in-use-");
    paths.push(...(await olderThan(workspaceDirectoryOf(layout, row.id), -Infinity, isScratch)));
  }
  let count = 0;
  for (const path of paths) if (dryRun || (await clearPath(storage, path))) count++;
  return count;
}
