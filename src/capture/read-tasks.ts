/** The job that reads, cuts, hashes and compresses small files. It writes nothing: its frames go to a WriteSession. */
import { ByteWriter } from "../encoding/bytes.js";
import { join, type Name, type Path, toText } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import { type Extent, unlistedContent } from "../layers/content.js";
import { fileEntry, type Metadata } from "../layers/entry.js";
import { writeEntry } from "../layers/entry-codec.js";
import { Chunker, isOneChunk } from "../objects/chunker.js";
import type { SealedFrame } from "../objects/frame.js";
import { readFully } from "../platform/disk.js";
import { type File, sameVersion, using } from "../platform/files.js";
import { task } from "../storage/context.js";
import { collectExtents, frameBuffers, Packer } from "../storage/packer.js";
import { readMetadata } from "./metadata.js";
import { Cursor, isGone, type Place } from "./place.js";
import { filesOf, SMALL_FILE_BYTES, type Unread, type UnreadFile } from "./unread.js";

/** How often a file that changes while it is read is tried. */
export const READ_ATTEMPTS = 3;

let scratch = new Uint8Array(0);

/** The thread's read buffer. Its users never pause while they need it. */
export function readBuffer(length: number): Uint8Array {
  if (scratch.length < length) scratch = new Uint8Array(Math.min(SMALL_FILE_BYTES, 2 * length));
  return scratch.subarray(0, length);
}

/** Why a path gave no regular file: it was deleted, or is something else now. */
export type NoFile = "gone" | "replaced";

export function openRegular(cursor: Cursor, directory: Path, name: Name): File | NoFile {
  try {
    return cursor.at(directory).openFile(name, "read");
  } catch (error) {
    // A symlink, and a socket.
    if (errnoOf(error) === "ELOOP" || errnoOf(error) === "ENXIO") return "replaced";
    if (isGone(error)) return "gone";
    throw error;
  }
}

/** How a file was not as the scan saw it. One that "changed" was at least at rest while it was read. */
export type Doubt = NoFile | "changed" | "unstable";

/** What became of a run of small files. */
export interface RunRead {
  /** The entries of the files that are at most one chunk. */
  entries: Uint8Array;
  /** The others, whose lists of extents are yet to be stored. */
  listed: { name: Name; metadata: Metadata; extents: Extent[] }[];
  /** Those that are not small, or no longer, and were not read. */
  large: UnreadFile[];
  doubts: [Name, Doubt][];
}

class SmallFileReader {
  readonly #cursor: Cursor;
  readonly #packer: Packer;
  readonly #entries = new ByteWriter();

  constructor(cursor: Cursor, packer: Packer) {
    this.#cursor = cursor;
    this.#packer = packer;
  }

  read(run: Unread): RunRead {
    const others: Omit<RunRead, "entries"> = { listed: [], large: [], doubts: [] };
    for (const file of filesOf(run)) {
      try {
        const doubt = this.#readFile(run.directory, file, others);
        if (doubt) others.doubts.push([file.name, doubt]);
      } catch (error) {
        throw failure(error, "read", toText(join(run.directory, file.name)));
      }
    }
    return { entries: this.#entries.take(), ...others };
  }

  #readFile(directory: Path, scanned: UnreadFile, others: Omit<RunRead, "entries">): Doubt | undefined {
    const { name } = scanned;
    for (let attempt = 1; ; attempt++) {
      const file = openRegular(this.#cursor, directory, name);
      if (typeof file === "string") return file;
      try {
        const stat = file.stat();
        if (stat.type !== "file") return "replaced";
        if (stat.size > SMALL_FILE_BYTES) return void others.large.push(scanned);
        const buffer = readBuffer(stat.size);
        const length = readFully(file.descriptor, buffer, 0);
        const metadata = readMetadata(file, stat);
        const isSteady = length === stat.size && sameVersion(file.stat(), stat);
        if (!isSteady && attempt < READ_ATTEMPTS) continue;
        const extents = this.#cut(isSteady ? buffer : buffer.subarray(0, length));
        const content = unlistedContent(extents);
        if (content) writeEntry(this.#entries, fileEntry(name, metadata, content));
        else others.listed.push({ name, metadata, extents });
        return !isSteady ? "unstable" : sameVersion(stat, scanned) ? undefined : "changed";
      } finally {
        file.close();
      }
    }
  }

  #cut(bytes: Uint8Array): Extent[] {
    if (isOneChunk(bytes)) return [{ length: bytes.length, hash: this.#packer.add(bytes) }];
    const extents: Extent[] = [];
    new Chunker().feed(bytes, true, collectExtents(this.#packer, extents));
    return extents;
  }
}

interface ReadInput {
  place: Place;
  runs: Unread[];
  claims: SharedArrayBuffer | undefined;
}

export const readSmallFiles = task(
  "readSmallFiles",
  (context, { place, runs, claims }: ReadInput): { results: RunRead[]; frames: SealedFrame[] } =>
    context.catalog.sql.read(() =>
      using(new Cursor(context, place), (cursor) => {
        const packer = new Packer(context, "chunk", claims);
        const reader = new SmallFileReader(cursor, packer);
        return { results: runs.map((run) => reader.read(run)), frames: packer.finish() };
      }),
    ),
  frameBuffers,
);
