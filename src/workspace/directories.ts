/** Locates a workspace's two directories (files and state) and its active snapshot. */

import { join } from "node:path";
import type { Area } from "../api/common.js";
import { type DirectoryHandle, findDirectory, stagingNameOf } from "../files/directory.js";
import { NO_RULES, type Rules } from "../files/ignore/rules.js";
import { indexOf } from "../files/scan/index-file.js";
import type { ScanSource } from "../files/scan/source.js";
import type { Path } from "../layers/encoding/paths.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { statePathOf, workspaceDirectoryOf } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { driverOf } from "./drivers/index.js";

export function directoryOf({ layout }: Storage, row: WorkspaceRow, area: Area): string {
  return area === "files" ? row.path : statePathOf(layout, row.id);
}

/** The directory for temporary copies of files that are in use. It is used only under the workspace lock. */
export function scratchOf({ layout }: Storage, { id }: WorkspaceRow): string {
  return join(workspaceDirectoryOf(layout, id), "in-use");
}

/** Describes one directory for a scan. Exclude rules do not apply to the state directory. */
export function sourceOf(
  storage: Storage,
  row: WorkspaceRow,
  area: Area,
  directory: DirectoryHandle,
  rules: Rules,
  protectedPaths?: Path[],
): ScanSource {
  const source = {
    directory,
    key: { workspace: row.key, area },
    index: indexOf(storage, row.id, area),
    stagingName: stagingNameOf(row),
  };
  return area === "files" ? { ...source, rules, protectedPaths } : { ...source, rules: NO_RULES };
}

/** Returns undefined if the directory is missing. */
export function openArea(storage: Storage, row: WorkspaceRow, area: Area): DirectoryHandle | undefined {
  return area === "files" ? driverOf(row).open(storage, row) : findDirectory(directoryOf(storage, row, area));
}

export function activeOf({ catalog }: Storage, { active }: WorkspaceRow): SnapshotRow | undefined {
  return active === null ? undefined : catalog.snapshots.get(active);
}

/** Returns the patch that clears the row's recovery report, if it has one. */
export function withoutRecovery({ recovery }: WorkspaceRow): Partial<WorkspaceRow> {
  return recovery ? { recovery: null } : {};
}
