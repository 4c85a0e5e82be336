/** Brings the files that were in use into a capture. Their copies lie in the store until they have been read. */
import { mkdir, rm } from "node:fs/promises";
import type { LongCall } from "../../api/common.js";
import { type Name, type Path, ROOT } from "../../encoding/paths.js";
import { failure } from "../../errors.js";
import { type Content, type FileEntry, fileEntry } from "../../layers/entry.js";
import { decodeEntries } from "../../layers/entry-codec.js";
import type { Draft } from "../../storage/draft.js";
import type { Storage } from "../../storage/storage.js";
import { unsettledFile } from "../listing.js";
import { Cursor, type Place, placeOf } from "../place.js";
import { readFiles } from "../read.js";
import { RunWriter, type Unread } from "../unread.js";
import { Amendment, type InUsePolicy, type Scanned } from "./amend.js";

const NEVER = { seconds: Number.POSITIVE_INFINITY, nanoseconds: 0 };

async function readCopies(
  storage: Storage,
  draft: Draft,
  place: Place,
  names: readonly Name[],
  { signal }: LongCall,
): Promise<Map<Name, Content>> {
  const runs: Unread[] = [];
  const writer = new RunWriter(ROOT, runs);
  const cursor = new Cursor(place);
  await storage.context.pace
    .each(names, (name) => writer.add(unsettledFile(name, cursor.root.statOf(name)?.size)))
    .finally(() => cursor.close());
  writer.end();
  const settings = { origin: { place, mapped: [] }, stamp: NEVER, skipsInUse: false };
  const reads = await readFiles(storage, draft, settings, runs, { signal });
  const entries = reads.flatMap(({ entries }) => entries.flatMap(decodeEntries)) as FileEntry[];
  return new Map(entries.map((entry) => [entry.name, entry]));
}

/** Like `Amendment.make`, but the entries of what it has found have their content. The layer's are left to the caller. */
export async function storeInUse(
  storage: Storage,
  draft: Draft,
  scanned: Scanned,
  { paths, scratch }: { paths: Path[]; scratch: string },
  call: InUsePolicy & LongCall,
): Promise<Amendment> {
  const clear = (): Promise<void> => rm(scratch, { recursive: true, force: true });
  try {
    await clear();
    await mkdir(scratch, 0o700);
    const copies = placeOf(scratch);
    const amendment = await Amendment.make(storage, scanned, { paths, copies }, call);
    const files = [...amendment.found.values()].filter((found) => found !== null).filter(({ copy }) => copy);
    const contents = await readCopies(
      storage,
      draft,
      copies,
      files.map(({ copy }) => copy as Name),
      call,
    );
    for (const file of files)
      file.entry = fileEntry(file.entry.name, file.entry, contents.get(file.copy as Name) as Content);
    return amendment;
  } catch (error) {
    throw failure(error, "copy the files that are in use to", scratch);
  } finally {
    await clear().catch(() => {});
  }
}
