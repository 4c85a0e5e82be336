/** Finds git repositories on disk, including in excluded directories. */

import { type Name, nameOf, type Path, ROOT } from "../../layers/encoding/paths.js";
import type { Storage } from "../../store/storage.js";
import type { DirectoryHandle } from "../directory.js";
import { DOT_GIT } from "./names.js";
import { type WalkedDirectory, walk } from "./walk.js";

export interface FoundRepositories {
  /** Directories that have a `.git`. */
  worktrees: Set<Path>;
  /**
   * Includes bare repositories and git directories of any name, but not those nested in another, such as a
   * submodule's.
   */
  gitDirectories: Set<Path>;
}

export function isGitDirectory({ path, files, directories }: WalkedDirectory): boolean {
  if (nameOf(path) === DOT_GIT) return true;
  return directories.has("objects" as Name) && directories.has("refs" as Name) && files.includes("HEAD" as Name);
}

export async function findRepositories(storage: Storage, handle: DirectoryHandle): Promise<FoundRepositories> {
  const found: FoundRepositories = { worktrees: new Set(), gitDirectories: new Set() };
  for await (const listed of walk(storage, handle, ROOT)) {
    const { path, files, directories } = listed;
    if (directories.has(DOT_GIT) || files.includes(DOT_GIT)) found.worktrees.add(path);
    if (!isGitDirectory(listed)) continue;
    found.gitDirectories.add(path);
    // Linked worktrees are often kept in a bare repository's own directory.
    for (const name of ["objects", "refs", "logs", "lfs", "modules", "worktrees"]) directories.delete(name as Name);
  }
  return found;
}
