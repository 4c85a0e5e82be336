/** Writes an export to a path or a stream. */

import { open, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ExportOptions } from "../api/images.js";
import { failure, invalid, quote, throwIfAborted, VarveError } from "../errors.js";
import { deleteAbandoned } from "../platform/abandoned.js";
import { appendAll, unlessMissing } from "../platform/disk.js";
import { newId } from "../platform/ids.js";
import { makePrivate } from "../platform/modes.js";
import type { Context } from "../store/context.js";
import { checkReplaceable, markAsExport } from "./overwrite.js";

export type Destination = string | NodeJS.WritableStream;

const WRITE_BYTES = 2 * 1024 * 1024;
const SYNC_BYTES = 16 * 1024 * 1024;

/** Calls `build` to create a file or directory at a temporary path beside `path`, then renames it to `path`. */
export async function publish(path: string, build: (temporary: string) => Promise<void>): Promise<void> {
  const temporary = join(dirname(path), `.${basename(path).slice(0, 64)}.${newId().slice(0, 12)}.partial`);
  await deleteAbandoned(dirname(path), /^\..+\.[0-9a-f]{12}\.partial$/s);
  // Opened first, so that closing it frees a file descriptor for the cleanup.
  const directory = await open(dirname(path), "r").catch((error) => {
    throw failure(error, "open the directory", dirname(path));
  });
  let toDelete: string | undefined = temporary;
  try {
    await build(temporary);
    const replacesFile = (await unlessMissing(stat(path)))?.isFile();
    await rename(temporary, path);
    // A failed export is deleted, unless it has replaced a file: both the old and the new file would be lost.
    toDelete = replacesFile ? undefined : path;
    await directory.sync();
    toDelete = undefined;
  } finally {
    await directory.close();
    if (toDelete) await rm(toDelete, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
  }
}

/** Writes and syncs a new file that only its owner can read. With `create: false`, writes to a pipe or a device. */
export async function writeBlocks(
  path: string,
  blocks: AsyncIterable<Uint8Array>,
  { create = true, finish }: { create?: boolean; finish?: (descriptor: number) => void } = {},
): Promise<void> {
  const handle = await open(path, create ? "wx" : "w", 0o600);
  let writing: Promise<void> | undefined;
  let syncing: Promise<void> | undefined;
  let unsynced = 0;
  try {
    if (create) makePrivate(handle.fd);
    let parts: Uint8Array[] = [];
    let length = 0;
    for await (const block of blocks) {
      parts.push(block);
      length += block.length;
      if (length < WRITE_BYTES && parts.length < 512) continue;
      // One write runs while the next is gathered. If it fails, the next `await writing` throws.
      await writing;
      writing = appendAll(handle, parts);
      writing.catch(() => {});
      unsynced += length;
      [parts, length] = [[], 0];
      if (!create || unsynced < SYNC_BYTES) continue;
      // Syncing in the background leaves little for the final sync.
      await syncing;
      syncing = writing.then(() => handle.datasync());
      syncing.catch(() => {});
      unsynced = 0;
    }
    await writing;
    if (parts.length > 0) await appendAll(handle, parts);
    await syncing;
    finish?.(handle.fd);
    if (create) await handle.datasync();
  } finally {
    await handle.close();
  }
}

async function writeToPath(
  context: Context,
  path: string,
  blocks: AsyncIterable<Uint8Array>,
  { force, format = "varve" }: ExportOptions,
): Promise<void> {
  const existing = await unlessMissing(stat(path));
  if (existing?.isDirectory()) throw invalid(`${quote(path)} is a directory. Name the file to write.`, { path });
  await checkReplaceable(context, path, force);
  if (existing && !existing.isFile()) return writeBlocks(path, blocks, { create: false });
  return publish(existing ? await realpath(path) : path, async (temporary) => {
    await writeBlocks(
      temporary,
      blocks,
      format === "varve" ? {} : { finish: (descriptor) => markAsExport(descriptor) },
    );
    // An export may take long enough for something else to be put there.
    await checkReplaceable(context, path, force);
  });
}

/** Writes the blocks, which must not be modified afterwards, and returns their total length. */
export async function writeOutput(
  context: Context,
  to: Destination,
  blocks: AsyncIterable<Uint8Array>,
  options: ExportOptions,
): Promise<number> {
  const { signal } = options;
  let length = 0;
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const block of blocks) {
      throwIfAborted(signal);
      length += block.length;
      yield block;
    }
  }
  const source = counted();
  try {
    if (typeof to === "string") await writeToPath(context, to, source, options);
    else await pipeline(Readable.from(source, { objectMode: false }), to, { signal });
    return length;
  } catch (error) {
    throwIfAborted(signal);
    throw failure(
      error,
      "write the export",
      typeof to === "string" && !(error instanceof VarveError) ? to : undefined,
    );
  } finally {
    // A failed pipeline does not wait for its source, which may still have jobs running in the store.
    await source.return(undefined);
  }
}
