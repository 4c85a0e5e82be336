/** Reads an image layout from a directory or a tar. Every blob is checked against its descriptor. */
import { constants } from "node:fs";
import { lstat, open } from "node:fs/promises";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { corrupt, failure, quote } from "../../../errors.js";
import { readContent } from "../../../layers/content.js";
import { ancestorsOf, type Path, ROOT } from "../../../layers/encoding/paths.js";
import type { Content } from "../../../layers/entry.js";
import type { ObjectSource } from "../../../layers/packs/object.js";
import { unlessMissing } from "../../../platform/disk.js";
import type { Blocks } from "../../../platform/streams.js";
import type { MemoryTree } from "../memory-tree.js";
import { Digester } from "./digester.js";
import { checkDocumentSize } from "./limits.js";
import { blobPath, type Descriptor, type Document, INDEX_FILE, isDocument, LAYOUT_FILE } from "./spec.js";

const READ_BYTES = 1024 * 1024;

/** Finds a regular file of a layout without following symlinks. Its blocks are read only when they are iterated. */
export type LayoutFiles = (path: string) => Promise<{ size: number; blocks: Blocks } | undefined>;

async function* readFile(path: string, size: number): Blocks {
  try {
    // These flags keep the open safe even if a symlink or a FIFO has just replaced the file.
    const handle = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      for (let at = 0; at < size; ) {
        const block = Buffer.allocUnsafe(Math.min(READ_BYTES, size - at));
        const { bytesRead } = await handle.read(block, 0, block.length, at);
        if (bytesRead === 0) return;
        at += bytesRead;
        yield block.subarray(0, bytesRead);
      }
    } finally {
      await handle.close();
    }
  } catch (error) {
    throw failure(error, "read", path);
  }
}

export function filesInDirectory(root: string): LayoutFiles {
  return async (path) => {
    for (const directory of [...ancestorsOf([path as Path])].reverse()) {
      if (directory !== ROOT && !(await unlessMissing(lstat(join(root, directory))))?.isDirectory())
        return undefined;
    }
    const found = await unlessMissing(lstat(join(root, path)));
    return found?.isFile() ? { size: found.size, blocks: readFile(join(root, path), found.size) } : undefined;
  };
}

/** With `followsLinks`, a symlink to another member is followed. That cannot lead out, since nothing is on disk. */
export function filesInArchive(
  files: MemoryTree,
  readBack: () => Promise<ObjectSource>,
  followsLinks = false,
): LayoutFiles {
  let objects: Promise<ObjectSource> | undefined;
  async function* read(content: Content): Blocks {
    objects ??= readBack();
    yield* readContent(await objects, content);
  }
  return async (path) => {
    let entry = files.entryAt(path as Path);
    if (followsLinks && entry?.type === "symlink") entry = files.entryAt(join(path, "..", entry.target) as Path);
    return entry?.type === "file" ? { size: entry.size, blocks: read(entry) } : undefined;
  };
}

export async function isLayout(files: LayoutFiles): Promise<boolean> {
  return (await files(LAYOUT_FILE)) !== undefined && (await files(INDEX_FILE)) !== undefined;
}

export async function find(files: LayoutFiles, path: string): Promise<{ size: number; blocks: Blocks }> {
  const file = await files(path);
  if (!file) throw corrupt(`${quote(path)} is missing, or is not a regular file`);
  return file;
}

/** Streams a blob, and throws after the last block if the digest does not match. */
export async function* readBlob(files: LayoutFiles, { digest, size }: Descriptor): Blocks {
  const file = await find(files, blobPath(digest));
  if (file.size !== size) throw corrupt(`the blob ${digest} is not of the size that its descriptor says`);
  const sum = new Digester(digest);
  yield* sum.over(file.blocks);
  if (sum.digest !== digest) throw corrupt(`the blob ${digest} does not match its digest`);
}

/** Reads JSON from a blob, given its descriptor, or from a file, given its name. */
export async function readJson(files: LayoutFiles, which: Descriptor | string): Promise<unknown> {
  const name = nameOf(which);
  const { size, blocks } =
    typeof which === "string" ? await find(files, which) : { size: which.size, blocks: readBlob(files, which) };
  checkDocumentSize(name, size);
  const text = (await buffer(blocks)).toString();
  try {
    return JSON.parse(text);
  } catch (error) {
    throw corrupt(`${quote(name)} is not JSON`, {}, error);
  }
}

export async function readDocument(files: LayoutFiles, which: Descriptor | string): Promise<Document> {
  const document = await readJson(files, which);
  if (!isDocument(document)) throw corrupt(`${quote(nameOf(which))} is not a JSON object`);
  return document;
}

function nameOf(which: Descriptor | string): string {
  return typeof which === "string" ? which : blobPath(which.digest);
}
