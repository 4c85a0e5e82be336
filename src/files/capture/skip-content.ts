/** Spares a capture the reading of files whose content its caller has no use for. */
import type { Name } from "../../layers/encoding/paths.js";
import { fileEntry, PLAIN_DIRECTORY } from "../../layers/entry.js";
import { encodeEntries } from "../../layers/entry-codec.js";
import { HASH_BYTES, type Hash } from "../../layers/packs/object.js";
import { batchOf, type FileBatch, filesInBatch } from "../scan/file-batches.js";
import type { Read } from "./read.js";

const UNKNOWN = "?".repeat(HASH_BYTES) as Hash;

/** Returns the runs without the files that `skipContentOf` picks, and adds stand-ins for those to `skipped`. */
export async function skipContent(
  runs: readonly FileBatch[],
  skipContentOf: (run: FileBatch) => Promise<ReadonlySet<Name>>,
  skipped: Read[],
): Promise<FileBatch[]> {
  const rest: FileBatch[] = [];
  for (const run of runs) {
    const [files, unwanted] = [filesInBatch(run), await skipContentOf(run)];
    // An empty file has no content to stand in for.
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
      skipped.push({ directory: run.directory, shared: undefined, entries: [encodeEntries(entries)], problems });
    if (entries.length < files.length)
      rest.push(
        batchOf(
          run,
          files.filter(({ name }) => !picked.has(name)),
        ),
      );
  }
  return rest;
}
