/** Staging directories: where new files are built out of anybody's reach. */

import { renameSync, unlinkSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { LongCall } from "../../api/common.js";
import { errnoOf, failure } from "../../errors.js";
import { type Name, nameOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import { directoryEntry, PLAIN_DIRECTORY, type Tree } from "../../layers/entry.js";
import { isContent } from "../../platform/disk.js";
import { type Directory, inodeKey, using } from "../../platform/files.js";
import { newId } from "../../platform/ids.js";
import type { Storage } from "../../store/storage.js";
import {
  Cursor,
  type DirectoryHandle,
  findDirectory,
  handleOf,
  namesIn,
  unlessGone,
  wasReplaced,
} from "../directory.js";
import { erase } from "../erase.js";
import { fingerprintOf, type Rules } from "../ignore/rules.js";
import { attempt } from "../set-metadata.js";
import type { StageOutput } from "./items.js";
import type { Relocate } from "./relocate.js";
import { mirrorDirectories, move } from "./rename.js";
import { stage, withContent } from "./stage.js";
import { swapEntries } from "./swap.js";

/** Whether we made a directory. Some filesystems give what we make to another user, so a new file is asked too. */
function isOurs(directory: Directory): boolean {
  const { uid } = directory.stat();
  if (uid === process.geteuid?.()) return true;
  const probe = newId() as Name;
  const maker = using(directory.createFile(probe, 0o600), (file) => file.stat().uid);
  directory.remove(probe, false);
  return uid === maker;
}

/**
 * Makes a staging directory that only we can enter, and that passes nothing on to what is built in it. Whoever can
 * write in `parent` may put another in its place before it is open, and could then change what we are about to chown.
 */
export function createStaging(path: string, parent = handleOf(dirname(path))): DirectoryHandle {
  const name = basename(path) as Name;
  try {
    const directory = using(new Cursor(parent), ({ root }) => {
      root.createDirectory(name, 0o700);
      return root.openDirectory(name);
    });
    return using(directory, () => {
      if (!isOurs(directory)) throw wasReplaced(path);
      const inherited = directory.xattrs().filter(([xattr]) => xattr.startsWith("system.posix_acl_"));
      for (const [xattr] of inherited) attempt(() => directory.removeXattr(xattr));
      attempt(() => directory.chmod(0o700));
      if (directory.list(0).names.length > 0) throw wasReplaced(path);
      const stat = directory.stat();
      return { path, identity: inodeKey(stat), device: stat.device };
    });
  } catch (error) {
    throw failure(error, "create the directory", path);
  }
}

/** Gives a staging directory another name, which scans also pass over. */
export function renameStaging(path: string): void {
  try {
    renameSync(path, `${path}-${newId().slice(0, 8)}`);
  } catch {
    // The next checkout will say if it is in the way.
  }
}

/** Deletes a staging directory. What we may not delete is set aside. */
export async function clearStaging(storage: Storage, path: string): Promise<void> {
  try {
    // The name is ours. Anything else that a sandbox leaves under it would block every revert.
    if (!findDirectory(path)) unlinkSync(path);
    else if (!(await erase(storage, path).catch(() => false))) renameStaging(path);
  } catch (error) {
    // Staging is garbage by now, so failing to move it fails nothing. The next checkout will say if it is in the way.
    if (errnoOf(error) === undefined) throw error;
  }
}

/** Builds a saved tree in an empty directory that nobody else can reach. `saved` has the rules of its capture. */
export function checkOut(
  storage: Storage,
  tree: Tree,
  saved: Rules & { trusted: boolean },
  staging: DirectoryHandle,
  call: LongCall,
  relocate?: Relocate,
): Promise<StageOutput> {
  const request = {
    site: { staging, policy: { trusted: saved.trusted } },
    items: withContent(storage.objects, [
      { path: ROOT, at: ROOT, entry: directoryEntry(ROOT, PLAIN_DIRECTORY, tree) },
    ]),
    bytes: tree.bytes,
    relocate,
    fingerprint: fingerprintOf(storage.context, saved),
  };
  return stage(storage, request, call);
}

/** Renames all in one directory into another, but for the names that are taken there. Returns how many those are. */
export async function moveEntries(
  { context }: Storage,
  from: DirectoryHandle,
  to: DirectoryHandle,
): Promise<number> {
  // That one belongs to the filesystem whose root the directory is.
  const names = namesIn(from).filter((name) => isContent(name) || from.device === to.device);
  if (names.length === 0) return 0;
  const taken = new Set(namesIn(to));
  const moves = names
    .filter((name) => !taken.has(name))
    .map((name) => ({ path: name, staged: name, existed: false }));
  const swap = { workspace: to, staging: from, moves, directories: [] };
  await swapEntries(context, swap);
  return names.length - moves.length;
}

/** Renames paths from one directory to the same paths in another, where those are free. Returns the ones that it moved. */
export function moveBack(from: DirectoryHandle, to: DirectoryHandle, paths: readonly Path[]): Path[] {
  if (paths.length === 0) return [];
  return using(new Cursor(from), (source) =>
    using(new Cursor(to), ({ root }) =>
      paths.filter((path) => {
        const rename = (target: Directory): boolean => {
          if (target.statOf(nameOf(path))) return false;
          move([source.at(parentOf(path)), nameOf(path)], [target, nameOf(path)]);
          return true;
        };
        return unlessGone(() => using(mirrorDirectories(source.root, root, parentOf(path)), rename));
      }),
    ),
  );
}
