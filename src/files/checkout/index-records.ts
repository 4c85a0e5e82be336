/** Creates index records for newly built directories, so that the next scan need not read their files. */

import { failure } from "../../errors.js";
import type { ByteString } from "../../layers/encoding/bytes.js";
import { type Name, type Path, toText } from "../../layers/encoding/paths.js";
import { type Entry, treeOf } from "../../layers/entry.js";
import type { EncodedRecord } from "../../store/catalog/directories.js";
import type { Storage } from "../../store/storage.js";
import { handleOf, isGone } from "../directory.js";
import { encodeIndexRecord, type IndexRecord } from "../scan/index-file.js";
import { childrenIn, withUncached } from "../scan/listing.js";
import { type DirectoryScanSettings, type ListedDirectory, listDirectories } from "../scan/native-scan.js";
import { takeTimestamp } from "../timestamp.js";
import type { StageItem, StageTarget } from "./items.js";

export interface BuiltDirectory extends StageItem {
  /** The subdirectories and hard links, if the directory comes from a stored tree. */
  outline: Entry[];
  /** Names that are hard links to existing workspace files, which may have been written since the capture. */
  shared: Set<Name>;
}

/** A string that identifies the names in a directory, and which of them are subdirectories. */
function shapeOf(listing: ByteString): string {
  return Array.from(childrenIn(listing), ({ name, type }) => (type === "directory" ? `${name}/` : name)).join("\0");
}

/**
 * Returns the index records of the source directories that have not changed since before the copy. They are valid
 * for the files that are there now, but say nothing about a name that was added or removed in between.
 */
async function recordsOfSource(
  storage: Storage,
  { origin, timestamp, index }: NonNullable<StageTarget["source"]>,
  storeIdentity: string,
  paths: readonly Path[],
): Promise<Map<Path, IndexRecord>> {
  const records = new Map<Path, IndexRecord>();
  for await (const report of listDirectories(
    storage.nativeJobs,
    { ...origin, storeIdentity, timestamp, index },
    paths,
  )) {
    if ("error" in report && !isGone(report.error)) throw failure(report.error, "write", toText(report.path));
    if (report.outcome === "listed" && report.isCacheable && report.record?.listing === report.listing)
      records.set(report.path, report.record);
    if (storage.context.timeSlice.isOver) await storage.context.timeSlice.yieldIfOver();
  }
  return records;
}

/** `rules` is the fingerprint of the rules that the stored directories were captured under. */
export async function recordDirectories(
  storage: Storage,
  { staging, source }: StageTarget,
  directories: readonly BuiltDirectory[],
  rules: string,
): Promise<[Path, EncodedRecord][]> {
  const { nativeJobs, context, layout } = storage;
  const storeIdentity = handleOf(layout.root).identity;
  const built = new Map(directories.map((directory) => [directory.at, directory]));
  const originals = source && (await recordsOfSource(storage, source, storeIdentity, [...built.keys()]));
  const recordOf = ({ path, entry, outline }: BuiltDirectory, { listing }: ListedDirectory) => {
    if (!originals) return { rules, tree: treeOf(entry).hash, outline, leftOut: [] };
    const original = originals.get(path);
    return original && shapeOf(original.listing) === shapeOf(listing) ? original : undefined;
  };
  // No other process can write the new files before they are swapped in, which happens after this timestamp.
  const settings: DirectoryScanSettings = {
    directory: staging,
    storeIdentity,
    timestamp: takeTimestamp(context, staging),
    mapped: [],
  };
  const records: [Path, EncodedRecord][] = [];
  for await (const report of listDirectories(nativeJobs, settings, [...(originals ?? built).keys()])) {
    const directory = built.get(report.path) as BuiltDirectory;
    if ("error" in report) throw failure(report.error, "write", toText(directory.path));
    const known = report.outcome === "listed" && recordOf(directory, report);
    if (!known) continue;
    const { version, listing } =
      directory.shared.size > 0 ? { version: "", listing: withUncached(report.listing, directory.shared) } : report;
    records.push([directory.path, encodeIndexRecord({ ...known, version, listing })]);
    if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
  }
  return records;
}
