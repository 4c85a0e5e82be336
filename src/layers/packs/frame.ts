/**
 * A frame is a sequence of objects of one kind that are compressed together. It is self-describing, so it can be
 * read from a stream or by range, and copied unchanged between a store, an image and a remote.
 *
 *   header   u8 kind, u8 codec, u16 object count, u32 stored length, u32 raw length, u32 zero
 *   body     raw, or as one zstd frame: the objects, then the u32 length of each
 */

import { corrupt } from "../../errors.js";
import { copyByteString, toByteString, viewOf } from "../encoding/bytes.js";
import { type Codec, HASH_BYTES, type Hash, type ObjectKind } from "./object.js";

export const FRAME_HEADER_BYTES = 16;
export const MAX_FRAME_BYTES = 16 * 1024 * 1024;
/**
 * The size limit for a frame with several objects. A read may have to unpack the whole frame, so without this limit
 * a forged frame could make every small page cost 16 MiB, both in an image and in a store that imports it.
 */
const MAX_SHARED_FRAME_BYTES = 2 * 1024 * 1024;
export const MAX_FRAME_OBJECTS = 0xffff;

const KINDS: readonly (ObjectKind | undefined)[] = [undefined, "chunk", "node", "record"];
const RAW = 0;
const ZSTD = 1;

interface FrameHeader {
  kind: ObjectKind;
  compressed: boolean;
  count: number;
  storedLength: number;
  rawLength: number;
}

/** What a frame holds. */
export interface FrameContents {
  /** The objects' hashes, end to end. */
  hashes: Uint8Array;
  sizes: Uint32Array;
}

/** A frame that is ready to be appended to a pack. */
export interface EncodedFrame extends FrameContents {
  bytes: Uint8Array;
  /**
   * A SHA-256 over the stored bytes and the objects' hashes and sizes, computed when they were known to match. The
   * catalog keeps it, so that a frame can be checked and copied whole without being unpacked.
   */
  checksum: Hash;
}

export function encodeFrame(codec: Codec, bytes: Uint8Array, { hashes, sizes }: FrameContents): EncodedFrame {
  const checksumInput = new Uint8Array(HASH_BYTES + hashes.length + 4 * sizes.length);
  copyByteString(codec.hash(bytes), checksumInput, 0);
  checksumInput.set(hashes, HASH_BYTES);
  const view = viewOf(checksumInput.subarray(HASH_BYTES + hashes.length));
  for (let slot = 0; slot < sizes.length; slot++) view.setUint32(4 * slot, sizes[slot] as number, true);
  return { bytes, hashes, sizes, checksum: codec.hash(checksumInput) };
}

/** The contents of a frame with these objects, in this order. */
export function contentsOf(hashes: readonly Hash[], sizes: readonly number[]): FrameContents {
  const joined = new Uint8Array(HASH_BYTES * hashes.length);
  for (let slot = 0; slot < hashes.length; slot++) copyByteString(hashes[slot] as Hash, joined, HASH_BYTES * slot);
  return { hashes: joined, sizes: Uint32Array.from(sizes) };
}

export function hashAt({ hashes }: Pick<FrameContents, "hashes">, slot: number): Hash {
  return toByteString(hashes.subarray(HASH_BYTES * slot, HASH_BYTES * (slot + 1))) as Hash;
}

export function writeFrameHeader(frame: Uint8Array, header: FrameHeader): void {
  const view = viewOf(frame);
  view.setUint8(0, KINDS.indexOf(header.kind));
  view.setUint8(1, header.compressed ? ZSTD : RAW);
  view.setUint16(2, header.count, true);
  view.setUint32(4, header.storedLength, true);
  view.setUint32(8, header.rawLength, true);
  view.setUint32(12, 0, true);
}

export function readFrameHeader(frame: Uint8Array): FrameHeader {
  if (frame.length < FRAME_HEADER_BYTES) throw corrupt("a frame is cut short");
  const view = viewOf(frame);
  const kind = KINDS[view.getUint8(0)];
  const codec = view.getUint8(1);
  const count = view.getUint16(2, true);
  const storedLength = view.getUint32(4, true);
  const rawLength = view.getUint32(8, true);
  const lengthsAgree = codec === RAW ? storedLength === rawLength : codec === ZSTD && storedLength < rawLength;
  const countFits = count > 0 && 4 * count <= rawLength;
  const maxLength = count > 1 ? MAX_SHARED_FRAME_BYTES : MAX_FRAME_BYTES;
  if (!kind || !lengthsAgree || !countFits || rawLength > maxLength || view.getUint32(12) !== 0) {
    throw corrupt("a frame's header is malformed");
  }
  return { kind, compressed: codec === ZSTD, count, storedLength, rawLength };
}

/** Where each object of a body starts, and where the last one ends. */
function offsetsIn(body: Uint8Array, count: number): Uint32Array {
  const offsets = new Uint32Array(count + 1);
  const table = body.length - 4 * count;
  const view = viewOf(body);
  let end = 0;
  for (let slot = 0; slot < count; slot++) {
    end += view.getUint32(table + 4 * slot, true);
    offsets[slot + 1] = end;
  }
  if (end !== table) throw corrupt("a frame's lengths do not add up");
  return offsets;
}

/** An unpacked frame. */
export class Frame {
  readonly header: FrameHeader;
  /** The decompressed body or, for a raw frame, a view into the bytes that were passed to the constructor. */
  readonly body: Uint8Array;
  readonly #codec: Codec;
  readonly #offsets: Uint32Array;

  constructor(bytes: Uint8Array, codec: Codec) {
    this.header = readFrameHeader(bytes);
    const { compressed, count, storedLength, rawLength } = this.header;
    if (bytes.length !== FRAME_HEADER_BYTES + storedLength) throw corrupt("a frame is cut short");
    const stored = bytes.subarray(FRAME_HEADER_BYTES);
    this.#codec = codec;
    this.body = compressed ? codec.decompress(stored, rawLength) : stored;
    this.#offsets = offsetsIn(this.body, count);
  }

  /** An object as it is stored, for a caller that computes its hash. */
  unchecked(slot: number): Uint8Array {
    if (slot >= this.header.count) throw corrupt("a frame lacks an object");
    return this.body.subarray(this.#offsets[slot], this.#offsets[slot + 1]);
  }

  object(slot: number, hash: Hash): Uint8Array {
    const bytes = this.unchecked(slot);
    if (this.#codec.hash(bytes) !== hash) throw corrupt("an object does not match its hash");
    return bytes;
  }
}
