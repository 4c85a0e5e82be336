/** Spares a capture the reading of files whose content its caller has no use for. */
import type { Name } from "../../layers/encoding/paths.js";
import { fileEntry, PLAIN_DIRECTORY } from "../../layers/entry.js";
import { encodeEntries } from "../../layers/entry-codec.js";
import { HASH_BYTES, type Hash } from "../../layers/packs/object.js";
import { filesOf, runOf, type Unread } from "../scan/file-batches.js";
import type { Read } from "./read.js";

const UNKNOWN = "?".repeat(HASH_BYTES) as Hash;

/** Returns the runs without the files that `needless` picks, and adds stand-ins for those to `skipped`. */
export async function withoutNeedless(
  runs: readonly Unread[],
  needless: (run: Unread) => Promise<ReadonlySet<Name>>,
  skipped: Read[],
): Promise<Unread[]> {
  const rest: Unread[] = [];
  for (const run of runs) {
    const [files, unwanted] = [filesOf(run), await needless(run)];
    // An empty file has no content to stand in for.
    const picked = new Set(
      files.filter(({ name, size }) => size > 0 && unwanted.has(name)).map(({ name }) => name),
    );
    const entries = files
      .filter(({ name }) => picked.has(name))
      .map(({ name, size, mtime, mtimeNs }) =>
        fileEntry(name, { ...PLAIN_DIRECTORY, mtime, mtimeNs }, { size, hash: UNKNOWN, listed: false }),
      );
    const doubts = entries.map(({ name }): Read["doubts"][number] => [name, "recent"]);
    if (entries.length > 0)
      skipped.push({ directory: run.directory, shared: undefined, entries: [encodeEntries(entries)], doubts });
    if (entries.length < files.length)
      rest.push(
        runOf(
          run,
          files.filter(({ name }) => !picked.has(name)),
        ),
      );
  }
  return rest;
}
