/** A store's directory: what is in it, and how it comes to be. */
import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join } from "node:path";
import type { FrameRow } from "../catalog/objects.js";
import { createCatalog } from "../catalog/schema.js";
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
  /** What repair has set aside. */
  damaged: string;
  /** Set if `catalog` is a private copy: the version of the directory of packs that it goes with. */
  packsVersion?: string;
}

export function layoutOf(root: string): Layout {
  const [packs, leases, workspaces] = [join(root, "packs"), join(root, "leases"), join(root, "workspaces")];
  return { root, catalog: join(root, CATALOG), packs, leases, workspaces, damaged: join(root, "damaged") };
}

export function packPath(layout: Layout, name: string): string {
  return `${layout.packs}/${name}.pack`;
}

/** The name of the pack in a file, unless that is something else. */
export function packIn(file: string): string | undefined {
  return /^([0-9a-f]{32}-\d+)\.pack$/.exec(file)?.[1];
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

/** Syncs `path` and the way to it, even the part that was there already: a process that was killed may have made it. */
async function syncWayTo(path: string, disk: Disk): Promise<void> {
  const { dev } = await fs.stat(path);
  for (let at = path; (await fs.stat(at)).dev === dev; at = dirname(at)) {
    await disk.syncDirectory(at).catch((error) => {
      // What we may not read, we have not made.
      if (at === path || errnoOf(error) !== "EACCES") throw error;
    });
    if (at === dirname(at)) return;
  }
}

/** The marker comes last, so a store is either whole or not yet one. Opening the catalog then makes it durable. */
async function create(layout: Layout, disk: Disk): Promise<void> {
  // With it the leases, by which an unfinished store is known.
  await syncWayTo(layout.root, disk);
  await fs.chmod(layout.root, 0o700);
  await disk.createDirectory(layout.packs);
  await disk.createDirectory(layout.workspaces);
  for (const suffix of ["", "-wal", "-shm", "-journal"]) await disk.remove(layout.catalog + suffix);
  await (await disk.create(layout.catalog)).close();
  await disk.commit("create", async () => createCatalog(layout.catalog).close());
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
}

/** Makes sure of a store at `path`, and returns its layout with symlinks resolved. */
export async function ensureStore(path: string, disk: Disk, timeoutMs: number): Promise<Layout> {
  if (!(await hasStore(path))) {
    const layout = layoutOf(path);
    await checkVacant(layout);
    await fs.mkdir(path, { recursive: true });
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

/** The layout of a store that must exist, with symlinks resolved. */
export async function findStore(path: string): Promise<Layout> {
  if (!(await hasStore(path))) throw notAStore(path, `it has no ${MARKER}`);
  const layout = layoutOf(await fs.realpath(path));
  return { ...layout, packsVersion: versionOf(layout.packs) };
}
