/** The jobs that cut, hash and compress the bytes of an archive's files. */

import type { Extent } from "../../layers/content.js";
import type { SealedFrame } from "../../objects/frame.js";
import { Chunker } from "../../storage/chunker.js";
import { task } from "../../storage/context.js";
import { collectExtents, frameBuffers, Packer } from "../../storage/packer.js";

export const ingestFiles = task(
  "ingestFiles",
  (
    context,
    { files, claims }: { files: Uint8Array[]; claims: SharedArrayBuffer },
  ): { extents: Extent[][]; frames: SealedFrame[] } => {
    const packer = new Packer(context, "chunk", claims);
    const cut = (bytes: Uint8Array): Extent[] => {
      const extents: Extent[] = [];
      new Chunker().feed(bytes, true, collectExtents(packer, extents));
      return extents;
    };
    return { extents: context.catalog.sql.read(() => files.map(cut)), frames: packer.finish() };
  },
  frameBuffers,
);

/** Where the cutting of a large file stands: the bytes after the last cut, and the chunker's state there. */
export interface Carry {
  rest: Uint8Array;
  inZeros: boolean;
}

interface SegmentInput {
  carry: Carry;
  bytes: Uint8Array;
  last: boolean;
  claims: SharedArrayBuffer;
}

export const ingestSegment = task(
  "ingestSegment",
  (
    context,
    { carry, bytes, last, claims }: SegmentInput,
  ): { carry: Carry; extents: Extent[]; frames: SealedFrame[] } => {
    const packer = new Packer(context, "chunk", claims, "quick");
    const chunker = new Chunker(carry.inZeros);
    const extents: Extent[] = [];
    const joined = new Uint8Array(carry.rest.length + bytes.length);
    joined.set(carry.rest);
    joined.set(bytes, carry.rest.length);
    const used = context.catalog.sql.read(() => chunker.feed(joined, last, collectExtents(packer, extents)));
    return { carry: { rest: joined.slice(used), inZeros: chunker.inZeros }, extents, frames: packer.finish() };
  },
  frameBuffers,
);
