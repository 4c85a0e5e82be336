/** The job that takes a large file some way further. Holes are not read. */
import type { Extent } from "../layers/content.js";
import { Chunker, MIN_ZERO_RUN } from "../objects/chunker.js";
import type { SealedFrame } from "../objects/frame.js";
import { readFully } from "../platform/disk.js";
import type { File } from "../platform/files.js";
import { type Context, task } from "../storage/context.js";
import { collectExtents, frameBuffers, Packer } from "../storage/packer.js";
import { readBuffer } from "./read-tasks.js";

const SEGMENT_BYTES = 16 * 1024 * 1024;
/** Stays in the processor's cache from the read to the compression. */
const WINDOW_BYTES = 1024 * 1024;

/** How far a large file has been read: always to a cut. */
export interface Position {
  offset: number;
  /** Where reading stops: the size at the start, or less if the file turned out shorter. */
  end: number;
  inZeros: boolean;
  /** The next long hole, once it has been sought. On tmpfs the search takes as long as the data before it. */
  holeAt?: number;
}

interface SegmentInput {
  descriptor: number;
  position: Position;
  claims: SharedArrayBuffer | undefined;
}

/** Where the next hole starts that is sure to end a chunk. */
function nextLongHole(file: File, from: number, end: number): number {
  for (let at = file.nextHole(from); at + MIN_ZERO_RUN <= end; ) {
    const after = Math.min(file.nextData(at), file.stat().size);
    if (after - at >= MIN_ZERO_RUN) return at;
    at = file.nextHole(Math.max(after, at + 1));
  }
  return Number.POSITIVE_INFINITY;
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
  let { offset, end, holeAt = -1 } = position;
  let held = 0;
  for (let budget = SEGMENT_BYTES; offset < end && budget > 0; ) {
    if (chunker.inZeros) {
      const hole = Math.min(file.nextData(offset), file.stat().size, end) - offset;
      if (hole > 0) handler.zeros(hole);
      offset += Math.max(0, hole);
    }
    if (holeAt < offset + held) holeAt = nextLongHole(file, offset + held, end);
    const room = Math.min(window.length, end - offset);
    const wanted = holeAt + MIN_ZERO_RUN <= offset + room ? holeAt - offset : room;
    let length = held + readFully(descriptor, window.subarray(held, wanted), offset + held);
    if (length < wanted) end = offset + length;
    // The first zeros of a hole decide all cuts before it.
    const meetsHole = length === wanted && wanted < room;
    if (meetsHole) length += window.subarray(length, length + MIN_ZERO_RUN).fill(0).length;
    const used = chunker.feed(window.subarray(0, length), meetsHole || offset + length === end, handler);
    window.copyWithin(0, used, length);
    held = length - used;
    offset += used;
    budget -= used;
  }
  return { offset, end, inZeros: chunker.inZeros, holeAt };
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
