/** The mode and owner of a workspace's root directory, which a snapshot records separately from its tree. */

import { chmodSync, lstatSync } from "node:fs";
import { unlessGone } from "../files/directory.js";
import { attempt } from "../files/set-metadata.js";
import { using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";
import type { DirectoryAccess, Saved } from "../store/catalog/snapshots.js";

const OWNER = 0o700;

/**
 * Returns undefined if the directory is missing. An owner that only root could apply is carried forward from
 * `saved`.
 */
export function accessOf(path: string, saved?: DirectoryAccess): DirectoryAccess | undefined {
  const stat = unlessGone(() => lstatSync(path));
  if (!stat?.isDirectory()) return undefined;
  const user = process.geteuid?.();
  const { uid, gid } = saved && user !== 0 && stat.uid === user && saved.uid !== user ? saved : stat;
  return { mode: stat.mode & 0o7777, uid, gid };
}

/** The mode and owner that a checkout gives the root. Untrusted content cannot let other users write there. */
export function accessFrom({ directory, trusted }: Saved): DirectoryAccess | undefined {
  return directory && !trusted ? { ...directory, mode: directory.mode & 0o755 } : directory;
}

/** Sets the mode and owner, as far as this process is permitted to. */
export function applyAccess(path: string, { mode, uid, gid }: DirectoryAccess): void {
  const now = accessOf(path);
  if (!now || (now.mode === mode && now.uid === uid && now.gid === gid)) return;
  attempt(() =>
    using(openDirectory(path), (directory) => {
      if (!attempt(() => directory.chown(uid, gid))) attempt(() => directory.chown(-1, gid));
      directory.chmod(mode);
    }),
  );
}

/** Gives the owner full access to the directory for a revert, and returns the previous mode and owner. */
export function grantOwnerAccess(path: string): DirectoryAccess | undefined {
  const access = accessOf(path);
  if (access && access.uid !== 0 && access.uid === process.geteuid?.() && (access.mode & OWNER) !== OWNER)
    attempt(() => chmodSync(path, access.mode | OWNER));
  return access;
}

/**
 * Whether a fork takes its source's mode and owner although its directory already exists. If the host has given the
 * directory to another user or made it more private, that choice is kept.
 */
export function replacesAccess(path: string, source: DirectoryAccess): boolean {
  const own = accessOf(path);
  const isMoreOpen = own !== undefined && (own.mode & ~source.mode & 0o077) !== 0;
  return own !== undefined && own.uid === process.geteuid?.() && (isMoreOpen || own.uid !== source.uid);
}
