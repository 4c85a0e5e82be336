/** Builds a cached layer under a temporary name, syncs it, and renames it into place. */

import { chmod, link, lstat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { LongCall } from "../../../../api/common.js";
import { failure, throwIfAborted } from "../../../../errors.js";
import type { StageItem } from "../../../../files/checkout/items.js";
import { stage } from "../../../../files/checkout/stage.js";
import { createStaging } from "../../../../files/checkout/staging.js";
import { erase } from "../../../../files/erase.js";
import { bothDirectories } from "../../../../layers/diff.js";
import { fromByteString } from "../../../../layers/encoding/bytes.js";
import { type Path, Scope } from "../../../../layers/encoding/paths.js";
import { makeDirectory } from "../../../../platform/modes.js";
import type { UnappliedRow } from "../../../../store/catalog/directories.js";
import type { Storage } from "../../../../store/storage.js";
import { SyncList } from "../sync-list.js";
import type { Delta } from "./delta.js";
import {
  type CachedLayer,
  cacheOf,
  DESCRIPTION,
  formatLinks,
  formatUnapplied,
  LINKS,
  type Lower,
  layerPath,
  UNAPPLIED,
  unappliedOf,
} from "./layer.js";

const BLOCK = 4096;
/** A larger file may be mostly holes, so its disk usage is read from the filesystem. */
const MAX_ESTIMATED_BYTES = 1024 * 1024;

/** The suffix of a layer that is being built or deleted. Whoever holds the layer's lock may erase it. */
export const UNFINISHED = ".tmp";

/**
 * The unapplied metadata of the whole tree: that of the new layer, and that of lower entries which it does not
 * hide.
 */
async function allUnapplied({ layout }: Storage, delta: Delta, own: UnappliedRow[]): Promise<UnappliedRow[]> {
  const below = await unappliedOf(layout, delta.base);
  if (below.length === 0) return own;
  const written = new Set([...delta.differences, ...own].map(({ path }) => path));
  const replaced = new Scope(delta.differences.filter((each) => !bothDirectories(each)).map(({ path }) => path));
  return [...below.filter(({ path }) => !written.has(path) && !replaced.includes(path)), ...own];
}

async function writeFiles(
  storage: Storage,
  directory: string,
  { trusted, marks }: Lower,
  delta: Delta,
  unsynced: SyncList,
  call: LongCall,
): Promise<{ bytes: number; unapplied: UnappliedRow[]; longestDirectory: number }> {
  const staging = createStaging(join(directory, "files"));
  const large: [Path, number][] = [];
  let bytes = 0;
  let longestDirectory = delta.base?.longestDirectory ?? 0;
  async function* items(): AsyncGenerator<StageItem> {
    const inodes = new Set<Path>();
    for await (const item of delta.items()) {
      const { at, entry } = item;
      unsynced.addItem("files", item);
      if (entry.type === "directory") {
        bytes += BLOCK;
        longestDirectory = Math.max(longestDirectory, at.length);
      } else if (entry.type === "file" && !inodes.has(entry.link)) {
        if (entry.size > MAX_ESTIMATED_BYTES) large.push([at, entry.size]);
        else bytes += Math.ceil(entry.size / BLOCK) * BLOCK;
      }
      if (entry.link) inodes.add(entry.link);
      yield item;
    }
  }
  const output = await stage(
    storage,
    { target: { staging, policy: { trusted, xattrNamespace: marks } }, items: items(), bytes: delta.added.bytes },
    call,
  );
  for (const [path, size] of large) {
    const file = Buffer.concat([Buffer.from(`${staging.path}/`), fromByteString(path)]);
    // lstat fails for a path longer than PATH_MAX.
    bytes += await lstat(file).then(
      ({ blocks }) => blocks * 512,
      () => size,
    );
  }
  return { bytes, longestDirectory, unapplied: await allUnapplied(storage, delta, output.unapplied) };
}

/** The caller holds the lock of `key`, and protects the base layer from eviction. */
export async function buildLayer(
  storage: Storage,
  key: string,
  lower: Lower,
  delta: Delta,
  call: LongCall,
): Promise<CachedLayer> {
  const { layout, options } = storage;
  const { base } = delta;
  const directory = layerPath(layout, key + UNFINISHED);
  const unsynced = new SyncList(directory);
  const save = async (file: string, text: string): Promise<void> => {
    unsynced.add(file);
    await writeFile(join(directory, file), text, { mode: 0o600 });
    await chmod(join(directory, file), 0o600);
  };
  try {
    await erase(storage, directory);
    if (makeDirectory(directory) !== directory) await options.disk.syncDirectory(layout.root);
    unsynced.add("files");
    const { bytes, unapplied, longestDirectory } = await writeFiles(
      storage,
      directory,
      lower,
      delta,
      unsynced,
      call,
    );
    const { links } = delta;
    const layer: CachedLayer = {
      roots: lower.roots,
      trusted: lower.trusted,
      marks: lower.marks,
      key,
      below: base ? [base.key, ...base.below] : [],
      bytes,
      hasLinks: links ? links.size > 0 : (base?.hasLinks ?? false),
      hasShortfalls: unapplied.length > 0,
      absent: unapplied.filter(({ got }) => !got).map(({ path }) => path),
      withheld: unapplied.some(({ withheld }) => withheld),
      longestDirectory,
    };
    if (links?.size) await save(LINKS, formatLinks(links));
    else if (base && layer.hasLinks) {
      await link(layerPath(layout, base.key, LINKS), join(directory, LINKS));
      unsynced.add(LINKS);
    }
    if (layer.hasShortfalls) await save(UNAPPLIED, formatUnapplied(unapplied));
    await save(DESCRIPTION, JSON.stringify(layer));
    // An upper directory refers to these inodes and may survive a power loss, so they must survive it too.
    await unsynced.sync();
    throwIfAborted(call.signal);
    await options.disk.rename(directory, layerPath(layout, key));
    await options.disk.syncDirectory(cacheOf(layout));
    return layer;
  } catch (error) {
    await erase(storage, directory).catch(() => {});
    throw failure(error, "build a cached layer in", cacheOf(layout));
  }
}
