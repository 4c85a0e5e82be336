/** Finds the git repositories in a workspace, and separates a fork's repositories from its source's. */

import type { LiveRepository } from "../api/workspaces.js";
import { failure } from "../errors.js";
import { type DirectoryHandle, missingDirectory } from "../files/directory.js";
import { GitFiles } from "../files/git/files.js";
import { type FoundRepositories, findRepositories } from "../files/git/find.js";
import { readRepository } from "../files/git/head.js";
import { type Pointer, pointersOfGitDirectory, pointersOfWorktree, removePointer } from "../files/git/pointers.js";
import { unappliedRow } from "../files/unapplied.js";
import { lookup } from "../layers/directory.js";
import { comparePaths, fromText, type Path, parsePath, ROOT } from "../layers/encoding/paths.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { DirectoryUpdate, UnappliedRow } from "../store/catalog/directories.js";
import type { Saved } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { commit } from "./commit.js";
import { activeOf, openArea } from "./directories.js";
import { driverOf } from "./drivers/index.js";

export function gitFilesOf(storage: Storage, row: WorkspaceRow): DirectoryHandle {
  const handle = openArea(storage, row, "files");
  if (!handle) throw missingDirectory(row.path);
  return handle;
}

function recordedIn(saved: Saved | undefined): Path[] {
  return [ROOT, ...(saved?.repositories ?? []).map(({ path }) => fromText(path))];
}

/** For an overlay, only the upper directory is searched: the snapshot has recorded the repositories below it. */
export async function repositoriesOn(storage: Storage, row: WorkspaceRow): Promise<FoundRepositories> {
  const { mount } = driverOf(row);
  if (!mount) return findRepositories(storage, gitFilesOf(storage, row));
  const found = await findRepositories(storage, mount.writtenFiles(storage, row));
  for (const path of recordedIn(activeOf(storage, row))) found.worktrees.add(path);
  return found;
}

export async function liveRepositories(
  storage: Storage,
  row: WorkspaceRow,
  given: readonly string[] | undefined,
): Promise<LiveRepository[]> {
  const files = new GitFiles(storage.context, gitFilesOf(storage, row));
  const paths = given?.map(parsePath) ?? [...(await repositoriesOn(storage, row)).worktrees].sort(comparePaths);
  const repositories: LiveRepository[] = [];
  for (const path of paths) {
    const repository = await readRepository(files, path);
    if (repository) repositories.push(repository);
    await storage.context.timeSlice.yieldIfOver();
  }
  return repositories;
}

/**
 * Removes git pointers. A pointer that is in the snapshot is recorded as unapplied, so its absence is not a change.
 */
async function leaveOut(
  storage: Storage,
  row: WorkspaceRow,
  saved: Saved | undefined,
  { worktrees, gitDirectories }: FoundRepositories,
  onlySaved: boolean,
): Promise<DirectoryUpdate[]> {
  const files = new GitFiles(storage.context, gitFilesOf(storage, row));
  function* pointers(): Generator<Pointer> {
    for (const path of worktrees) yield* pointersOfWorktree(files, files.absolute(path));
    for (const path of gitDirectories) yield* pointersOfGitDirectory(files, files.absolute(path));
  }
  const unapplied: UnappliedRow[] = [];
  for (const pointer of pointers()) {
    const path = files.relative(pointer.path);
    const entry = path && (await lookup(storage.objects, rootsOf(saved).files, path));
    if (!path || (onlySaved && !entry)) continue;
    try {
      removePointer(files, pointer);
    } catch (error) {
      throw failure(error, "remove git's pointer", pointer.path);
    }
    if (entry && !pointer.isConfig) unapplied.push(unappliedRow(path, entry, undefined, false));
  }
  return unapplied.length > 0 ? [{ workspace: row.key, area: "files", unapplied }] : [];
}

/**
 * Removes every pointer that would lead git out of a new fork. If that is `.git` itself, no repository is left
 * there.
 */
export function leaveOutPointers(
  storage: Storage,
  row: WorkspaceRow,
  found: FoundRepositories,
): Promise<DirectoryUpdate[]> {
  return leaveOut(storage, row, activeOf(storage, row), found, false);
}

/** Like `leaveOutPointers`, for the pointers that a revert has restored. */
export async function leaveOutRestoredPointers(storage: Storage, row: WorkspaceRow, saved: Saved): Promise<void> {
  const found = { worktrees: new Set(recordedIn(saved)), gitDirectories: new Set<Path>() };
  const directories = await leaveOut(storage, row, saved, found, true);
  if (directories.length > 0) await commit(storage, { id: row.id, directories });
}
