/**
 * Adds the files that were in use to a capture. Their temporary copies are kept in the store until they have been
 * read.
 */

import { mkdir, rm } from "node:fs/promises";
import type { LongCall } from "../../api/common.js";
import { failure } from "../../errors.js";
import { type Name, nameOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import { type Content, directoryEntry, EMPTY_TREE, type FileEntry, fileEntry } from "../../layers/entry.js";
import { decodeEntries } from "../../layers/entry-codec.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import { Cursor, type DirectoryHandle, handleOf } from "../directory.js";
import { type InUsePolicy, Recopy, type Scanned } from "../in-use/recopy.js";
import { rewriteFor } from "../relocate/kinds.js";
import { BatchBuilder, type FileBatch } from "../scan/file-batches.js";
import { childrenIn, isAsListed, uncachedFile } from "../scan/listing.js";
import { isBefore } from "../timestamp.js";
import type { Changes } from "./changes.js";
import { type ReadSettings, readFiles } from "./read.js";

const NEVER = { seconds: Number.POSITIVE_INFINITY, nanoseconds: 0 };

async function readCopies(
  storage: Storage,
  draft: Draft,
  handle: DirectoryHandle,
  names: readonly Name[],
  { signal }: LongCall,
): Promise<Map<Name, Content>> {
  const batches: FileBatch[] = [];
  const writer = new BatchBuilder(ROOT, batches);
  const cursor = new Cursor(handle);
  await storage.context.timeSlice
    .each(names, (name) => writer.add(uncachedFile(name, cursor.root.statOf(name)?.size)))
    .finally(() => cursor.close());
  writer.end();
  const settings: ReadSettings = { origin: { directory: handle, mapped: [] }, timestamp: NEVER, skipsInUse: false };
  const reads = await readFiles(storage, draft, settings, batches, { signal });
  const entries = reads.flatMap(({ entries }) => entries.flatMap(decodeEntries)) as FileEntry[];
  return new Map(entries.map((entry) => [entry.name, entry]));
}

/** Like `Recopy.make`, but also stores the content of the entries in `found`. The caller must update the layer. */
async function storeInUse(
  storage: Storage,
  draft: Draft,
  scanned: Scanned,
  { paths, scratch }: { paths: Path[]; scratch: string },
  call: InUsePolicy & LongCall,
): Promise<Recopy> {
  const clear = (): Promise<void> => rm(scratch, { recursive: true, force: true });
  try {
    await clear();
    await mkdir(scratch, 0o700);
    const copies = handleOf(scratch);
    const recopy = await Recopy.make(storage, scanned, { paths, copies }, call);
    const files = [...recopy.found.values()].filter((found) => found !== null).filter(({ copy }) => copy);
    const contents = await readCopies(
      storage,
      draft,
      copies,
      files.map(({ copy }) => copy as Name),
      call,
    );
    for (const file of files)
      file.entry = fileEntry(file.entry.name, file.entry, contents.get(file.copy as Name) as Content);
    return recopy;
  } catch (error) {
    throw failure(error, "copy the files that are in use to", scratch);
  } finally {
    await clear().catch(() => {});
  }
}

/**
 * Reads the files that were being written again, as of one instant. Returns the paths among them that may need
 * relocation.
 */
export async function readFilesInUse(
  changes: Changes,
  policy: InUsePolicy & { scratch: string },
  { signal }: LongCall,
): Promise<Path[]> {
  const { storage, draft, settings, layer, findings, problems } = changes;
  const hasProblem = [...problems].filter(([, problem]) => problem !== "gone").map(([path]) => path);
  const paths = [...new Set([...hasProblem, ...findings.unstable])];
  if (paths.length === 0) return [];
  const request = { paths, scratch: policy.scratch };
  const recopy = await storeInUse(storage, draft, changes, request, { ...policy, signal });
  findings.unstable = recopy.unstable;
  for (const [path, metadata] of recopy.directories)
    layer.at(path).metadata = changes.asSaved(parentOf(path), directoryEntry(nameOf(path), metadata, EMPTY_TREE));
  for (const path of recopy.added) problems.set(path, "recent");

  const [records, relocatable] = [new Map(findings.records), [] as Path[]];
  for (const [path, found] of recopy.found) {
    if (found) changes.set(parentOf(path), found.entry);
    if (found && rewriteFor(path, found.entry.type)) relocatable.push(path);
    // Keep an unchanged file cacheable, so that a large database that is open but idle is not read by every
    // snapshot.
    const record = found?.isCacheable && isBefore(found.stat, settings.timestamp) && records.get(parentOf(path));
    const listed = record ? [...childrenIn(record.listing)].find(({ name }) => name === nameOf(path)) : undefined;
    if (found && listed?.isCacheable && isAsListed(listed, found.stat)) {
      problems.delete(path);
      changes.open.push(path);
    } else problems.set(path, "recent");
  }
  return relocatable;
}
