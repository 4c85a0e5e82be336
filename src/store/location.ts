/**
 * Tells a store that was copied from one that was moved, by where it last was. A move to another filesystem is a copy
 * whose original is gone, so a store is a copy as long as the original is still there.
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

/** A directory that a workspace had when the store was copied, and the store that it stayed with, if known. */
export interface ForeignDirectory {
  workspace: string;
  path: string;
  store: string | null;
}

export interface Location extends StoreAddress {
  /** The same in every copy. */
  id: string;
  /** Where it was before, as far back as it has been moved and not copied. */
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

/** Replaces the location with what `change` makes of it, while no other process does. */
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
    // One directory under two names, as through a bind mount.
    if (here.dev === there.dev && here.ino === there.ino) return false;
    // Otherwise this one was renamed, and a copy put in its place.
    return String(there.ino) === old.inode || String(here.ino) !== old.inode;
  } catch {
    // What cannot be seen may be there.
    return true;
  }
}

/**
 * For a store that has no record of where it was. `cp -a` leaves a directory that was changed before it was created,
 * and a move does that only between filesystems. A workspace that was restored along with the store is newer than both.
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
