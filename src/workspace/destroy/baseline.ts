/**
 * The baseline records when a workspace's excluded files and git commits last had a copy elsewhere, usually at the
 * fork. Its file is not synced: without it, destroy assumes that the workspace has the only copy of everything.
 */
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { handleOf } from "../../files/directory.js";
import { commitsIn } from "../../files/git/commits.js";
import { GitFiles } from "../../files/git/files.js";
import type { FoundRepositories } from "../../files/git/find.js";
import { type Timestamp, takeTimestamp } from "../../files/timestamp.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { gitFilesOf, repositoriesOn } from "../repositories.js";

export interface Copied {
  /** The time according to the filesystem's clock. */
  at: Timestamp;
  commits: Set<string>;
}

function fileOf({ layout }: Storage, { id }: WorkspaceRow): string {
  return join(workspaceDirectoryOf(layout, id), "copied.json");
}

export async function markCopied(storage: Storage, row: WorkspaceRow, found?: FoundRepositories): Promise<void> {
  const { context } = storage;
  const handle = gitFilesOf(storage, row);
  const files = new GitFiles(context, handle);
  const commits = new Set<string>();
  for (const path of (found ?? (await repositoriesOn(storage, row))).gitDirectories)
    for (const commit of (await commitsIn(storage, handle, files, path)).held) commits.add(commit);
  // An overlay's files are in the store, so use the clock of the store's filesystem.
  const at = takeTimestamp(context, row.mounting ? handleOf(storage.layout.root) : handle);
  await writeFile(fileOf(storage, row), JSON.stringify({ version: 1, at, commits: [...commits] }), { mode: 0o600 });
}

export async function readCopied(storage: Storage, row: WorkspaceRow): Promise<Copied | undefined> {
  try {
    const { version, at, commits } = JSON.parse(await readFile(fileOf(storage, row), "utf8"));
    return version === 1 && Number.isInteger(at.seconds) ? { at, commits: new Set(commits) } : undefined;
  } catch {
    return undefined;
  }
}
