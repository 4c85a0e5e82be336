/** Lets a capture skip reading the files whose content the caller does not need. */
import type { Name } from "../../layers/encoding/paths.js";
import { fileEntry, PLAIN_DIRECTORY } from "../../layers/entry.js";
import { encodeEntries } from "../../layers/entry-codec.js";
import { HASH_BYTES, type Hash } from "../../layers/packs/object.js";
import { batchOf, type FileBatch, filesInBatch } from "../scan/file-batches.js";
import type { Read } from "./read.js";

const UNKNOWN = "?".repeat(HASH_BYTES) as Hash;

/**
 * Returns the batches without the files that `skipContentOf` picks, and adds placeholders for those files to
 * `skipped`.
 */
export async function skipContent(
  batches: readonly FileBatch[],
  skipContentOf: (batch: FileBatch) => Promise<ReadonlySet<Name>>,
  skipped: Read[],
): Promise<FileBatch[]> {
  const rest: FileBatch[] = [];
  for (const batch of batches) {
    const [files, unwanted] = [filesInBatch(batch), await skipContentOf(batch)];
    // An empty file needs no placeholder.
    const picked = new Set(
      files.filter(({ name, size }) => size > 0 && unwanted.has(name)).map(({ name }) => name),
    );
    const entries = files
      .filter(({ name }) => picked.has(name))
      .map(({ name, size, mtime, mtimeNs }) =>
        fileEntry(name, { ...PLAIN_DIRECTORY, mtime, mtimeNs }, { size, hash: UNKNOWN, listed: false }),
      );
    const problems = entries.map(({ name }): Read["problems"][number] => [name, "recent"]);
    if (entries.length > 0)
      skipped.push({ directory: batch.directory, shared: undefined, entries: [encodeEntries(entries)], problems });
    if (entries.length < files.length)
      rest.push(
        batchOf(
          batch,
          files.filter(({ name }) => !picked.has(name)),
        ),
      );
  }
  return rest;
}
