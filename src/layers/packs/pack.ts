/**
 * A pack is an immutable sequence of frames that ends with its own index. Integers are little-endian.
 *
 *   header    "varvepak", u16 version, u16 cipher (0: none), 20 zero bytes kept for a key id and a nonce
 *   frames
 *   index     u8 0xff, 3 zero bytes, u32 frame count, u32 object count, u32 zero      (in place of a frame header)
 *             u64 offset of each frame
 *             for each object, sorted by hash: hash, u32 frame number, u16 slot
 *   trailer   u64 offset of the index, SHA-256 of the index, "varveend"
 *
 * A stream is read front to back, hashing each object. A file is read from its trailer, and because hashes are
 * spread evenly, an object is found in a few small reads of the index however long the index is.
 */

import { corrupt, newerFormat, VarveError } from "../../errors.js";
import { copyByteString, toByteString, viewOf } from "../encoding/bytes.js";
import { type EncodedFrame, type FrameContents, readFrameHeader } from "./frame.js";
import { type Codec, HASH_BYTES } from "./object.js";

const PACK_VERSION = 1;
export const PACK_HEADER_BYTES = 32;
export const INDEX_MARK = 0xff;
export const INDEX_HEADER_BYTES = 16;
export const INDEX_ENTRY_BYTES = HASH_BYTES + 6;
export const TRAILER_BYTES = 48;
const MAGIC = "varvepak";
export const END_MAGIC = "varveend";

export function packHeader(): Uint8Array {
  const header = new Uint8Array(PACK_HEADER_BYTES);
  copyByteString(MAGIC, header, 0);
  viewOf(header).setUint16(8, PACK_VERSION, true);
  return header;
}

export function checkPackHeader(header: Uint8Array): void {
  if (header.length < PACK_HEADER_BYTES || toByteString(header.subarray(0, 8)) !== MAGIC) {
    throw corrupt("a pack does not start with its header");
  }
  const version = viewOf(header).getUint16(8, true);
  if (version > PACK_VERSION) throw newerFormat("A pack", version, PACK_VERSION);
  if (viewOf(header).getUint16(10, true) !== 0) {
    const message = "A pack is encrypted, which this varve cannot read. Upgrade varve.";
    throw new VarveError("UNSUPPORTED", message, { reason: "encrypted" });
  }
  if (version === 0 || header.subarray(12, PACK_HEADER_BYTES).some((byte) => byte !== 0)) {
    throw corrupt("a pack's header is malformed");
  }
}

/** A frame's location in its pack, and its objects. */
export interface PlacedFrame extends Omit<EncodedFrame, "bytes"> {
  offset: number;
  length: number;
  rawLength: number;
}

export interface PackCodec extends Codec {
  /** Writes the part of an index that is sorted by hash. */
  writeIndexRows(into: Uint8Array, frames: readonly FrameContents[]): void;
}

/** Tracks the frames of a pack as it is written, and builds its index and trailer. */
export class PackLayout {
  readonly frames: PlacedFrame[] = [];
  /** Bytes so far, the header included. */
  length = PACK_HEADER_BYTES;
  objects = 0;

  add({ bytes, ...contents }: EncodedFrame): PlacedFrame {
    const { rawLength } = readFrameHeader(bytes);
    const placed = { offset: this.length, length: bytes.length, rawLength, ...contents };
    this.frames.push(placed);
    this.length += bytes.length;
    this.objects += contents.sizes.length;
    return placed;
  }

  /** The index and the trailer. */
  ending(codec: PackCodec): Uint8Array {
    const entriesAt = INDEX_HEADER_BYTES + 8 * this.frames.length;
    const trailerAt = entriesAt + INDEX_ENTRY_BYTES * this.objects;
    const bytes = new Uint8Array(trailerAt + TRAILER_BYTES);
    const view = viewOf(bytes);
    view.setUint8(0, INDEX_MARK);
    view.setUint32(4, this.frames.length, true);
    view.setUint32(8, this.objects, true);
    this.frames.forEach(({ offset }, number) => {
      view.setBigUint64(INDEX_HEADER_BYTES + 8 * number, BigInt(offset), true);
    });
    codec.writeIndexRows(bytes.subarray(entriesAt, trailerAt), this.frames);
    view.setBigUint64(trailerAt, BigInt(this.length), true);
    copyByteString(codec.hash(bytes.subarray(0, trailerAt)) + END_MAGIC, bytes, trailerAt + 8);
    return bytes;
  }
}
