/** What the writers of archives take. */

import { failure } from "../../errors.js";
import { readContent } from "../../layers/content.js";
import { walkTree } from "../../layers/diff.js";
import { type Path, toText } from "../../layers/encoding/paths.js";
import type { Entry, FileEntry, Tree } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";

export interface ArchiveItem {
  path: Path;
  entry: Entry;
  /** A file's bytes. Nothing is read unless they are asked for. */
  body?: AsyncIterable<Uint8Array>;
}

/** Where an export reads. */
export interface ExportSource {
  objects: ObjectSource;
  /** Called for each entry and each block: the place to report progress, to pause, and to stop by throwing. */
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

export async function storedItem(reading: ExportSource, path: Path, entry: Entry): Promise<ArchiveItem> {
  await reading.advance(0);
  return { path, entry, body: entry.type === "file" ? bodyOf(reading, path, entry) : undefined };
}

/** All of a tree, in the order of a walk. */
export async function* itemsOf(reading: ExportSource, tree: Tree): AsyncGenerator<ArchiveItem> {
  for await (const { path, after } of walkTree(reading.objects, tree)) yield storedItem(reading, path, after);
}
