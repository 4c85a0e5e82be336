/**
 * Recovers objects from frames that fail to decompress. zstd decodes from the front, so most data before the damage
 * survives. The objects' lengths come from the catalog, and each object is checked against its hash.
 */

import { type EncodedFrame, FRAME_HEADER_BYTES, MAX_FRAME_BYTES } from "../layers/packs/frame.js";
import { Framer } from "../layers/packs/framer.js";
import type { Hash } from "../layers/packs/object.js";
import { distinctBuffers } from "../platform/buffers.js";
import { native } from "../platform/native.js";
import { type Context, task } from "../store/context.js";
import type { FrameSelection } from "../store/packs/reframe.js";
import { unlessBadSector } from "./bad-sectors.js";

/** Decompresses as much of a frame's body as possible. The rest of the buffer is arbitrary. */
function bodyOf({ objects }: Context, { frame }: FrameSelection): Uint8Array {
  const body = new Uint8Array(Math.max(0, Math.min(frame.rawLength, MAX_FRAME_BYTES)));
  const stored = unlessBadSector(
    () => objects.storedBytes(frame).subarray(FRAME_HEADER_BYTES),
    () => undefined,
  );
  if (!stored) return body;
  if (frame.length === FRAME_HEADER_BYTES + frame.rawLength) return stored;
  try {
    native().decompress(body, stored);
  } catch {
    // zstd has still written every block before the one that failed.
  }
  return body;
}

/** Each selection must list all objects that the catalog locates in its frame. Objects in `except` are skipped. */
export const rescueObjects = task(
  "rescueObjects",
  (
    context,
    { selections, except }: { selections: FrameSelection[]; except: Set<Hash> },
  ): { frames: EncodedFrame[] } => {
    const { codec } = context;
    const framer = new Framer("chunk", codec, codec.compressor());
    for (const selection of selections) {
      const body = bodyOf(context, selection);
      let offset = 0;
      for (const [, hash, size] of selection.objects.toSorted((a, b) => a[0] - b[0])) {
        const bytes = body.subarray(offset, offset + size);
        if (!except.has(hash) && codec.hash(bytes) === hash) framer.add(hash, bytes);
        offset += size;
      }
    }
    return { frames: framer.finish() };
  },
  ({ frames }) => distinctBuffers(frames),
);
