/** A store's directory: what is in it, and how it comes to be. */
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import * as fs from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { Connection, isBusy } from "../catalog/connection.js";
import type { FrameRow } from "../catalog/objects.js";
import { isOutdated, migrate } from "../catalog/schema.js";
import { corrupt, errnoOf, invalid, newerFormat, quote, VarveError } from "../errors.js";
import { type Disk, unlessMissing } from "../platform/disk.js";
import { poll, tryLock } from "../platform/locks.js";

const STORE_VERSION = 1;
const MARKER = "varve.json";
const CATALOG = "catalog.db";
/** All that an interrupted creation can have left, and what a fresh filesystem starts with. */
const UNFINISHED = /^(varve\.json(\.new)?|catalog\.db(-wal|-shm|-journal)?|packs|leases|workspaces|lost\+found)$/;

/** Plain data, so that workers get it as it is. */
export interface Layout {
  root: string;
  catalog: string;
  packs: string;
  leases: string;
  workspaces: string;
  /** Set if `catalog` is a private copy: the version of the directory of packs that it goes with. */
  packsVersion?: string;
}

export function layoutOf(root: string): Layout {
  const [packs, leases, workspaces] = [join(root, "packs"), join(root, "leases"), join(root, "workspaces")];
  return { root, catalog: join(root, CATALOG), packs, leases, workspaces };
}

export function packPath(layout: Layout, name: string): string {
  return `${layout.packs}/${name}.pack`;
}

function versionOf(directory: string): string {
  return String(statSync(directory, { bigint: true }).ctimeNs);
}

/** The error for a pack that the catalog names, and that is not all there. */
export function lostPack(layout: Layout, name: string, how: "missing" | "cut short"): VarveError {
  if (how === "cut short" || (layout.packsVersion ?? versionOf(layout.packs)) === versionOf(layout.packs)) {
    return corrupt(`the pack ${name} is ${how}`, { pack: name });
  }
  const message =
    "The store has changed since it was opened read-only, and a pack is gone, as after a gc. Open it again.";
  return new VarveError("STORE_BUSY", message, { reason: "stale", pack: name }, { retryable: false });
}

/** The error for a pack whose file does not reach to `end`. */
export function lossIn(layout: Layout, name: string, end: number): VarveError | undefined {
  const size = statSync(packPath(layout, name), { throwIfNoEntry: false })?.size;
  if (size === undefined) return lostPack(layout, name, "missing");
  return size < end ? lostPack(layout, name, "cut short") : undefined;
}

/** Throws unless a frame's bytes are there to be read. */
export function checkFramePresent(layout: Layout, { packName, offset, length }: FrameRow): void {
  const loss = lossIn(layout, packName, offset + length);
  if (loss) throw loss;
}

/** The store's own directory for a workspace: it holds the state, and the files unless the caller named a place. */
export function homeOf(layout: Layout, workspace: string): string {
  return join(layout.workspaces, workspace);
}

export function statePathOf(layout: Layout, workspace: string): string {
  return join(homeOf(layout, workspace), "state");
}

/** 128 random bits, so that ids made on different hosts never meet. */
export function newId(): string {
  return randomBytes(16).toString("hex");
}

export function storeBusy(what: string): VarveError {
  return new VarveError(
    "STORE_BUSY",
    `Another process has been ${what} for too long. Try again, or raise lockTimeout.`,
  );
}

function notAStore(root: string, why: string): VarveError {
  const message = `${quote(root)} is not a varve store: ${why}. Name a store, or a missing or empty directory for a new one.`;
  return invalid(message, { reason: "not-a-store", path: root });
}

/** Whether `root` holds a store. Throws if it holds something that this version must not touch. */
async function hasStore(root: string): Promise<boolean> {
  let text: string | undefined;
  try {
    text = await unlessMissing(fs.readFile(join(root, MARKER), "utf8"));
  } catch (error) {
    throw errnoOf(error) === "ENOTDIR" ? notAStore(root, "it is not a directory") : error;
  }
  if (text === undefined) return false;
  let marker: { format?: unknown; version?: unknown } | undefined;
  try {
    marker = JSON.parse(text);
  } catch {
    // Refused below, like any other file of that name.
  }
  if (marker?.format !== "varve-store" || typeof marker.version !== "number") {
    throw notAStore(root, `its ${MARKER} is not a store's`);
  }
  if (marker.version > STORE_VERSION) throw newerFormat(`The store ${quote(root)}`, marker.version, STORE_VERSION);
  // An empty catalog in its place would have gc take every pack for garbage.
  if (!(await unlessMissing(fs.stat(join(root, CATALOG))))?.size)
    throw corrupt(`${quote(root)} has lost its ${CATALOG}`);
  return true;
}

async function checkVacant({ root, packs }: Layout): Promise<void> {
  const names = (await unlessMissing(fs.readdir(root))) ?? [];
  const foreign = names.find((name) => !UNFINISHED.test(name));
  if (foreign !== undefined) throw notAStore(root, `it holds other files, such as ${quote(foreign)}`);
  // Creation makes the leases first, so without them these names are somebody else's.
  if (!names.includes("leases") && names.some((name) => name !== "lost+found"))
    throw notAStore(root, "it holds other files");
  if ((await unlessMissing(fs.readdir(packs)))?.length && !(await hasStore(root)))
    throw notAStore(root, `its ${MARKER} is missing`);
}

/** The marker comes last, so a store is either whole or not yet one. */
async function create(layout: Layout, disk: Disk): Promise<void> {
  await fs.chmod(layout.root, 0o700);
  await disk.createDirectory(layout.packs);
  await disk.createDirectory(layout.workspaces);
  for (const suffix of ["", "-wal", "-shm", "-journal"]) await disk.remove(layout.catalog + suffix);
  await (await disk.create(layout.catalog)).close();
  await disk.commit("create", async () => {
    const { db } = new Connection(layout.catalog);
    try {
      db.pragma("journal_mode = WAL");
      migrate(db);
    } finally {
      db.close();
    }
  });
  const draft = join(layout.root, `${MARKER}.new`);
  await disk.remove(draft);
  const file = await disk.create(draft);
  try {
    await file.append([Buffer.from(`${JSON.stringify({ format: "varve-store", version: STORE_VERSION })}\n`)]);
    await file.sync();
  } finally {
    await file.close();
  }
  await disk.syncDirectory(layout.root);
  await disk.rename(draft, join(layout.root, MARKER));
  await disk.syncDirectory(layout.root);
}

/** Makes sure of a store at `path`, and returns its layout with symlinks resolved. */
export async function ensureStore(path: string, disk: Disk, timeoutMs: number): Promise<Layout> {
  if (!(await hasStore(path))) {
    const layout = layoutOf(path);
    await checkVacant(layout);
    const firstMade = (await fs.mkdir(path, { recursive: true })) ?? path;
    for (let at = path; at.length >= firstMade.length && at !== dirname(at); at = dirname(at)) {
      await disk.syncDirectory(dirname(at));
    }
    await disk.createDirectory(layout.leases);
    const lock = await poll(() => tryLock(join(layout.leases, "lock.create")), timeoutMs);
    if (!lock) throw storeBusy("creating the store");
    try {
      if (!(await hasStore(path))) await create(layout, disk);
    } finally {
      lock.release();
    }
  }
  return layoutOf(await fs.realpath(path));
}

/** Brings the catalog to this version's schema. */
export async function upgrade(sql: Connection, timeoutMs: number): Promise<void> {
  const attempt = (): true | undefined => {
    try {
      if (isOutdated(sql.db)) sql.impatiently(() => migrate(sql.db));
      return true;
    } catch (error) {
      if (isBusy(error)) return undefined;
      throw error;
    }
  };
  if (!(await poll(attempt, timeoutMs))) throw storeBusy("writing the catalog");
}

/**
 * The layout of an existing store, with a private copy of its catalog. A WAL database does not open on read-only
 * media, and SQLite's `immutable` flag would hide the commits that are still in the log.
 */
export async function copyForReading(path: string, timeoutMs: number): Promise<Layout> {
  if (!(await hasStore(path))) throw notAStore(path, `it has no ${MARKER}`);
  const layout = layoutOf(await fs.realpath(path));
  const packsVersion = versionOf(layout.packs);
  const scratch = await fs.mkdtemp(join(tmpdir(), "varve-catalog-"));
  const catalog = join(scratch, CATALOG);
  try {
    if (await poll(() => copyCatalog(layout.catalog, catalog), timeoutMs))
      return { ...layout, catalog, packsVersion };
    throw storeBusy("writing the catalog");
  } catch (error) {
    await fs.rm(scratch, { recursive: true, force: true });
    throw error;
  }
}

/**
 * A writer may be at work. The log holds every page that a checkpoint writes to the database until the log is
 * restarted, which changes its header; so the copies fit together if that header is the same before and after.
 */
async function copyCatalog(from: string, to: string): Promise<true | undefined> {
  const version = async (): Promise<string> => {
    const log = await unlessMissing(fs.open(`${from}-wal`));
    const header = await log?.read(Buffer.alloc(32), 0, 32, 0).finally(() => log.close());
    return header?.bytesRead
      ? header.buffer.toString("hex")
      : String((await fs.stat(from, { bigint: true })).ctimeNs);
  };
  const before = await version();
  await fs.rm(`${to}-wal`, { force: true });
  // In a child process. Closing any descriptor of a file drops all of this process's POSIX locks on it, and with
  // them the ones that SQLite holds for another store object here.
  await copyInChild(from, to);
  await unlessMissing(fs.copyFile(`${from}-wal`, `${to}-wal`).then(() => fs.chmod(`${to}-wal`, 0o600)));
  return (await version()) === before || undefined;
}

async function copyInChild(from: string, to: string): Promise<void> {
  const { execFile } = await import("node:child_process");
  await new Promise<void>((resolve, reject) => {
    execFile("/bin/cp", [from, to], (error) => (error ? reject(error) : resolve()));
  });
  await fs.chmod(to, 0o600);
}
