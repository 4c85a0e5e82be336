/** Puts an image layout into a directory, or into a tar. */

import { readdir, realpath, rename, stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { failure, invalid, quote, throwIfAborted, VarveError } from "../../../errors.js";
import { nameOf, type Path } from "../../../layers/encoding/paths.js";
import { directoryEntry, EMPTY_CONTENT, EMPTY_TREE, fileEntry, PLAIN_DIRECTORY } from "../../../layers/entry.js";
import { realDisk, unlessMissing } from "../../../platform/disk.js";
import { makeDirectory } from "../../../platform/modes.js";
import type { Blocks } from "../../../platform/streams.js";
import { publish, writeBlocks } from "../../output.js";
import type { ArchiveItem } from "../items.js";
import { writeTar } from "../tar/write.js";
import { Digester } from "./digester.js";
import { blobPath, type Digest } from "./spec.js";
import type { Blob, BlobSink } from "./write.js";

/** `writeLayout` with every argument bound except the destination of the blobs. */
export type LayoutWriter = (put: BlobSink) => Promise<[name: string, bytes: Uint8Array][]>;

const DIRECTORIES = ["blobs", "blobs/sha256"];

function fileItem(path: string, size: number, body: Blocks): ArchiveItem {
  const entry = fileEntry(nameOf(path as Path), { ...PLAIN_DIRECTORY, mode: 0o644 }, { ...EMPTY_CONTENT, size });
  return { path: path as Path, entry, body };
}

async function* regenerate(blob: Blob, digest: Digest): Blocks {
  const sum = new Digester();
  yield* sum.over(blob());
  if (sum.digest !== digest) throw new VarveError("IO", "A layer changed while it was exported. Try again.");
}

/**
 * A tar needs each blob's digest and size before its bytes, so each blob is generated twice. That needs no
 * temporary space, lets the index come first, and raises any refusal before the first byte is written.
 */
export async function* layoutAsTar(layout: LayoutWriter): Blocks {
  const blobs = new Map<Digest, ArchiveItem>();
  const files = await layout(async (blob) => {
    const sum = new Digester();
    for await (const _ of sum.over(blob()));
    blobs.set(sum.digest, fileItem(blobPath(sum.digest), sum.size, regenerate(blob, sum.digest)));
    return sum;
  });
  yield* writeTar([
    ...files.map(([name, bytes]) => fileItem(name, bytes.length, new Digester().over([bytes]))),
    ...(DIRECTORIES as Path[]).map((path) => ({
      path,
      entry: directoryEntry(nameOf(path), PLAIN_DIRECTORY, EMPTY_TREE),
    })),
    ...blobs.values(),
  ]);
}

async function checkEmptyTarget(path: string): Promise<string> {
  const existing = await unlessMissing(stat(path));
  if (!existing) return resolve(path);
  if (existing.isDirectory() && (await readdir(path)).length === 0) return realpath(path);
  throw invalid(`${quote(path)} is in the way. Name a missing or empty directory for the layout.`, { path });
}

/** Writes the layout into a missing or empty directory, and returns the total size of its files. */
export async function layoutAsDirectory(layout: LayoutWriter, path: string, signal?: AbortSignal): Promise<number> {
  const sizes = new Map<string, number>();
  async function build(root: string): Promise<void> {
    async function write(blob: Blob, name?: string): Promise<Digester> {
      const sum = new Digester();
      await writeBlocks(join(root, "partial"), sum.over(blob()));
      const file = name ?? blobPath(sum.digest);
      await rename(join(root, "partial"), join(root, file));
      sizes.set(file, sum.size);
      throwIfAborted(signal);
      return sum;
    }
    const directories = ["", ...DIRECTORIES].map((directory) => join(root, directory));
    for (const directory of directories) makeDirectory(directory);
    for (const [name, bytes] of await layout(write)) await write(() => [bytes], name);
    for (const directory of directories) await realDisk.syncDirectory(directory);
  }
  try {
    await publish(await checkEmptyTarget(path), build);
  } catch (error) {
    throw error instanceof VarveError ? error : failure(error, "write the export", path);
  }
  return [...sizes.values()].reduce((sum, size) => sum + size, 0);
}
