/** Reads files into a draft: small files in batches, and large files one at a time, in segments. */

import type { LongCall } from "../../api/common.js";
import { failure } from "../../errors.js";
import { ContentBuilder } from "../../layers/content.js";
import { ByteReader, ByteWriter } from "../../layers/encoding/bytes.js";
import { comparePaths, join, type Name, type Path, toText } from "../../layers/encoding/paths.js";
import { type Content, type FileEntry, fileEntry } from "../../layers/entry.js";
import { encodeEntries } from "../../layers/entry-codec.js";
import { JOB_BUFFER_BYTES } from "../../platform/buffers.js";
import { type File, type Stat, sameVersion, using } from "../../platform/files.js";
import { borrowKept, closeKeepingLocks, closeUnlocked, keepFrom } from "../../platform/host-locks.js";
import { borrowFile } from "../../platform/native-files.js";
import { readSystemError } from "../../platform/native-jobs.js";
import { meter } from "../../platform/progress.js";
import { batches, TaskGroup } from "../../platform/task-group.js";
import type { Draft } from "../../store/packs/draft.js";
import { Ingest, readExtents } from "../../store/packs/ingest.js";
import type { Storage } from "../../store/storage.js";
import { type NoFile, Opener, type Origin, withSource } from "../opener.js";
import { checkMetadata, readFoundMetadata, readMetadata } from "../read-metadata.js";
import { BATCH_COST, batchCost, type FileBatch, isLarge, SMALL_FILE_BYTES } from "../scan/file-batches.js";
import { type Child, childrenIn, isAsListed } from "../scan/listing.js";
import { isRecent, type Timestamp } from "../timestamp.js";

/** How many times to try reading a file that changes while it is read. */
const READ_ATTEMPTS = 3;
/** Leaves room for the last file batch, so that a job's files always fit in its buffer. */
const JOB_COST = JOB_BUFFER_BYTES - SMALL_FILE_BYTES;
/** Room for files that have grown since the scan. */
const GROWTH_BYTES = 16 * 1024;

/**
 * Why the result of reading a file cannot be stored or cached as usual.
 *
 *   in-use     a process can write the file, or wrote it recently, so it was not read
 *   unstable   the file changed while it was read, so its entry may be torn
 *   changed    the file changed after the scan, but not while it was read
 *   recent     the file is as the scan saw it, but a later write might not change its times
 */
export type ReadProblem = NoFile | "in-use" | "unstable" | "changed" | "recent";

/** What the addon reports about a file, in addition to its entry or instead of it. */
const NOTES = ["gone", "replaced", "changed", "recent", "unread", "listed", "failed"] as const;

/**
 * The result of reading a file batch. A file with a problem also has an entry, unless it is gone, replaced or in
 * use.
 */
export interface Read extends Pick<FileBatch, "directory" | "shared"> {
  entries: Uint8Array[];
  problems: [Name, ReadProblem][];
}

export interface ReadSettings {
  origin: Origin;
  timestamp: Timestamp;
  /** Whether to skip files that are in use, because the caller will copy them consistently later. */
  skipsInUse: boolean;
}

interface OpenFile {
  file: File;
  stat: Stat;
  hasWriters: boolean;
  close(): void;
}

export async function readFiles(
  storage: Storage,
  draft: Draft,
  settings: ReadSettings,
  fileBatches: readonly FileBatch[],
  call: LongCall,
): Promise<Read[]> {
  if (fileBatches.length === 0) return [];
  const { threads, width } = storage.nativeJobs;
  const bytes = fileBatches.reduce((sum, batch) => sum + batch.bytes, 0);
  const advance = meter(call, "read", "bytes", bytes);
  // Tree-walk order puts similar files in one frame, and lets a checkout read the packs sequentially.
  const small = fileBatches
    .filter((batch) => !isLarge(batch))
    .sort((a, b) => comparePaths(a.directory, b.directory));
  const reads: Read[] = [];
  await Ingest.run(storage, draft.session, (ingest) =>
    TaskGroup.run(width, call.signal, async (jobs) => {
      const reader = new FileReader(storage, draft, ingest, settings, reads, (length) => {
        advance(length);
        jobs.check();
      });
      for (const batch of fileBatches.filter(isLarge)) await jobs.start(() => reader.readLarge(batch));
      for (const group of batches(small, threads > 0 ? JOB_COST : BATCH_COST, batchCost))
        await jobs.start(() => reader.readSmall(group));
    }),
  ).finally(closeUnlocked);
  return reads;
}

class FileReader {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #ingest: Ingest;
  readonly #settings: ReadSettings;
  readonly #reads: Read[];
  /** Throws if the read was cancelled or another job has failed. */
  readonly #progress: (bytes: number) => void;

  constructor(
    storage: Storage,
    draft: Draft,
    ingest: Ingest,
    settings: ReadSettings,
    reads: Read[],
    progress: (bytes: number) => void,
  ) {
    this.#storage = storage;
    this.#draft = draft;
    this.#ingest = ingest;
    this.#settings = settings;
    this.#reads = reads;
    this.#progress = progress;
  }

  async readSmall(fileBatches: readonly FileBatch[]): Promise<void> {
    const { origin, timestamp } = this.#settings;
    const bytes = fileBatches.reduce((sum, batch) => sum + batch.bytes, 0);
    const answer = await this.#ingest.addFromJob(bytes + GROWTH_BYTES, "usual", (memory) => {
      const request = new ByteWriter(4096);
      return withSource(request, origin, timestamp, async () => {
        request.uint(SMALL_FILE_BYTES);
        for (const { directory, listing } of fileBatches) request.sized(directory).sized(listing);
        return keepFrom(await this.#storage.nativeJobs.run("readFiles", [request.peek(), memory]));
      });
    });
    for (const batch of fileBatches) {
      const read: Read = {
        directory: batch.directory,
        shared: batch.shared,
        entries: [answer.block().slice()],
        problems: [],
      };
      const notes = answer.block();
      if (notes.length > 0) await this.#complete(batch, read, new ByteReader(notes));
      this.#reads.push(read);
    }
    this.#progress(bytes);
  }

  /** Does what the addon has left undone. */
  async #complete({ directory, listing }: FileBatch, read: Read, notes: ByteReader): Promise<void> {
    const others: FileEntry[] = [];
    const unread = new Set<Name>();
    while (!notes.done) {
      const [name, note] = [notes.sized(), NOTES[notes.uint()] as (typeof NOTES)[number]];
      try {
        if (note === "failed") throw readSystemError(notes);
        if (note === "unread") unread.add(name);
        else if (note !== "listed") read.problems.push([name, note]);
        else
          others.push(
            fileEntry(
              name,
              checkMetadata(readFoundMetadata(notes)),
              await this.#draft.contentOfExtents(readExtents(notes)),
            ),
          );
      } catch (error) {
        throw failure(error, "read", toText(join(directory, name)));
      }
    }
    if (others.length > 0) read.entries.push(encodeEntries(others));
    // The bytes of these files are already counted in the progress.
    for (const file of unread.size > 0 ? childrenIn(listing) : [])
      if (unread.has(file.name)) await this.#readInto(read, file, () => this.#progress(0));
  }

  async readLarge({ directory, shared, listing }: FileBatch): Promise<void> {
    const read: Read = { directory, shared, entries: [], problems: [] };
    for (const file of childrenIn(listing)) await this.#readInto(read, file, this.#progress);
    this.#reads.push(read);
  }

  async #readInto(read: Read, file: Child, progress: (bytes: number) => void): Promise<void> {
    const { entry, problem } = await this.#readAlone(read.directory, file, progress);
    if (entry) read.entries.push(encodeEntries([entry]));
    if (problem) read.problems.push([file.name, problem]);
  }

  /** All the jobs use one descriptor, so that they read the same file even if its name is replaced. */
  #open(directory: Path, name: Name): OpenFile | NoFile {
    return using(new Opener(this.#settings.origin), (opener) => {
      const kept = borrowKept(opener.keptAt(directory, name) ?? "");
      if (kept) {
        const file = borrowFile(kept.descriptor);
        return { file, stat: file.stat(), hasWriters: true, close: kept.giveBack };
      }
      const file = opener.open(directory, name);
      if (typeof file === "string") return file;
      const close = (): void => closeKeepingLocks(file, file.lockOutWriters());
      try {
        const hasWriters = opener.lockOutWriters(file, directory, name) === "some";
        const stat = file.stat();
        // Reading takes too long to keep writers blocked. Any later write will change the file's times.
        file.admitWriters();
        return { file, stat, hasWriters, close };
      } catch (error) {
        close();
        throw error;
      }
    });
  }

  async #readAlone(
    directory: Path,
    scanned: Child,
    progress: (bytes: number) => void,
  ): Promise<{ entry?: FileEntry; problem?: ReadProblem }> {
    const { timestamp, skipsInUse } = this.#settings;
    for (let attempt = 1; ; attempt++) {
      let open: OpenFile | NoFile | undefined;
      try {
        open = this.#open(directory, scanned.name);
        if (typeof open === "string") return { problem: open };
        const { file, stat, hasWriters } = open;
        if (stat.type !== "file") return { problem: "replaced" };
        const isUnsure = hasWriters || isRecent(stat, timestamp, false);
        if (skipsInUse && isUnsure) {
          progress(scanned.size);
          return { problem: "in-use" };
        }
        const metadata = readMetadata(file, stat);
        const isSteady = (): boolean => sameVersion(file.stat(), stat);
        const content = await this.#readSegments(file, stat.size, (length) => {
          progress(length);
          return attempt === READ_ATTEMPTS || isSteady();
        });
        if (!content) continue;
        const problem = !isSteady()
          ? "unstable"
          : !isAsListed(scanned, stat)
            ? "changed"
            : isUnsure
              ? "recent"
              : undefined;
        return { entry: fileEntry(scanned.name, metadata, content), problem };
      } catch (error) {
        throw failure(error, "read", toText(join(directory, scanned.name)));
      } finally {
        if (typeof open === "object") open.close();
      }
    }
  }

  /** Returns undefined if `shouldContinue` returns false. */
  async #readSegments(
    { descriptor }: File,
    size: number,
    shouldContinue: (length: number) => boolean,
  ): Promise<Content | undefined> {
    const builder = new ContentBuilder(this.#draft.lists);
    const segmentBytes = this.#storage.nativeJobs.threads > 0 ? JOB_BUFFER_BYTES : 2 * BATCH_COST;
    let position = { offset: 0, end: size, inZeros: false, holeAt: -1 };
    while (position.offset < position.end) {
      const { offset, end, inZeros, holeAt } = position;
      const request = new ByteWriter()
        .uint(descriptor)
        .uint(offset)
        .uint(end)
        .flag(inZeros)
        .uint(holeAt + 1);
      const answer = await this.#ingest.addFromJob(Math.min(segmentBytes, end - offset), "quick", (memory) =>
        this.#storage.nativeJobs.run("readSegment", [request.peek(), memory]),
      );
      position = { offset: answer.uint(), end: answer.uint(), inZeros: answer.flag(), holeAt: answer.uint() - 1 };
      await builder.add(readExtents(answer));
      if (!shouldContinue(position.offset - offset)) return undefined;
    }
    return builder.finish();
  }
}
