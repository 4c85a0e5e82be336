/** Reads the content of live files for a comparison. */

import { createHash } from "node:crypto";
import type { Area } from "../api/common.js";
import { failure, quote, VarveError } from "../errors.js";
import { missingDirectory } from "../files/directory.js";
import { Opener } from "../files/opener.js";
import { piecesOf, readContent } from "../layers/content.js";
import { lookup } from "../layers/directory.js";
import { nameOf, type Path, parentOf, parsePath, toText } from "../layers/encoding/paths.js";
import { type FileEntry, sameContent, type Tree } from "../layers/entry.js";
import { NO_HASH, type ObjectSource } from "../layers/packs/object.js";
import { readBlocks } from "../platform/disk.js";
import { using } from "../platform/files.js";
import { borrowKept, closeKeepingLocks, closeUnlocked } from "../platform/host-locks.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Draft } from "../store/packs/draft.js";
import type { Storage } from "../store/storage.js";
import type { ReadFile } from "../tree/comparison.js";
import { directoryOf, openArea } from "./directories.js";

function changed(path: Path): VarveError {
  const message = `${quote(toText(path))} changed while it was being compared. Try again, or exclude it.`;
  return new VarveError("IO", message, { path: toText(path) }, { retryable: true });
}

function open(storage: Storage, row: WorkspaceRow, area: Area, path: Path): { descriptor: number; close(): void } {
  const handle = openArea(storage, row, area);
  if (!handle) throw missingDirectory(directoryOf(storage, row, area));
  const [directory, name] = [parentOf(path), nameOf(path)];
  return using(new Opener({ directory: handle, mapped: [] }), (opener) => {
    const kept = borrowKept(opener.keptAt(directory, name) ?? "");
    if (kept) return { descriptor: kept.descriptor, close: kept.giveBack };
    const file = opener.open(directory, name);
    if (typeof file === "string") throw changed(path);
    if (file.stat().type === "file")
      return { descriptor: file.descriptor, close: () => closeKeepingLocks(file, file.lockOutWriters()) };
    file.close();
    throw changed(path);
  });
}

/** This is the only function in which a comparison reads content from a workspace's directory. */
async function* readLiveFile(
  storage: Storage,
  row: WorkspaceRow,
  area: Area,
  path: Path,
): AsyncGenerator<Uint8Array> {
  const { descriptor, close } = open(storage, row, area, path);
  try {
    yield* readBlocks(descriptor);
  } finally {
    close();
    closeUnlocked();
  }
}

/** Verifies the blocks against the entry's hashes. Bytes appended since the scan, as to a log, are not read. */
async function* asScanned(
  objects: ObjectSource,
  path: Path,
  entry: FileEntry,
  blocks: AsyncGenerator<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  let rest: Uint8Array = new Uint8Array(0);
  try {
    for await (const { length, extent } of piecesOf(objects, entry)) {
      const hash = extent.hash === NO_HASH ? undefined : createHash("sha256");
      for (let left = length; left > 0; ) {
        if (rest.length === 0) {
          const next = await blocks.next();
          if (next.done) throw changed(path);
          rest = next.value;
        }
        const part = rest.subarray(0, left);
        rest = rest.subarray(part.length);
        left -= part.length;
        hash?.update(part);
        // Yield before verifying, so that reading only the start of a busy database does not fail.
        yield part;
        if (!hash && Buffer.alloc(part.length).compare(part) !== 0) throw changed(path);
      }
      if (hash && hash.digest().toString("latin1") !== extent.hash) throw changed(path);
    }
  } finally {
    await blocks.return(undefined);
  }
}

/** Returns a reader for the files of `live`. `objects` must have the pages and extent lists of both trees. */
export function liveFiles(
  storage: Storage,
  row: WorkspaceRow,
  area: Area,
  { objects, live, active }: { objects: Draft; live: Tree; active: Tree },
): ReadFile {
  return async function* (info) {
    const path = parsePath(info.path);
    try {
      const entry = (await lookup(objects, live, path)) as FileEntry;
      const saved = await lookup(objects, active, path);
      // A file that is only carried forward from the active snapshot may not be on disk at all.
      const relocated = objects.bytesOf(entry);
      if (relocated) yield relocated;
      else if (saved && sameContent(saved, entry)) yield* readContent(objects, entry);
      else yield* asScanned(objects, path, entry, readLiveFile(storage, row, area, path));
    } catch (error) {
      throw failure(error, "read", info.path);
    }
  };
}
