/** Only a store's owner changes it: a file that anyone else left in it, root above all, the owner could not read. */

import { lstatSync, readdirSync, type Stats, statSync } from "node:fs";
import { join } from "node:path";
import { errnoOf, quote, VarveError } from "../errors.js";
import type { Name } from "../layers/encoding/paths.js";
import { using } from "../platform/files.js";
import { newId } from "../platform/ids.js";
import { openDirectory } from "../platform/native-files.js";
import type { TimeSlice } from "../platform/time-slice.js";
import { type Layout, layoutOf } from "./layout.js";

function statIfAble(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** The owner of the store at `root`, unless that is us. Its top directory may have been made by someone else. */
export function otherOwner(root: string): number | undefined {
  const { packs, catalog } = layoutOf(root);
  const uid = (statIfAble(packs) ?? statIfAble(catalog) ?? statIfAble(root))?.uid;
  return uid === process.geteuid?.() ? undefined : uid;
}

export function wrongOwner(root: string, owner: number): VarveError {
  const message = `The store ${quote(root)} belongs to the user ${owner}, and only its owner may change it. Run as that user; whoever may read its files can open it with readOnly.`;
  return new VarveError("UNSUPPORTED", message, { reason: "other-owner", path: root, owner });
}

/** Turns a denied access into the error that says whose the store is. */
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

/** Whose a new file would be. Some filesystems give all to one user, as NFS does with root's. */
function ownerOfNewFiles(root: string): number | undefined {
  try {
    return using(openDirectory(root), (directory) => {
      const nameless = directory.probeClock();
      if (nameless) return nameless.uid;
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

/** Says so if the store has files of another user, which its owner cannot read. A workspace's files may be anyone's. */
export async function ownershipFault(
  { root, packs, leases }: Layout,
  timeSlice: TimeSlice,
): Promise<string | undefined> {
  const owner = statIfAble(packs)?.uid;
  if (!owner) return undefined;
  let stray: string | undefined;
  for (const directory of [root, packs, leases].filter(statIfAble)) {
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
