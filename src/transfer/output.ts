/** Where an export goes. */

import { open, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ExportOptions } from "../api/images.js";
import { failure, invalid, quote, throwIfAborted, VarveError } from "../errors.js";
import { appendAll, unlessMissing } from "../platform/disk.js";
import { newId } from "../platform/ids.js";
import { makePrivate } from "../platform/modes.js";
import type { Context } from "../store/context.js";
import { checkReplaceable, markAsExport } from "./overwrite.js";

export type Destination = string | NodeJS.WritableStream;

const WRITE_BYTES = 2 * 1024 * 1024;
const SYNC_BYTES = 16 * 1024 * 1024;

/** Lends `build` a name beside `path`, and renames what it made there, a file or a directory, into place. */
export async function publish(path: string, build: (draft: string) => Promise<void>): Promise<void> {
  const draft = join(dirname(path), `.${basename(path).slice(0, 64)}.${newId().slice(0, 12)}.partial`);
  // Opened first, so that closing it leaves a descriptor with which to clear up.
  const directory = await open(dirname(path), "r");
  let unwanted: string | undefined = draft;
  try {
    await build(draft);
    const replacesFile = (await unlessMissing(stat(path)))?.isFile();
    await rename(draft, path);
    // A failed export leaves nothing, unless that would be to lose both the old file and the new.
    unwanted = replacesFile ? undefined : path;
    await directory.sync();
    unwanted = undefined;
  } finally {
    await directory.close();
    if (unwanted) await rm(unwanted, { recursive: true, force: true, maxRetries: 3 }).catch(() => {});
  }
}

/** Writes a new file and syncs it, or without `create`, writes to a pipe or a device. Only its owner can read a new one. */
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
      // One write runs while the next is gathered. Its failure is met at the next `await`.
      await writing;
      writing = appendAll(handle, parts);
      writing.catch(() => {});
      unsynced += length;
      [parts, length] = [[], 0];
      if (!create || unsynced < SYNC_BYTES) continue;
      // The disk works while the rest is made, which leaves little for the last sync.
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
  return publish(existing ? await realpath(path) : path, async (draft) => {
    await writeBlocks(
      draft,
      blocks,
      format === "varve" ? {} : { finish: (descriptor) => markAsExport(descriptor) },
    );
    // An export may take long enough for something else to be put there.
    await checkReplaceable(context, path, force);
  });
}

/** Sends the blocks, which must not change afterwards, and returns their length. */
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
    // A pipeline gives up without waiting for its source, which may still have jobs at work in the store.
    await source.return(undefined);
  }
}
