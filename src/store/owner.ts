/**
 * Only a store's owner may change it, because the owner could not read files that another user, such as root, left.
 */

import { lstatSync, readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { errnoOf, quote, VarveError } from "../errors.js";
import type { Name } from "../layers/encoding/paths.js";
import { using } from "../platform/files.js";
import { newId } from "../platform/ids.js";
import { openDirectory } from "../platform/native-files.js";
import type { TimeSlice } from "../platform/time-slice.js";
import { type Layout, layoutOf } from "./layout.js";

function tryStat(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** The uid of the store's owner, unless that is the current user. The top directory may have a different owner. */
export function otherOwner(root: string): number | undefined {
  const { packs, catalog } = layoutOf(root);
  const uid = (tryStat(packs) ?? tryStat(catalog) ?? tryStat(root))?.uid;
  return uid === process.geteuid?.() ? undefined : uid;
}

export function wrongOwner(root: string, owner: number): VarveError {
  const message = `The store ${quote(root)} belongs to the user ${owner}, and only its owner may change it. Run as that user; whoever may read its files can open it with readOnly.`;
  return new VarveError("UNSUPPORTED", message, { reason: "other-owner", path: root, owner });
}

/** Turns EACCES into an error that names the store's owner. */
export function explainDenied(root: string, error: unknown): unknown {
  const owner = errnoOf(error) === "EACCES" ? otherOwner(root) : undefined;
  if (owner === undefined) return error;
  const message = `Cannot open the store ${quote(root)}: permission denied. It belongs to the user ${owner}. Run as that user, or name another store.`;
  return new VarveError(
    "IO",
    message,
    { reason: "other-owner", errno: "EACCES", path: root, owner },
    { cause: error },
  );
}

/** The uid that a new file would get. Some filesystems map owners, as NFS does for root. */
function ownerOfNewFiles(root: string): number | undefined {
  try {
    return using(openDirectory(root), (directory) => {
      const unnamed = directory.probeClock();
      if (unnamed) return unnamed.uid;
      const probe = newId() as Name;
      const uid = using(directory.createFile(probe, 0o600), (file) => file.stat().uid);
      directory.remove(probe, false);
      return uid;
    });
  } catch {
    return undefined;
  }
}

/** `root` is a store's path, with symlinks resolved. */
export function checkOwner(root: string): void {
  const owner = otherOwner(root);
  if (owner !== undefined && owner !== ownerOfNewFiles(root)) throw wrongOwner(root, owner);
}

/**
 * Describes the fault if the store has another user's files, which its owner cannot read. Workspace files are
 * exempt.
 */
export async function ownershipFault(
  { root, packs, leases }: Layout,
  timeSlice: TimeSlice,
): Promise<string | undefined> {
  const owner = tryStat(packs)?.uid;
  if (!owner) return undefined;
  let stray: string | undefined;
  for (const directory of [root, packs, leases].filter(tryStat)) {
    await timeSlice.each(readdirSync(directory), (name) => {
      const path = join(directory, name);
      const { uid = owner } = lstatSync(path, { throwIfNoEntry: false }) ?? {};
      if (uid !== owner && name !== "lost+found") stray ??= path;
    });
    if (stray)
      return `another user has left files in the store, such as ${quote(stray)}; root can give them back with "chown ${owner}"`;
  }
  return undefined;
}
