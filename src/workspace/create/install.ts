/** Finishes or rolls back the creation of a workspace, for create.ts and for recovery. */

import { erase } from "../../files/erase.js";
import type { Path } from "../../layers/encoding/paths.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { commit, forgetWorkspace } from "../commit.js";
import { markCopied } from "../destroy/baseline.js";
import { openArea } from "../directories.js";
import { driverOf } from "../drivers/index.js";
import { leaveOutPointers, repositoriesOn } from "../repositories.js";
import { applyAccess } from "../root-access.js";

export async function abandonCreation(storage: Storage, row: WorkspaceRow): Promise<void> {
  await driverOf(row).abandon(storage, row);
  await erase(storage, workspaceDirectoryOf(storage.layout, row.id));
  await storage.transact(forgetWorkspace, row.key);
}

async function separateFromSource(
  storage: Storage,
  row: WorkspaceRow,
  lacksGit: boolean,
): Promise<DirectoryUpdate[]> {
  // After a crash, the directory may have been deleted.
  if (!openArea(storage, row, "files")) return [];
  const found = lacksGit
    ? { worktrees: new Set<Path>(), gitDirectories: new Set<Path>() }
    : await repositoriesOn(storage, row);
  const directories = row.keepsBytes ? [] : await leaveOutPointers(storage, row, found);
  // Without this baseline, destroy only refuses more often.
  await markCopied(storage, row, found).catch(() => {});
  return directories;
}

/** Moves a prepared workspace into place and clears its journal. `lacksGit` skips the search for repositories. */
export async function installWorkspace(
  storage: Storage,
  row: WorkspaceRow,
  lacksGit = false,
): Promise<WorkspaceRow> {
  await driverOf(row).install(storage, row);
  const directories = row.forked ? await separateFromSource(storage, row, lacksGit) : [];
  const access = row.journal?.kind === "land" ? row.journal.directory : undefined;
  if (access) applyAccess(row.path, access);
  await storage.failpoint("create:finish");
  return commit(storage, { id: row.id, patch: { journal: null }, directories });
}
