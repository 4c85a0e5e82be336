/** Reads the whole of a pack's index, and checks it. */

import { corrupt } from "../../errors.js";
import { toByteString, viewOf } from "../encoding/bytes.js";
import { FRAME_HEADER_BYTES, MAX_FRAME_BYTES } from "./frame.js";
import { type Codec, HASH_BYTES } from "./object.js";
import {
  END_MAGIC,
  INDEX_ENTRY_BYTES,
  INDEX_HEADER_BYTES,
  PACK_HEADER_BYTES,
  type PlacedFrame,
  TRAILER_BYTES,
} from "./pack.js";

/** A frame as the index describes it. */
export type IndexedFrame = Pick<PlacedFrame, "offset" | "length" | "hashes">;

const malformed = () => corrupt("a pack's index is malformed");

/** Whether a frame can have this length. The check keeps a forged index from causing a huge read. */
export function isFrameLength(length: number): boolean {
  return length > FRAME_HEADER_BYTES && length <= FRAME_HEADER_BYTES + MAX_FRAME_BYTES;
}

/** Reads the offset of the index from the last bytes of a pack that is `size` bytes long. */
export function indexOffset(tail: Uint8Array, size: number): number {
  if (tail.length < TRAILER_BYTES || toByteString(tail.subarray(-END_MAGIC.length)) !== END_MAGIC)
    throw corrupt("a pack is cut short");
  const offset = Number(viewOf(tail).getBigUint64(tail.length - TRAILER_BYTES, true));
  if (offset + INDEX_HEADER_BYTES + TRAILER_BYTES > size) throw malformed();
  return offset;
}

/** Lists the frames of a pack, given its bytes from `indexAt` to the end. */
export function decodeIndex(ending: Uint8Array, indexAt: number, codec: Codec): IndexedFrame[] {
  const index = ending.subarray(0, -TRAILER_BYTES);
  if (codec.hash(index) !== toByteString(ending.subarray(index.length + 8, -END_MAGIC.length)))
    throw corrupt("a pack's index does not match its checksum");
  const view = viewOf(index);
  const [count, objects] = [view.getUint32(4, true), view.getUint32(8, true)];
  const entriesAt = INDEX_HEADER_BYTES + 8 * count;
  const offsetOf = (frame: number): number =>
    frame < count ? Number(view.getBigUint64(INDEX_HEADER_BYTES + 8 * frame, true)) : indexAt;
  if (count > objects || entriesAt + INDEX_ENTRY_BYTES * objects !== index.length) throw malformed();
  if (offsetOf(0) !== PACK_HEADER_BYTES) throw malformed();

  const entries = Array.from({ length: count }, (): number[] => []);
  for (let at = entriesAt; at < index.length; at += INDEX_ENTRY_BYTES)
    if (!entries[view.getUint32(at + HASH_BYTES, true)]?.push(at)) throw malformed();
  return entries.map((own, frame) => {
    const [offset, length] = [offsetOf(frame), offsetOf(frame + 1) - offsetOf(frame)];
    if (!isFrameLength(length)) throw malformed();
    const hashes = new Uint8Array(HASH_BYTES * own.length);
    for (const at of own) {
      const slot = view.getUint16(at + HASH_BYTES + 4, true);
      if (slot >= own.length) throw malformed();
      hashes.set(index.subarray(at, at + HASH_BYTES), HASH_BYTES * slot);
    }
    return { offset, length, hashes };
  });
}
