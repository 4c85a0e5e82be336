/** Recognizes a store's directory, and creates new stores. */

import { existsSync } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, join } from "node:path";
import { errnoOf, invalid, newerFormat, quote, type VarveError } from "../errors.js";
import { type Disk, isContent, unlessMissing } from "../platform/disk.js";
import { isId } from "../platform/ids.js";
import { tryLock } from "../platform/locks.js";
import { makeDirectory } from "../platform/modes.js";
import { poll } from "../platform/waiting.js";
import { createCatalog } from "./catalog/schema.js";
import { replaceJson } from "./json-file.js";
import { type Layout, layoutOf, packIn, packsVersionOf, statePathOf, storeBusy } from "./layout.js";
import { checkOwner } from "./owner.js";

const STORE_VERSION = 1;
const MARKER = "varve.json";
/** The names that an interrupted creation can leave, or that a new filesystem starts with. */
const UNFINISHED = /^(varve\.json(\.new)?|catalog\.db(-wal|-shm|-journal)?|packs|leases|workspaces|lost\+found)$/;

function notAStore(root: string, why: string): VarveError {
  const message = `${quote(root)} is not a varve store: ${why}. Name a store, or a missing or empty directory for a new one.`;
  return invalid(message, { reason: "not-a-store", path: root });
}

/**
 * Whether `root` has a valid marker file, or undefined if it has none. Throws if the marker is of a newer version.
 */
export async function hasMarker(root: string): Promise<boolean | undefined> {
  let text: string | undefined;
  try {
    text = await unlessMissing(fs.readFile(join(root, MARKER), "utf8"));
  } catch (error) {
    throw errnoOf(error) === "ENOTDIR" ? notAStore(root, "it is not a directory") : error;
  }
  if (text === undefined) return undefined;
  let marker: { format?: unknown; version?: unknown } | undefined;
  try {
    marker = JSON.parse(text);
  } catch {
    return false;
  }
  if (marker?.format !== "varve-store" || typeof marker.version !== "number") return false;
  if (marker.version > STORE_VERSION) throw newerFormat(`The store ${quote(root)}`, marker.version, STORE_VERSION);
  return true;
}

export function writeMarker(root: string, disk: Disk): Promise<void> {
  return replaceJson(disk, join(root, MARKER), { format: "varve-store", version: STORE_VERSION });
}

/** Whether `root` holds a store. Throws if it holds something that this version must not touch. */
async function hasStore(root: string): Promise<boolean> {
  const marked = await hasMarker(root);
  if (marked) return true;
  // A store that has lost its marker is recognized by its data, so that it is not overwritten by a new store.
  const { packs, workspaces } = layoutOf(root);
  const namesIn = (path: string): Promise<string[]> =>
    fs
      .readdir(path)
      .catch((error) => (["ENOENT", "ENOTDIR"].includes(errnoOf(error) ?? "") ? [] : Promise.reject(error)));
  if ((await namesIn(packs)).some(packIn)) return true;
  if ((await namesIn(workspaces)).some((id) => isId(id) && existsSync(statePathOf(layoutOf(root), id))))
    return true;
  if (marked === false) throw notAStore(root, `its ${MARKER} is not a store's`);
  return false;
}

async function checkEmpty({ root, packs }: Layout): Promise<void> {
  const names = (await unlessMissing(fs.readdir(root))) ?? [];
  const foreign = names.find((name) => !UNFINISHED.test(name));
  if (foreign !== undefined) throw notAStore(root, `it holds other files, such as ${quote(foreign)}`);
  // Creation makes `leases` first, so without that directory the other names are not varve's.
  if (!names.includes("leases") && names.some(isContent)) throw notAStore(root, "it holds other files");
  if ((await unlessMissing(fs.readdir(packs)))?.length && !(await hasStore(root)))
    throw notAStore(root, `its ${MARKER} is missing`);
}

/** Syncs `path` and its ancestors, even those that already existed: a killed process may have created them. */
async function syncWithAncestors(path: string, disk: Disk): Promise<void> {
  const { dev } = await fs.stat(path);
  for (let at = path; (await fs.stat(at)).dev === dev; at = dirname(at)) {
    await disk.syncDirectory(at).catch((error) => {
      // varve cannot have created an ancestor that it may not read.
      if (at === path || errnoOf(error) !== "EACCES") throw error;
    });
    if (at === dirname(at)) return;
  }
}

/**
 * The marker is written last, so only a complete store has one. Opening the catalog then makes the marker durable.
 */
async function create(layout: Layout, disk: Disk): Promise<void> {
  // This also makes `leases` durable, by which an unfinished store is recognized.
  await syncWithAncestors(layout.root, disk);
  await fs.chmod(layout.root, 0o700);
  await disk.createDirectory(layout.packs);
  await disk.createDirectory(layout.workspaces);
  for (const suffix of ["", "-wal", "-shm", "-journal"]) await disk.remove(layout.catalog + suffix);
  await (await disk.create(layout.catalog)).close();
  await disk.commit("create", async () => createCatalog(layout.catalog).close());
  await writeMarker(layout.root, disk);
}

/** Creates a store at `path` if there is none, and returns its layout with symlinks resolved. */
export async function ensureStore(path: string, disk: Disk, timeoutMs: number): Promise<Layout> {
  if (!(await hasStore(path))) {
    const layout = layoutOf(path);
    await checkEmpty(layout);
    // Only the owner may write to new ancestors, since write access there allows replacing the store.
    makeDirectory(dirname(path), 0o755, 0o700);
    makeDirectory(path);
    await disk.createDirectory(layout.leases);
    const lock = await poll(() => tryLock(join(layout.leases, "lock.create")), timeoutMs);
    if (!lock) throw storeBusy("creating the store");
    try {
      if (!(await hasStore(path))) await create(layout, disk);
    } finally {
      lock.release();
    }
  }
  const layout = layoutOf(await fs.realpath(path));
  checkOwner(layout.root);
  // Many ways of copying a store drop the directories that are empty.
  for (const directory of [layout.leases, layout.packs, layout.workspaces])
    if (!existsSync(directory)) await disk.createDirectory(directory);
  return layout;
}

/** The layout of a store that must exist, with symlinks resolved. */
export async function findStore(path: string): Promise<Layout> {
  if (!(await hasStore(path))) throw notAStore(path, `it has no ${MARKER}`);
  const layout = layoutOf(await fs.realpath(path));
  return { ...layout, packsVersion: packsVersionOf(layout.packs) };
}
