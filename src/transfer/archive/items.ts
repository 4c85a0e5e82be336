/** The input of the archive writers: a tree's entries, each with its path and content. */

import { failure } from "../../errors.js";
import { readContent } from "../../layers/content.js";
import { walkTree } from "../../layers/diff.js";
import { type Path, toText } from "../../layers/encoding/paths.js";
import type { Entry, FileEntry, Tree } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";

export interface ArchiveItem {
  path: Path;
  entry: Entry;
  /** A file's bytes, which are read only when they are iterated. */
  body?: AsyncIterable<Uint8Array>;
}

/** The objects that an export reads, and its progress callback. */
export interface ExportSource {
  objects: ObjectSource;
  /** Called for each entry and block. It reports progress, yields to the event loop, and throws to cancel. */
  advance(bytes: number): Promise<void>;
}

async function* bodyOf(
  { objects, advance }: ExportSource,
  path: Path,
  file: FileEntry,
): AsyncGenerator<Uint8Array> {
  try {
    for await (const block of readContent(objects, file)) {
      await advance(block.length);
      yield block;
    }
  } catch (error) {
    throw failure(error, "read", toText(path));
  }
}

export async function storedItem(source: ExportSource, path: Path, entry: Entry): Promise<ArchiveItem> {
  await source.advance(0);
  return { path, entry, body: entry.type === "file" ? bodyOf(source, path, entry) : undefined };
}

/** Every entry of a tree, in walk order. */
export async function* itemsOf(source: ExportSource, tree: Tree): AsyncGenerator<ArchiveItem> {
  for await (const { path, after } of walkTree(source.objects, tree)) yield storedItem(source, path, after);
}
