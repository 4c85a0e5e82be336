/** Opens, copies and replaces the catalog's file. */

import { createReadStream, existsSync, statSync } from "node:fs";
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { corrupt, errnoOf, quote } from "../../errors.js";
import { deleteAbandoned } from "../../platform/abandoned.js";
import { type Disk, readBlocks, unlessMissing } from "../../platform/disk.js";
import { borrowKeptFile, closeUnlocked } from "../../platform/host-locks.js";
import { poll } from "../../platform/waiting.js";
import { type Layout, storeBusy } from "../layout.js";
import { withReserve } from "../reserve.js";
import { type Connection, isBusy, syncLog } from "./connection.js";
import { checkIsCatalog, isOutdated, isUnreadable, migrate } from "./schema.js";

/** SQLite treats a shorter file as a new database, and deletes its log. */
const MIN_BYTES = 512;
const COPY_BYTES = 1024 * 1024;

export function hasCatalog({ catalog }: Layout): boolean {
  return (statSync(catalog, { throwIfNoEntry: false })?.size ?? 0) >= MIN_BYTES;
}

function checkHasCatalog(layout: Layout): void {
  if (!hasCatalog(layout)) throw corrupt(`the store ${quote(layout.root)} has lost its catalog`);
}

/** Connects, and brings the catalog to this version's schema. */
export async function openCatalog(
  layout: Layout,
  sql: Connection,
  { readOnly, lockTimeoutMs }: { readOnly: boolean; lockTimeoutMs: number },
): Promise<void> {
  const upgrade = (): true | undefined => {
    try {
      if (isOutdated(sql.db)) sql.withoutWaiting(() => migrate(sql.db));
      return true;
    } catch (error) {
      if (isBusy(error)) return undefined;
      throw error;
    }
  };
  checkHasCatalog(layout);
  try {
    const connect = (): void => checkIsCatalog(sql.db);
    if (readOnly) connect();
    else await withReserve({ layout }, connect).then(() => syncLog(layout.catalog));
    if (!(await poll(upgrade, lockTimeoutMs))) throw storeBusy("writing the catalog");
  } catch (error) {
    if (!isUnreadable(error)) throw error;
    throw corrupt(`the catalog cannot be read (${(error as Error).message})`, { errno: errnoOf(error) }, error);
  }
}

/**
 * Returns the layout with a private copy of the catalog. A WAL database does not open on read-only media, and
 * SQLite's `immutable` flag would hide the commits that are still in the log.
 */
export async function copyForReading(layout: Layout, timeoutMs: number): Promise<Layout> {
  checkHasCatalog(layout);
  await deleteAbandoned(tmpdir(), /^varve-catalog-\w{6}$/);
  const scratch = await fs.mkdtemp(join(tmpdir(), "varve-catalog-"));
  const catalog = join(scratch, basename(layout.catalog));
  try {
    await fs.chmod(scratch, 0o700);
    await copyCatalog(layout.catalog, catalog, timeoutMs);
    return { ...layout, catalog };
  } catch (error) {
    await fs.rm(scratch, { recursive: true, force: true });
    throw error;
  }
}

/**
 * Copies the catalog while a writer may be active. The log keeps every page that a checkpoint writes until the log
 * restarts, which changes its header. So the copies are consistent if the header is the same before and after.
 */
export async function copyCatalog(from: string, to: string, timeoutMs: number): Promise<void> {
  const version = async (): Promise<string> => {
    const log = await unlessMissing(fs.open(`${from}-wal`));
    const header = await log?.read(Buffer.alloc(32), 0, 32, 0).finally(() => log.close());
    return header?.bytesRead
      ? header.buffer.toString("hex")
      : String((await fs.stat(from, { bigint: true })).ctimeNs);
  };
  const attempt = async (): Promise<true | undefined> => {
    const before = await version();
    await fs.rm(`${to}-wal`, { force: true });
    await copyKeepingLocks(from, to);
    await unlessMissing(fs.copyFile(`${from}-wal`, `${to}-wal`).then(() => fs.chmod(`${to}-wal`, 0o600)));
    return (await version()) === before || undefined;
  };
  if (!(await poll(attempt, timeoutMs))) throw storeBusy("writing the catalog");
}

/** Closing any descriptor of the catalog would drop SQLite's locks for other open stores in this process. */
async function copyKeepingLocks(from: string, to: string): Promise<void> {
  const borrowed = borrowKeptFile(from);
  try {
    await fs.writeFile(to, readBlocks(borrowed.descriptor), { mode: 0o600 });
    await fs.chmod(to, 0o600);
  } finally {
    borrowed.giveBack();
    closeUnlocked();
  }
}

function rebuiltCatalogPath({ catalog }: Layout): string {
  return `${catalog}.new`;
}

export function hasRebuiltCatalog(layout: Layout): boolean {
  return existsSync(rebuiltCatalogPath(layout));
}

/**
 * The point of no return of a rebuild. A database and its log cannot be replaced in one step, and the old database
 * might look intact without its log. So once `catalog.db.new` exists, any process that sees it must call
 * `installRebuiltCatalog` first.
 */
export async function commitRebuiltCatalog(layout: Layout, disk: Disk, database: string): Promise<void> {
  const temporary = `${layout.catalog}.draft`;
  await disk.remove(temporary);
  const file = await disk.create(temporary);
  try {
    for await (const block of createReadStream(database, { highWaterMark: COPY_BYTES })) await file.append([block]);
    await file.sync();
    await disk.rename(temporary, rebuiltCatalogPath(layout));
  } catch (error) {
    await disk.remove(temporary).catch(() => {});
    throw error;
  } finally {
    await file.close();
  }
}

/**
 * Installs the rebuilt catalog, and returns the paths that the old files were moved to. It is safe to repeat. The
 * caller must hold the catalog lock exclusively.
 */
export async function installRebuiltCatalog(layout: Layout, disk: Disk): Promise<string[]> {
  const { root, catalog, damaged } = layout;
  const { mtime } = await fs.stat(rebuiltCatalogPath(layout));
  const aside = join(damaged, `catalog-${mtime.toISOString().replace(/[-:.]/g, "")}.db`);
  const suffixes = ["", "-wal", "-journal"].filter((suffix) => existsSync(catalog + suffix));
  await disk.createDirectory(damaged);
  await disk.syncDirectory(root);
  for (const suffix of suffixes) await disk.rename(catalog + suffix, aside + suffix);
  await disk.remove(`${catalog}-shm`);
  await disk.syncDirectory(damaged);
  await disk.syncDirectory(root);
  await disk.rename(rebuiltCatalogPath(layout), catalog);
  await disk.syncDirectory(root);
  return suffixes.map((suffix) => aside + suffix);
}
