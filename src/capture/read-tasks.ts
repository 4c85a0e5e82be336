/** The job that reads, cuts, hashes and compresses small files. It writes nothing: its frames go to a WriteSession. */
import { ByteWriter } from "../encoding/bytes.js";
import { join, type Name, type Path, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { type Extent, unlistedContent } from "../layers/content.js";
import { fileEntry, type Metadata } from "../layers/entry.js";
import { writeEntry } from "../layers/entry-codec.js";
import { Chunker, isOneChunk } from "../objects/chunker.js";
import type { SealedFrame } from "../objects/frame.js";
import { readFully } from "../platform/disk.js";
import { type Stat, sameVersion, using, type Writers } from "../platform/files.js";
import { closeSparingLocks } from "../platform/host-locks.js";
import { task } from "../storage/context.js";
import { collectExtents, frameBuffers, Packer } from "../storage/packer.js";
import { readMetadata } from "./metadata.js";
import { type NoFile, Opener, type Origin } from "./opener.js";
import { isRecent, type Stamp } from "./stat-cache.js";
import { filesOf, SMALL_FILE_BYTES, type Unread, type UnreadFile } from "./unread.js";

let scratch = new Uint8Array(0);

/** The thread's read buffer. Its users never pause while they need it. */
export function readBuffer(length: number): Uint8Array {
  if (scratch.length < length) scratch = new Uint8Array(Math.min(SMALL_FILE_BYTES, 2 * length));
  return scratch.subarray(0, length);
}

/**
 * Why a file cannot simply be taken as read.
 *
 *   in-use     someone can write it, or did while it was read, and it has no entry
 *   unstable   the same, but it has the entry of what was read
 *   changed    it was at rest while it was read, but not as the scan saw it
 *   recent     it is as the scan saw it, but its times cannot vouch for it
 */
export type Doubt = NoFile | "in-use" | "unstable" | "changed" | "recent";

/** What became of a run of small files. */
export interface RunRead {
  /** The entries of the files that are at most one chunk. */
  entries: Uint8Array;
  /** The others, whose lists of extents are yet to be stored. */
  listed: { name: Name; metadata: Metadata; extents: Extent[] }[];
  /** Those that were not read, since they are in use or not small. */
  unread: UnreadFile[];
  doubts: [Name, Doubt][];
}

class SmallFileReader {
  readonly #opener: Opener;
  readonly #packer: Packer;
  readonly #stamp: Stamp;
  readonly #entries = new ByteWriter();

  constructor(opener: Opener, packer: Packer, stamp: Stamp) {
    this.#opener = opener;
    this.#packer = packer;
    this.#stamp = stamp;
  }

  read(run: Unread): RunRead {
    const others: Omit<RunRead, "entries"> = { listed: [], unread: [], doubts: [] };
    for (const file of filesOf(run)) {
      try {
        const read = this.#readFile(run.directory, file.name);
        if (typeof read === "string") others.doubts.push([file.name, read]);
        else if (!read) others.unread.push(file);
        else this.#store(file, read, others);
      } catch (error) {
        throw failure(error, "read", toText(join(run.directory, file.name)));
      }
    }
    return { entries: this.#entries.take(), ...others };
  }

  /** Undefined unless it is small and at rest. Writers are locked out until it is closed, which is before it is hashed. */
  #readFile(directory: Path, name: Name): SmallFile | NoFile | undefined {
    if (this.#opener.keptAt(directory, name)) return undefined;
    const file = this.#opener.open(directory, name);
    if (typeof file === "string") return file;
    let writers: Writers = "unknown";
    try {
      writers = this.#opener.lockOutWriters(file, directory, name);
      const stat = file.stat();
      if (stat.type !== "file") return "replaced";
      if (writers === "some" || stat.size > SMALL_FILE_BYTES) return undefined;
      const bytes = readBuffer(stat.size);
      const length = readFully(file.descriptor, bytes, 0);
      const metadata = readMetadata(file, stat);
      return length === stat.size && sameVersion(file.stat(), stat)
        ? { bytes, stat, metadata, writers }
        : undefined;
    } finally {
      closeSparingLocks(file, writers);
    }
  }

  #store(
    scanned: UnreadFile,
    { bytes, stat, metadata, writers }: SmallFile,
    others: Omit<RunRead, "entries">,
  ): void {
    const { name } = scanned;
    const extents = this.#cut(bytes);
    const content = unlistedContent(extents);
    if (content) writeEntry(this.#entries, fileEntry(name, metadata, content));
    else others.listed.push({ name, metadata, extents });
    if (!sameVersion(stat, scanned)) others.doubts.push([name, "changed"]);
    else if (isRecent(stat, this.#stamp, writers === "none")) others.doubts.push([name, "recent"]);
  }

  #cut(bytes: Uint8Array): Extent[] {
    if (isOneChunk(bytes)) return [{ length: bytes.length, hash: this.#packer.add(bytes) }];
    const extents: Extent[] = [];
    new Chunker().feed(bytes, true, collectExtents(this.#packer, extents));
    return extents;
  }
}

interface SmallFile {
  bytes: Uint8Array;
  stat: Stat;
  metadata: Metadata;
  writers: Writers;
}

interface ReadInput {
  origin: Origin;
  stamp: Stamp;
  kept: string[];
  runs: Unread[];
  claims: SharedArrayBuffer | undefined;
}

export const readSmallFiles = task(
  "readSmallFiles",
  (context, { origin, stamp, kept, runs, claims }: ReadInput): { results: RunRead[]; frames: SealedFrame[] } =>
    context.catalog.sql.read(() =>
      using(new Opener(context, origin, kept), (opener) => {
        const packer = new Packer(context, "chunk", claims);
        const reader = new SmallFileReader(opener, packer, stamp);
        return { results: runs.map((run) => reader.read(run)), frames: packer.finish() };
      }),
    ),
  frameBuffers,
);
