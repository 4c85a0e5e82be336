/** The git repositories in a workspace, and what keeps those of a fork apart from its source's. */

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
  const place = openArea(storage, row, "files");
  if (!place) throw missingDirectory(row.path);
  return place;
}

function recordedIn(saved: Saved | undefined): Path[] {
  return [ROOT, ...(saved?.repositories ?? []).map(({ path }) => fromText(path))];
}

/** Of an overlay, only the upper directory is searched: what lies below it, the snapshot has recorded. */
export async function repositoriesOn(storage: Storage, row: WorkspaceRow): Promise<FoundRepositories> {
  const { context } = storage;
  const { mount } = driverOf(row);
  if (!mount) return findRepositories(context, gitFilesOf(storage, row));
  const found = await findRepositories(context, mount.writtenFiles(storage, row));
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

/** One that is saved is carried forward as unapplied, so that its absence is no change. */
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
  const shortfalls: UnappliedRow[] = [];
  for (const pointer of pointers()) {
    const path = files.relative(pointer.path);
    const entry = path && (await lookup(storage.objects, rootsOf(saved).files, path));
    if (!path || (onlySaved && !entry)) continue;
    try {
      removePointer(files, pointer);
    } catch (error) {
      throw failure(error, "remove git's pointer", pointer.path);
    }
    if (entry && !pointer.isConfig) shortfalls.push(unappliedRow(path, entry, undefined, false));
  }
  return shortfalls.length > 0 ? [{ workspace: row.key, area: "files", unapplied: shortfalls }] : [];
}

/** Takes from a new fork all that would lead git out of it. Where that is `.git` itself, it has no repository there. */
export function leaveOutPointers(
  storage: Storage,
  row: WorkspaceRow,
  found: FoundRepositories,
): Promise<DirectoryUpdate[]> {
  return leaveOut(storage, row, activeOf(storage, row), found, false);
}

/** The same for those that a revert has brought back. */
export async function leaveOutRestoredPointers(storage: Storage, row: WorkspaceRow, saved: Saved): Promise<void> {
  const found = { worktrees: new Set(recordedIn(saved)), gitDirectories: new Set<Path>() };
  const directories = await leaveOut(storage, row, saved, found, true);
  if (directories.length > 0) await commit(storage, { id: row.id, directories });
}
