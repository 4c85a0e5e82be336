/**
 * Each of a workspace's two directories has an index, with one record for each directory in it. A record means that
 * as long as the directory's listing is unchanged, its files equal those of the stored directory with the record's
 * hash.
 *
 * That stays true whatever happens to snapshots and selections. A stale record only fails to match, and any record
 * may be dropped. native/format/index.h describes the file format.
 */

import { unlinkSync } from "node:fs";
import { join } from "node:path";
import type { Area } from "../../api/common.js";
import type { KeptPath } from "../../api/workspaces.js";
import { errnoOf, failure } from "../../errors.js";
import { ByteReader, type ByteString, ByteWriter, toByteString } from "../../layers/encoding/bytes.js";
import { type Name, type Path, ROOT } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import { decodeEntries, encodeEntries } from "../../layers/entry-codec.js";
import type { Hash } from "../../layers/packs/object.js";
import { hostPath } from "../../platform/native.js";
import { bootId } from "../../platform/processes.js";
import type { EncodedRecord } from "../../store/catalog/directories.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { isGone } from "../directory.js";

export type LeftOutReason = Exclude<KeptPath["reason"], "holds-kept-paths" | "open-log">;

export interface IndexRecord {
  /** The fingerprint of the rules that decided `leftOut`. */
  rules: string;
  tree: Hash;
  /**
   * As long as the directory has this version, it has the same names and no xattrs. Empty if it must be listed
   * again.
   */
  version: string;
  listing: ByteString;
  /** The subdirectories and hard links, which a scan needs even if nothing changed. */
  outline: Entry[];
  leftOut: [Name, LeftOutReason][];
}

export function inOutline(entry: Entry): boolean {
  return entry.type === "directory" || entry.link !== "";
}

export function encodeIndexRecord({ rules, tree, version, listing, outline, leftOut }: IndexRecord): EncodedRecord {
  const reasons = new ByteWriter(16);
  for (const [name, reason] of leftOut) reasons.sized(name).sized(reason);
  const head = new ByteWriter().sized(rules).sized(tree).sized(version).uint(listing.length);
  const tail = new ByteWriter().block(encodeEntries(outline)).block(reasons.peek());
  return [toByteString(head.peek()), listing, toByteString(tail.peek())];
}

export function decodeIndexRecord(bytes: Uint8Array): IndexRecord {
  const reader = new ByteReader(bytes);
  const record: IndexRecord = {
    rules: reader.sized(),
    tree: reader.sized() as Hash,
    version: reader.sized(),
    listing: reader.sized(),
    outline: decodeEntries(reader.block()),
    leftOut: [],
  };
  for (const reasons = new ByteReader(reader.block()); !reasons.done; )
    record.leftOut.push([reasons.sized(), reasons.sized() as LeftOutReason]);
  return record;
}

export interface IndexFile {
  path: string;
  /** An index file that does not start with this string is treated as empty. */
  identity: string;
}

let boot: string | undefined;

export function indexOf({ layout, catalog }: Storage, workspace: string, area: Area): IndexFile {
  // The index is valid only until the next boot, because a power loss can keep a file's new times but lose its new
  // content.
  boot ??= bootId();
  const identity = `varve index 2 ${boot} ${catalog.objects.indexEpoch()}`;
  return { path: join(workspaceDirectoryOf(layout, workspace), `${area}.index`), identity };
}

export function writeIndexFile(writer: ByteWriter, index: IndexFile | undefined): ByteWriter {
  return writer.sized(index ? hostPath(index.path) : "").sized(index?.identity ?? "");
}

/** Returns false if the index cannot be written, for example on a full disk or while another call is writing it. */
async function update(
  storage: Storage,
  index: IndexFile,
  changes: readonly [Path, EncodedRecord][],
): Promise<boolean> {
  const lengthOf = (record: EncodedRecord): number => record.reduce((sum, { length }) => sum + length, 0);
  const size = changes.reduce((sum, [path, record]) => sum + path.length + lengthOf(record) + 8, 1024);
  const request = writeIndexFile(new ByteWriter(size), index);
  await storage.context.timeSlice.each(changes, ([path, record]) => {
    request.sized(path).uint(lengthOf(record));
    for (const part of record) request.fixed(part);
  });
  try {
    await storage.nativeJobs.run("updateIndex", [request.peek()]);
    return true;
  } catch (error) {
    if (errnoOf(error) === undefined) throw error;
    return false;
  }
}

/** A failure is ignored, since it only means that some files are read again later. */
export async function saveRecords(
  storage: Storage,
  index: IndexFile,
  records: [Path, EncodedRecord][],
): Promise<void> {
  if (records.length > 0) await update(storage, index, records);
}

/** Drops the records at and below the paths. If the index cannot be updated, it is deleted. */
export async function dropRecords(storage: Storage, index: IndexFile, paths: readonly Path[]): Promise<void> {
  const deletions = paths.map((path): [Path, EncodedRecord] => [path, []]);
  if (paths.length === 0 || (!paths.includes(ROOT) && (await update(storage, index, deletions)))) return;
  try {
    unlinkSync(index.path);
  } catch (error) {
    if (!isGone(error)) throw failure(error, "delete", index.path);
  }
}
