/** A workspace's two directories, and what it rests on. */

import { join } from "node:path";
import type { Area } from "../api/common.js";
import { type DirectoryHandle, findDirectory, stagingNameOf } from "../files/directory.js";
import { NO_RULES, type Rules } from "../files/ignore/rules.js";
import { indexOf } from "../files/scan/index-file.js";
import type { ScanSource } from "../files/scan/source.js";
import type { Path } from "../layers/encoding/paths.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { homeOf, statePathOf } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { driverOf } from "./drivers/index.js";

export function directoryOf({ layout }: Storage, row: WorkspaceRow, area: Area): string {
  return area === "files" ? row.path : statePathOf(layout, row.id);
}

/** Where the copies of files that are in use wait to be read. Only the call that has the workspace's turn uses it. */
export function scratchOf({ layout }: Storage, { id }: WorkspaceRow): string {
  return join(homeOf(layout, id), "in-use");
}

/** Rules do not apply to the state. */
export function sourceOf(
  storage: Storage,
  row: WorkspaceRow,
  area: Area,
  directory: DirectoryHandle,
  rules: Rules,
  spared?: Path[],
): ScanSource {
  const source = {
    directory,
    key: { workspace: row.key, area },
    index: indexOf(storage, row.id, area),
    stagingName: stagingNameOf(row),
  };
  return area === "files" ? { ...source, rules, spared } : { ...source, rules: NO_RULES };
}

/** Undefined if the directory is lost. */
export function openArea(storage: Storage, row: WorkspaceRow, area: Area): DirectoryHandle | undefined {
  return area === "files" ? driverOf(row).open(storage, row) : findDirectory(directoryOf(storage, row, area));
}

export function activeOf({ catalog }: Storage, { active }: WorkspaceRow): SnapshotRow | undefined {
  return active === null ? undefined : catalog.snapshots.get(active);
}

/** The patch that clears a report of recovery, if the row shows one. */
export function withoutRecovery({ recovery }: WorkspaceRow): Partial<WorkspaceRow> {
  return recovery ? { recovery: null } : {};
}
