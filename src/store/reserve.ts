/**
 * Disk space that a store reserves, so that it can still free space on a full disk. Opening the catalog, deleting
 * rows and copying live objects out of a pack all have to write first.
 *
 *   reserve/0 ... reserve/7
 *
 * The reserve is in pieces so that no more is released than needed, and because a disk may run out of inodes
 * instead. The pieces hold no information and are never synced. They are filled first to last, and released last to
 * first.
 */

import { randomBytes } from "node:crypto";
import { existsSync, rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import * as fs from "node:fs/promises";
import { join } from "node:path";
import { errnoOf } from "../errors.js";
import { type FileLock, tryLockDirectory } from "../platform/locks.js";
import { makePrivate } from "../platform/modes.js";
import { poll } from "../platform/waiting.js";
import type { Catalog } from "./catalog/catalog.js";
import type { Layout } from "./layout.js";

const PIECES = 8;
/** Pieces grow in these steps, so that few changes have to touch them. */
const STEP_BYTES = 16 * 1024;
const FILL_BYTES = 256 * 1024;
/** Enough for SQLite's WAL index, and a few small transactions. */
const BASE_BYTES = 256 * 1024;
/** Room to copy the live part of one pack. It is a share of all packs, so that a small store reserves less. */
const PACK_SHARE = 1 / 64;
const MAX_PACK_BYTES = 32 * 1024 * 1024;
/** About what one small transaction writes. It is deleted before it reaches the disk. */
const PROBE = new Uint8Array(64 * 1024);
const REFILL_WAIT_MS = 1000;

/**
 * SQLITE_FULL covers only ENOSPC from a write. SQLite's other codes may have other causes, which costs a few
 * retries.
 */
const NO_SPACE = new Set([
  "ENOSPC",
  "EDQUOT",
  "SQLITE_FULL",
  "SQLITE_CANTOPEN",
  "SQLITE_IOERR_SHMOPEN",
  "SQLITE_IOERR_SHMSIZE",
  "SQLITE_IOERR_WRITE",
]);

export function lacksSpace(error: unknown): boolean {
  return NO_SPACE.has(errnoOf(error) ?? "");
}

function directoryOf({ root }: Layout): string {
  return join(root, "reserve");
}

function piecesOf(layout: Layout): string[] {
  return Array.from({ length: PIECES }, (_, index) => join(directoryOf(layout), String(index)));
}

function sizeOf(piece: string): number {
  return statSync(piece, { throwIfNoEntry: false })?.size ?? 0;
}

/** One transaction may put every page of the catalog in the log. */
function pieceBytes({ sql, objects }: Catalog): number {
  const total = BASE_BYTES + sql.size() + Math.min(MAX_PACK_BYTES, PACK_SHARE * objects.packBytes());
  return Math.ceil(total / PIECES / STEP_BYTES) * STEP_BYTES;
}

async function resize(path: string, length: number): Promise<void> {
  const file = await fs.open(path, "a", 0o600);
  try {
    makePrivate(file.fd);
    const { size } = await file.stat();
    if (size > length) await file.truncate(length);
    // Write random bytes, since a filesystem may compress zeros to nothing.
    for (let at = size; at < length; at += FILL_BYTES)
      await file.appendFile(randomBytes(Math.min(FILL_BYTES, length - at)));
  } finally {
    await file.close();
  }
}

/**
 * Resizes the reserve to suit the catalog, or without a catalog refills it to its earlier size, as far as the disk
 * allows. It never fails.
 */
export async function refillReserve(layout: Layout, catalog?: Catalog): Promise<void> {
  try {
    const pieces = piecesOf(layout);
    const length = catalog ? pieceBytes(catalog) : sizeOf(pieces[0] as string);
    if (sizeOf(pieces.at(-1) as string) === length) return;
    // Do not create parent directories: the store may have been deleted.
    await fs.mkdir(directoryOf(layout), 0o700).then(
      () => fs.chmod(directoryOf(layout), 0o700),
      () => {},
    );
    const lock = tryLockDirectory(directoryOf(layout), "exclusive");
    try {
      for (const piece of lock ? pieces : []) await resize(piece, length);
    } finally {
      lock?.release();
    }
  } catch {
    // The caller's own work does not depend on it, and the next change tries again.
  }
}

function blockRefills(layout: Layout): Promise<FileLock | undefined> {
  return poll(() => tryLockDirectory(directoryOf(layout), "shared"), REFILL_WAIT_MS);
}

/** Pieces are emptied before any is deleted: on a full XFS, a file can grow back but cannot be made again. */
async function releasePiece(layout: Layout): Promise<boolean> {
  const pieces = piecesOf(layout).filter((piece) => existsSync(piece));
  const [filled, last] = [pieces.findLast((piece) => sizeOf(piece) > 0), pieces.at(-1)];
  // At its limit btrfs refuses to truncate a file, but still deletes one.
  if (filled) await fs.truncate(filled).catch(() => fs.unlink(filled));
  else if (last) await fs.unlink(last);
  return last !== undefined;
}

/**
 * Runs `work`, and each time that it fails for lack of space, releases a piece of the reserve and retries. Use it
 * only for work that leads to freeing space, and that is safe to repeat.
 */
export async function withReserve<Result>(
  { layout, catalog }: { layout: Layout; catalog?: Catalog },
  work: () => Result | Promise<Result>,
): Promise<Result> {
  let lock: FileLock | undefined;
  try {
    for (let hasMore = true; ; ) {
      try {
        return await work();
      } catch (error) {
        if (!hasMore || !lacksSpace(error)) throw error;
      }
      // Errors from here on are ignored, since the next attempt reports the real problem.
      lock ??= await blockRefills(layout).catch(() => undefined);
      hasMore = await releasePiece(layout).catch(() => false);
      try {
        // Otherwise a series of removals would grow the log until it had used the whole reserve.
        catalog?.sql.emptyLog();
      } catch {
        // A checkpoint needs space too, which the next piece may provide.
      }
    }
  } finally {
    lock?.release();
  }
}

/** statfs does not show the quota of a user or a subvolume. Only a write finds that it has been reached. */
function refusesWrites({ leases }: Layout): boolean {
  // gc deletes any unlocked file in this directory, in case the process dies here.
  const probe = join(leases, `probe.${process.pid}`);
  try {
    writeFileSync(probe, PROBE, { mode: 0o600 });
    return false;
  } catch (error) {
    return lacksSpace(error);
  } finally {
    rmSync(probe, { force: true });
  }
}

/**
 * For work that frees space and cannot be repeated. If the disk is nearly full, the whole reserve is released
 * first.
 */
export async function withWholeReserve<Result>(layout: Layout, work: () => Promise<Result>): Promise<Result> {
  const { bavail, bsize } = statfsSync(layout.root);
  if (bavail * bsize > 2 * BASE_BYTES && !refusesWrites(layout)) return work();
  const lock = await blockRefills(layout).catch(() => undefined);
  try {
    for (const piece of piecesOf(layout)) await fs.truncate(piece).catch(() => fs.unlink(piece).catch(() => {}));
    return await work();
  } finally {
    lock?.release();
  }
}
