/** The sources from which repair can recover lost content. */

import { readdir, realpath, stat } from "node:fs/promises";
import type { Remote } from "../api/remote.js";
import type { RepairOptions } from "../api/repair.js";
import type { Store } from "../api/store.js";
import { failure, quote, VarveError } from "../errors.js";
import { findDirectory, handleOf, stagingNameOf } from "../files/directory.js";
import { NestedIgnoreFiles } from "../files/ignore/nested.js";
import { NO_RULES, readIgnoreFile } from "../files/ignore/rules.js";
import type { ScanSource } from "../files/scan/source.js";
import { AREAS } from "../layers/entry.js";
import type { ObjectSource } from "../layers/packs/object.js";
import type { RangeSource } from "../layers/packs/pack-reader.js";
import { readRange, unlessMissing } from "../platform/disk.js";
import { isId } from "../platform/ids.js";
import { isVisible, type WorkspaceRow } from "../store/catalog/workspaces.js";
import { readLocation } from "../store/location.js";
import type { Storage } from "../store/storage.js";
import { NODE_CIPHERS } from "../transfer/encryption/node-ciphers.js";
import { asInputError, notAnImage } from "../transfer/errors.js";
import { decryptedRanges } from "../transfer/image/decrypt.js";
import { ImageReader } from "../transfer/image/reader.js";
import { openArea } from "../workspace/directories.js";
import { cacheOf, layerPath, readLayer } from "../workspace/drivers/overlay/cache/layer.js";
import { recoverIfUnlocked } from "../workspace/recover.js";
import type { StoredContent } from "./contents.js";
import { storeDirectory } from "./heal.js";

/**
 * A directory or a remote. It cannot supply single objects, so it stores all that it has of the damaged contents.
 */
interface BulkSource {
  /** Completes "Not everything could be read from ...". */
  name: string;
  recover(damaged: readonly StoredContent[]): Promise<void>;
}

export interface Sources {
  images: ObjectSource[];
  bulk: BulkSource[];
}

function remoteSource(
  store: Store,
  remote: Pick<Remote, "pull">,
  { signal, onProgress }: RepairOptions,
): BulkSource {
  return {
    name: "a remote",
    async recover(damaged) {
      let failed: unknown;
      for (const { snapshot } of damaged) {
        try {
          if (snapshot !== null) await remote.pull(store, snapshot, { signal, onProgress });
        } catch (error) {
          const code = error instanceof VarveError ? error.code : undefined;
          // One damaged snapshot on the remote does not rule out the next, but an unreachable remote does.
          if (code === "CORRUPT_DATA") failed ??= error;
          else if (code !== "SNAPSHOT_NOT_FOUND") throw error;
        }
      }
      if (failed) throw failed;
    },
  };
}

function directorySource(storage: Storage, path: string, options: RepairOptions): BulkSource {
  // No workspace has the key 0, and no file name can match the staging name "/".
  const source = { key: { workspace: 0, area: "files" }, rules: NO_RULES, stagingName: "/" } as const;
  return {
    name: `the directory ${quote(path)}`,
    recover: () => storeDirectory(storage, { ...source, directory: handleOf(path) }, options),
  };
}

/**
 * Reads a workspace with its own exclude rules, so that its directories produce the same pages as in its snapshots.
 * If `former` is given, that directory is read instead of the workspace's files.
 */
function workspaceSource(storage: Storage, row: WorkspaceRow, options: RepairOptions, former?: string): BulkSource {
  const { context } = storage;
  const { exclude, ignoreFile, maxFileSize } = row.settings;
  return {
    name: `the workspace ${quote(row.name)}`,
    async recover() {
      // Recovery also mounts an overlay. If the damage prevents recovery, the workspace is read as it is.
      await recoverIfUnlocked(storage, row, true).catch(() => {});
      for (const area of former ? (["files"] as const) : AREAS) {
        const directory = former ? findDirectory(former) : openArea(storage, row, area);
        if (!directory) continue;
        const rules =
          area === "files" ? { exclude, ignored: readIgnoreFile(directory, ignoreFile), maxFileSize } : NO_RULES;
        const source: ScanSource = {
          directory,
          key: { workspace: row.key, area },
          rules,
          stagingName: stagingNameOf(row),
        };
        if (area === "files")
          source.nested = await NestedIgnoreFiles.find(context, directory, ignoreFile, rules, undefined);
        await storeDirectory(storage, source, options);
      }
    },
  };
}

/**
 * The workspaces, starting with those whose active snapshot is damaged, and then the overlay driver's cached
 * layers, which are plain copies of files.
 */
export async function ownDirectories(
  storage: Storage,
  damaged: ReadonlySet<string>,
  options: RepairOptions,
): Promise<BulkSource[]> {
  const { catalog, layout } = storage;
  const rank = ({ active }: WorkspaceRow): number => Number(active === null || !damaged.has(active));
  const rows = catalog.workspaces
    .all()
    .filter(isVisible)
    .sort((a, b) => rank(a) - rank(b));
  const layers = ((await unlessMissing(readdir(cacheOf(layout)))) ?? []).filter(
    (key) => isId(key) && readLayer(layout, key),
  );
  return [
    ...rows.map((row) => workspaceSource(storage, row, options)),
    // A copy of a store may still read the directories that stayed with the original.
    ...(readLocation(layout.root)?.foreign ?? []).flatMap(({ workspace, path }) =>
      rows.filter(({ id }) => id === workspace).map((row) => workspaceSource(storage, row, options, path)),
    ),
    ...layers.map((key) => directorySource(storage, layerPath(layout, key, "files"), options)),
  ];
}

/** Opens the sources in `options.from`, so that an unusable path is refused before anything changes. */
export async function openSources(store: Store, storage: Storage, options: RepairOptions): Promise<Sources> {
  const sources: Sources = { images: [], bulk: [] };
  const addPath = async (path: string): Promise<void> => {
    const found = await stat(path);
    if (found.isDirectory()) {
      sources.bulk.push(directorySource(storage, await realpath(path), options));
      return;
    }
    if (!found.isFile()) throw notAnImage(`${quote(path)} is neither a regular file nor a directory`);
    const file: RangeSource = { size: found.size, read: async (offset, length) => readRange(path, offset, length) };
    const plain = await decryptedRanges(file, options.key, NODE_CIPHERS).catch(asInputError);
    sources.images.push((await ImageReader.open(plain(), storage.context.codec)).objects);
  };
  for (const from of options.from ?? []) {
    try {
      if (typeof from === "string") await addPath(from);
      else sources.bulk.push(remoteSource(store, from, options));
    } catch (error) {
      throw failure(error, "read", String(from));
    }
  }
  return sources;
}
