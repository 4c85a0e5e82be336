/** Finds, among a workspace's excluded and skipped paths, something that exists nowhere else. */

import { throwIfAborted } from "../../errors.js";
import type { DirectoryHandle } from "../../files/directory.js";
import { commitsIn } from "../../files/git/commits.js";
import { GitFiles } from "../../files/git/files.js";
import { isGitDirectory } from "../../files/git/find.js";
import { DOT_GIT } from "../../files/git/names.js";
import { type WalkedDirectory, walk } from "../../files/git/walk.js";
import type { LeftOutReason } from "../../files/scan/index-file.js";
import { isBefore } from "../../files/timestamp.js";
import { join, type Name, nameOf, type Path } from "../../layers/encoding/paths.js";
import type { Stat } from "../../platform/files.js";
import type { Storage } from "../../store/storage.js";
import type { Copied } from "./baseline.js";

/** Output that a package manager or a build can recreate: directories, by name or by a marker file, and files. */
const REBUILT_DIRECTORIES = new Set(["node_modules", "__pycache__", "build", "dist", "target"]);
const REBUILT_MARKERS = ["CACHEDIR.TAG", "pyvenv.cfg"] as Name[];
const REBUILT_FILES = /\.(o|pyc)$/;

export interface OnlyCopy {
  path: Path;
  isRepository: boolean;
}

function isRebuilt({ path, files }: WalkedDirectory): boolean {
  return REBUILT_DIRECTORIES.has(nameOf(path)) || REBUILT_MARKERS.some((name) => files.includes(name));
}

function isNewFile(name: Name, stat: Stat | undefined, copied: Copied | undefined): boolean {
  // A `.git` file only points to a repository elsewhere.
  if (stat?.type !== "file" || stat.isMount || name === DOT_GIT || REBUILT_FILES.test(name)) return false;
  if (!copied) return true;
  const { seconds, nanoseconds } = copied.at;
  // Within the baseline's clock tick, a file that the fork wrote is recognized by its older, restored mtime.
  if (stat.ctime === seconds && stat.ctimeNs === nanoseconds)
    return stat.mtime === seconds && stat.mtimeNs === nanoseconds;
  return !isBefore(stat, copied.at);
}

export async function findOnlyCopy(
  storage: Storage,
  handle: DirectoryHandle,
  leftOut: ReadonlyMap<Path, LeftOutReason>,
  copied: Copied | undefined,
  signal: AbortSignal | undefined,
): Promise<OnlyCopy | undefined> {
  const files = new GitFiles(storage.context, handle);
  async function hasNewCommit(path: Path): Promise<boolean> {
    if (!copied) return true;
    const { held, remote } = await commitsIn(storage, handle, files, path);
    return [...held].some((commit) => !copied.commits.has(commit) && !remote.has(commit));
  }

  // Commits are the greater loss, so a repository is reported in preference to a file.
  let file: Path | undefined;
  for (const [start, reason] of leftOut) {
    if (reason !== "excluded" && reason !== "too-large") continue;
    if (isNewFile(nameOf(start), files.stat(files.absolute(start)), copied)) file ??= start;
    let rebuilt: Path | undefined;
    for await (const listed of walk(storage, handle, start)) {
      throwIfAborted(signal);
      const { path, directory } = listed;
      if (isGitDirectory(listed)) {
        if (await hasNewCommit(path)) return { path, isRepository: true };
        listed.directories.clear();
        continue;
      }
      if (rebuilt !== undefined && path.startsWith(`${rebuilt}/`)) continue;
      if (isRebuilt(listed)) rebuilt = path;
      else if (!directory) file ??= path;
      else if (file === undefined) {
        const name = listed.files.find((each) => isNewFile(each, directory.statOf(each), copied));
        if (name !== undefined) file = join(path, name);
      }
    }
    await storage.context.timeSlice.yieldIfOver();
  }
  return file === undefined ? undefined : { path: file, isRepository: false };
}
