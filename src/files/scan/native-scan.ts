/** Wraps the addon's directory scan (native/jobs/scan.h). */
import { statfsSync } from "node:fs";
import { type ByteReader, type ByteString, ByteWriter, fromByteString } from "../../layers/encoding/bytes.js";
import { type Name, type Path, ROOT } from "../../layers/encoding/paths.js";
import type { DirectoryEntry, Metadata } from "../../layers/entry.js";
import { decodeEntries, encodeEntries } from "../../layers/entry-codec.js";
import { type Handle, native } from "../../platform/native.js";
import { type NativeJobs, readSystemError, writeIdentity, writeList } from "../../platform/native-jobs.js";
import { Cursor, type DirectoryHandle } from "../directory.js";
import type { KnownIgnoreFiles } from "../ignore/nested.js";
import { readFoundMetadata } from "../read-metadata.js";
import { type Timestamp, writeTimestamp } from "../timestamp.js";
import { decodeIndexRecord, type IndexFile, type IndexRecord, writeIndexFile } from "./index-file.js";

/** ext4, XFS, btrfs and tmpfs. On FAT, FUSE and network filesystems, a directory can change and keep its ctime. */
const VERSIONING_FILESYSTEMS = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994]);

export interface DirectoryScanSettings {
  directory: DirectoryHandle;
  storeIdentity: string;
  /** Files that changed since this time are uncacheable, and so are the mapped files. */
  timestamp: Timestamp;
  mapped: readonly Path[];
  index?: IndexFile;
  /** The scan does not descend into a directory whose ignore file has not been read yet. */
  ignoreFiles?: KnownIgnoreFiles;
  /** Directories to report even if they match their index records. */
  wanted?: readonly Path[];
}

/** The expected state of a directory. If it matches, the scan descends into the directory without reporting it. */
export interface Expected {
  base: DirectoryEntry;
  rules: string;
}

export interface ListedDirectory {
  outcome: "listed";
  /** Not checked against any limit yet. */
  metadata: Metadata;
  version: string;
  listing: ByteString;
  record: IndexRecord | undefined;
  /** Whether all of its children are cacheable. */
  isCacheable: boolean;
  /** Whether the addon has already descended into the subdirectories that exist in the stored tree. */
  isFollowed: boolean;
}

export type Report = {
  path: Path;
  /** The stored directory that was expected at the path. */
  base: DirectoryEntry | undefined;
} & (ListedDirectory | { outcome: "mount" | "store" } | { outcome: "not-opened" | "not-listed"; error: Error });

const OUTCOMES = ["listed", "mount", "store", "not-opened", "not-listed"] as const;

function readReport(answer: ByteReader): Report {
  const [path, expected] = [answer.sized(), answer.block()];
  // The root's entry has no name to decode, and the caller already has that entry.
  const base = expected.length > 0 && path !== ROOT ? (decodeEntries(expected)[0] as DirectoryEntry) : undefined;
  const outcome = OUTCOMES[answer.uint()] as Report["outcome"];
  if (outcome === "mount" || outcome === "store") return { path, base, outcome };
  if (outcome !== "listed") return { path, base, outcome, error: readSystemError(answer) };
  const [metadata, version, listing, encoded] = [
    readFoundMetadata(answer),
    answer.sized(),
    answer.sized(),
    answer.block(),
  ];
  const record = encoded.length > 0 ? decodeIndexRecord(encoded) : undefined;
  return {
    path,
    base,
    outcome,
    metadata,
    version,
    listing,
    record,
    isCacheable: answer.flag(),
    isFollowed: answer.flag(),
  };
}

function* readReports(answer: ByteReader): Generator<Report> {
  while (!answer.done) yield readReport(answer);
}

export class DirectoryScan {
  /** Lets the caller examine the reported paths. */
  readonly cursor: Cursor;
  readonly #nativeJobs: NativeJobs;
  readonly #scan: Handle<"scan">;
  readonly #visits = new ByteWriter();
  #left = 0;

  constructor(nativeJobs: NativeJobs, settings: DirectoryScanSettings) {
    const { directory: handle } = settings;
    const hasVersions = process.platform === "linux" && VERSIONING_FILESYSTEMS.has(statfsSync(handle.path).type);
    this.#nativeJobs = nativeJobs;
    this.cursor = new Cursor(handle);
    const writer = new ByteWriter().uint(this.cursor.root.descriptor).uint(handle.device);
    writeIdentity(writer, settings.storeIdentity);
    writeTimestamp(writer, settings.timestamp);
    writeIndexFile(writer.flag(hasVersions), settings.index).sized(settings.ignoreFiles?.name ?? "");
    writeList(writer, settings.mapped);
    writeList(writer, [...(settings.ignoreFiles?.known ?? [])]);
    writeList(writer, settings.wanted ?? []);
    this.#scan = native().openScan(writer.peek());
  }

  /** Queues a directory. With `names`, only those children are scanned. */
  add(path: Path, expected?: Expected, names?: readonly Name[]): void {
    const writer = this.#visits.sized(path);
    if (expected) writer.block(encodeEntries([expected.base])).sized(expected.rules);
    else writer.sized("").sized("");
    writer.flag(names !== undefined);
    if (names) writeList(writer, names);
  }

  get isDone(): boolean {
    return this.#left === 0 && this.#visits.length === 0;
  }

  /** Scans for one time slice. `entries` is the number of names that were examined. */
  async next(): Promise<{ entries: number; reports: Iterable<Report> }> {
    const request = new ByteWriter().uint(this.#nativeJobs.sliceMs).raw(this.#visits.take());
    const answer = await this.#nativeJobs.run("scan", [request.peek()], this.#scan);
    this.#left = answer.uint();
    return { entries: answer.uint(), reports: readReports(answer) };
  }

  /** Returns the index record of a directory that the scan passed without reporting it. */
  recordOf(path: Path): IndexRecord {
    return decodeIndexRecord(fromByteString(native().findRecord(this.#scan, path)));
  }

  /** Must not be called while `next` is pending. */
  close(): void {
    native().closeScan(this.#scan);
    this.cursor.close();
  }
}

/** Reports on exactly these directories, in any order. */
export async function* listDirectories(
  nativeJobs: NativeJobs,
  settings: DirectoryScanSettings,
  paths: readonly Path[],
): AsyncGenerator<Report> {
  const scan = new DirectoryScan(nativeJobs, settings);
  try {
    for (const path of paths.toReversed()) scan.add(path);
    while (!scan.isDone) yield* (await scan.next()).reports;
  } finally {
    scan.close();
  }
}
