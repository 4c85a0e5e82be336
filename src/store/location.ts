/**
 * Distinguishes a copied store from a moved one, by its last recorded location. A move between filesystems is a
 * copy whose original is gone, so a store counts as a copy as long as the original exists.
 */
import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { errnoOf } from "../errors.js";
import type { Disk } from "../platform/disk.js";
import { tryLock } from "../platform/locks.js";
import { poll } from "../platform/waiting.js";
import { replaceJson } from "./json-file.js";
import { type Layout, storeBusy } from "./layout.js";
import { withReserve } from "./reserve.js";

/** A store's directory. The device is left out, since its number may change at a reboot. */
export interface StoreAddress {
  path: string;
  inode: string;
}

/**
 * A workspace directory that belongs to the store from which this one was copied. `store` is its path, if known.
 */
export interface ForeignDirectory {
  workspace: string;
  path: string;
  store: string | null;
}

export interface Location extends StoreAddress {
  /** The same in every copy. */
  id: string;
  /** The store's earlier addresses, since it was created or last copied. */
  former: StoreAddress[];
  foreign: ForeignDirectory[];
}

const pathOf = (root: string): string => join(root, "location.json");

export function addressOf(path: string): StoreAddress {
  return { path, inode: String(statSync(path, { bigint: true }).ino) };
}

export function sameAddress(a: StoreAddress, b: StoreAddress): boolean {
  return a.path === b.path && a.inode === b.inode;
}

/** Undefined if the file is missing or damaged. */
export function readLocation(root: string): Location | undefined {
  try {
    const location: Location = JSON.parse(readFileSync(pathOf(root), "utf8"));
    const { former, foreign } = location;
    return [location, ...former, ...foreign].every(({ path }) => typeof path === "string") ? location : undefined;
  } catch (error) {
    if (errnoOf(error) === undefined || ["ENOENT", "ENOTDIR"].includes(errnoOf(error) as string)) return undefined;
    throw error;
  }
}

/** Replaces `location.json` with the result of `change`, under a lock. Undefined leaves the file as it is. */
export function changeLocation(
  layout: Layout,
  { disk, lockTimeoutMs }: { disk: Disk; lockTimeoutMs: number },
  change: (old: Location | undefined) => Location | undefined,
): Promise<void> {
  return withReserve({ layout }, async () => {
    const lock = await poll(() => tryLock(join(layout.leases, "lock.location")), lockTimeoutMs);
    if (!lock) throw storeBusy("opening the store");
    try {
      const location = change(readLocation(layout.root));
      if (!location) return;
      await replaceJson(disk, pathOf(layout.root), location);
      await disk.syncDirectory(layout.root);
    } finally {
      lock.release();
    }
  });
}

/** Whether the store at `root` is a copy of one that is still at `old`. */
export function isCopy(root: string, old: Location): boolean {
  try {
    if (readLocation(old.path)?.id !== old.id) return false;
    const [here, there] = [statSync(root, { bigint: true }), statSync(old.path, { bigint: true })];
    // Both paths lead to the same directory, as through a bind mount.
    if (here.dev === there.dev && here.ino === there.ino) return false;
    // If this is false, this store was renamed and a copy was put at its old path.
    return String(there.ino) === old.inode || String(here.ino) !== old.inode;
  } catch {
    // An original that cannot be read may still exist.
    return true;
  }
}

/**
 * Guesses whether a store without `location.json` is a copy. `cp -a` leaves directories whose mtime precedes their
 * birth time, which a move does only between filesystems. A workspace directory that was restored along with the
 * store is newer than the store's mtimes, and does not count.
 */
export function looksCopiedBeside({ workspaces, packs, catalog }: Layout, directory: string): boolean {
  try {
    const stat = (path: string) => statSync(path, { bigint: true });
    const { birthtimeNs, mtimeNs, dev } = stat(workspaces);
    const born = stat(directory).birthtimeNs;
    const wasInUse = [workspaces, packs, catalog].some((path) => born <= stat(path).mtimeNs);
    return birthtimeNs > mtimeNs && dev === stat(dirname(directory)).dev && wasInUse;
  } catch {
    return false;
  }
}
