/**
 * Gets objects out of frames that do not unpack. zstd works from the front, so what precedes the damage is mostly
 * there; the catalog's lengths stand in for the frame's own, and each object's hash says whether it is right.
 */

import { type EncodedFrame, FRAME_HEADER_BYTES, MAX_FRAME_BYTES } from "../layers/packs/frame.js";
import { Framer } from "../layers/packs/framer.js";
import type { Hash } from "../layers/packs/object.js";
import { distinctBuffers } from "../platform/buffers.js";
import { native } from "../platform/native.js";
import { type Context, task } from "../store/context.js";
import type { FrameSelection } from "../store/packs/reframe.js";
import { unlessBadSector } from "./bad-sectors.js";

/** As much of a frame's raw body as can be had, and then anything. */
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
    // It has written every block before the one that failed.
  }
  return body;
}

/** Each selection has all the objects that the catalog places in its frame. Those in `except` are left. */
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
