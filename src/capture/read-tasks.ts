/** The jobs that read, cut, hash and compress files. They write nothing: their frames go to a WriteSession. */
import { nameOf, parentOf, toText } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import type { Extent } from "../layers/content.js";
import type { Metadata } from "../layers/entry.js";
import { Chunker, type ChunkHandler } from "../objects/chunker.js";
import type { SealedFrame } from "../objects/frame.js";
import { NO_HASH } from "../objects/object.js";
import { readFully } from "../platform/disk.js";
import { type File, using, versionKey } from "../platform/files.js";
import { type Context, task } from "../storage/context.js";
import { frameBuffers, Packer } from "../storage/packer.js";
import type { Unread } from "./findings.js";
import { readMetadata } from "./metadata.js";
import { Cursor, isGone, type Place } from "./place.js";

/** A file up to this size is read in one go, with its neighbours. A larger one takes a series of jobs. */
export const SMALL_FILE_BYTES = 4 * 1024 * 1024;
/** How often a file that changes while it is read is tried. */
export const READ_ATTEMPTS = 3;
const SEGMENT_BYTES = 16 * 1024 * 1024;
/** Stays in the processor's cache from the read to the compression. */
const WINDOW_BYTES = 1024 * 1024;

let scratch = new Uint8Array(0);

/** The thread's read buffer. Its users never pause while they need it. */
export function readBuffer(length: number): Uint8Array {
  if (scratch.length < length) scratch = new Uint8Array(Math.min(SMALL_FILE_BYTES, 2 * length));
  return scratch.subarray(0, length);
}

export function collectExtents(packer: Packer, extents: Extent[]): ChunkHandler {
  return {
    chunk: (bytes) => extents.push({ length: bytes.length, hash: packer.add(bytes) }),
    zeros: (length) => extents.push({ length, hash: NO_HASH }),
  };
}

/** Why a path gave no regular file: it was deleted, or is something else now. */
export type NoFile = "gone" | "replaced";

export function openRegular(cursor: Cursor, path: Unread["path"]): File | NoFile {
  try {
    return cursor.at(parentOf(path)).openFile(nameOf(path), "read");
  } catch (error) {
    // A symlink, and a socket.
    if (errnoOf(error) === "ELOOP" || errnoOf(error) === "ENXIO") return "replaced";
    if (isGone(error)) return "gone";
    throw error;
  }
}

export interface FileRead {
  metadata: Metadata;
  extents: Extent[];
  /** Whether it is still as the scan saw it, or at least was at rest while it was read. */
  state: "as-scanned" | "changed" | "unstable";
}

export type ReadResult = FileRead | NoFile | "grown";

function readSmall(cursor: Cursor, packer: Packer, { path, version }: Unread): ReadResult {
  for (let attempt = 1; ; attempt++) {
    const file = openRegular(cursor, path);
    if (typeof file === "string") return file;
    try {
      const stat = file.stat();
      if (stat.type !== "file") return "replaced";
      if (stat.size > SMALL_FILE_BYTES) return "grown";
      const buffer = readBuffer(stat.size);
      const length = readFully(file.descriptor, buffer, 0);
      const metadata = readMetadata(file, stat);
      const before = versionKey(stat);
      const steady = length === stat.size && versionKey(file.stat()) === before;
      if (!steady && attempt < READ_ATTEMPTS) continue;
      const extents: Extent[] = [];
      new Chunker().feed(buffer.subarray(0, length), true, collectExtents(packer, extents));
      return { metadata, extents, state: !steady ? "unstable" : before === version ? "as-scanned" : "changed" };
    } finally {
      file.close();
    }
  }
}

interface ReadInput {
  place: Place;
  files: Unread[];
  claims: SharedArrayBuffer | undefined;
}

export const readSmallFiles = task(
  "readSmallFiles",
  (context, { place, files, claims }: ReadInput): { results: ReadResult[]; frames: SealedFrame[] } => {
    const packer = new Packer(context, "chunk", claims);
    const read = (cursor: Cursor, file: Unread): ReadResult => {
      try {
        return readSmall(cursor, packer, file);
      } catch (error) {
        throw failure(error, "read", toText(file.path));
      }
    };
    const results = context.catalog.sql.read(() =>
      using(new Cursor(context, place), (cursor) => files.map((file) => read(cursor, file))),
    );
    return { results, frames: packer.finish() };
  },
  frameBuffers,
);

/** How far a large file has been read: always to a cut. */
export interface Position {
  offset: number;
  /** Where reading stops: the size at the start, or less if the file turned out shorter. */
  end: number;
  inZeros: boolean;
}

interface SegmentInput {
  descriptor: number;
  position: Position;
  claims: SharedArrayBuffer | undefined;
}

function cutSegment(
  context: Context,
  packer: Packer,
  extents: Extent[],
  { descriptor, position }: SegmentInput,
): Position {
  const file = context.files.borrowFile(descriptor);
  const chunker = new Chunker(position.inZeros);
  const handler = collectExtents(packer, extents);
  const window = readBuffer(WINDOW_BYTES);
  let { offset, end } = position;
  let held = 0;
  for (let budget = SEGMENT_BYTES; offset < end && budget > 0; ) {
    if (chunker.inZeros) {
      const hole = Math.min(file.nextData(offset), file.stat().size, end) - offset;
      if (hole > 0) handler.zeros(hole);
      offset += Math.max(0, hole);
    }
    const wanted = Math.min(window.length, end - offset);
    const length = held + readFully(descriptor, window.subarray(held, wanted), offset + held);
    if (length < wanted) end = offset + length;
    const used = chunker.feed(window.subarray(0, length), offset + length === end, handler);
    window.copyWithin(0, used, length);
    held = length - used;
    offset += used;
    budget -= used;
  }
  return { offset, end, inZeros: chunker.inZeros };
}

export const readSegment = task(
  "readSegment",
  (context, input: SegmentInput): { position: Position; extents: Extent[]; frames: SealedFrame[] } => {
    const packer = new Packer(context, "chunk", input.claims, "quick");
    const extents: Extent[] = [];
    const position = context.catalog.sql.read(() => cutSegment(context, packer, extents, input));
    return { position, extents, frames: packer.finish() };
  },
  frameBuffers,
);
