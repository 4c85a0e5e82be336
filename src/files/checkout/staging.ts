/** Staging directories, in which new files are built where no other user can access them. */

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
import { type StageRequest, stage, withContent } from "./stage.js";
import { swapEntries } from "./swap.js";

/**
 * Whether this process's user created the directory. Some filesystems assign new files to another user, so the
 * owner is also compared with that of a probe file.
 */
function isOurs(directory: Directory): boolean {
  const { uid } = directory.stat();
  if (uid === process.geteuid?.()) return true;
  const probe = newId() as Name;
  const maker = using(directory.createFile(probe, 0o600), (file) => file.stat().uid);
  directory.remove(probe, false);
  return uid === maker;
}

/**
 * Creates a staging directory that only this user can enter, and from which new files inherit no ACL or setgid bit.
 * It checks the directory after opening it, since anyone who can write in `parent` could substitute another and
 * then change files that are about to be chowned.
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

/** Sets a staging directory aside under another name, which scans also skip. */
export function renameStaging(path: string): void {
  try {
    renameSync(path, `${path}-${newId().slice(0, 8)}`);
  } catch {
    // The next checkout reports an error if the directory is in its way.
  }
}

/** Deletes a staging directory, or sets it aside if it cannot be deleted. */
export async function clearStaging(storage: Storage, path: string): Promise<void> {
  try {
    // The name is reserved. A non-directory that a sandbox left under it would block every revert.
    if (!findDirectory(path)) unlinkSync(path);
    else if (!(await erase(storage, path).catch(() => false))) renameStaging(path);
  } catch (error) {
    // The staging directory is garbage by now, so a failure here is ignored. The next checkout reports an error if
    // the directory is in its way.
    if (errnoOf(error) === undefined) throw error;
  }
}

/** Deletes a file or a directory that is garbage, and returns whether it is gone. */
export async function clearPath(storage: Storage, path: string): Promise<boolean> {
  try {
    if (findDirectory(path)) return await erase(storage, path);
    unlinkSync(path);
    return true;
  } catch (error) {
    if (errnoOf(error) === undefined) throw error;
    return false;
  }
}

/** Builds a saved tree in an empty staging directory. `saved` has the rules that the tree was captured under. */
export function checkOut(
  storage: Storage,
  tree: Tree,
  saved: Rules & { trusted: boolean },
  staging: DirectoryHandle,
  call: LongCall,
  relocate?: Relocate,
): Promise<StageOutput> {
  const request: StageRequest = {
    target: { staging, policy: { trusted: saved.trusted } },
    items: withContent(storage.objects, [
      { path: ROOT, at: ROOT, entry: directoryEntry(ROOT, PLAIN_DIRECTORY, tree) },
    ]),
    bytes: tree.bytes,
    relocate,
    fingerprint: fingerprintOf(storage.context, saved),
  };
  return stage(storage, request, call);
}

/**
 * Moves all entries of one directory into another, except names that already exist there. Returns the number of
 * those names.
 */
export async function moveEntries(
  { context }: Storage,
  from: DirectoryHandle,
  to: DirectoryHandle,
): Promise<number> {
  // `lost+found` belongs to the filesystem that is mounted at the directory.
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

/**
 * Moves paths to the same paths in another directory, unless they exist there. Returns the paths that were moved.
 */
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
