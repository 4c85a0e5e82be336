/**
 * A table is an immutable set of entries of one width, sorted by the hash that each begins with. Hashes are spread
 * evenly, so their first four bytes split them into blocks of about 256, and a lookup reads the head and one block.
 *
 *   head    "varverun", u32 number of entries up to the end of each block, SHA-256 of those
 *   block   entries, SHA-256 of them
 *
 * In an index, an entry is: hash, 16 bytes of pack name, u32 offset of the frame, u32 its length, u16 slot.
 * In a live set, an entry is the hash alone.
 */

import { corrupt } from "../../errors.js";
import { copyByteString, toByteString, viewOf } from "../../layers/encoding/bytes.js";
import { type Codec, HASH_BYTES, type Hash } from "../../layers/packs/object.js";
import { isFrameLength } from "../../layers/packs/pack-index.js";
import type { Span } from "./bucket.js";
import { checked, withChecksum } from "./checksum.js";

const MAGIC = "varverun";
const BLOCK_ENTRIES = 256;
/** Far more than chance puts in one block. Reaching it on purpose would take billions of crafted files. */
const MAX_BLOCK_ENTRIES = 256 * 1024;
const NAME_BYTES = 16;
export const INDEX_WIDTH = HASH_BYTES + NAME_BYTES + 10;
export const LIVE_SET_WIDTH = HASH_BYTES;
/** The most entries that a Map can hold. */
export const MAX_TABLE_ENTRIES = 2 ** 24;

export interface TableRef {
  name: string;
  entries: number;
}

/** Where an object is: the span of its frame in a pack, and its slot there. */
export interface ObjectLocation extends Span {
  pack: string;
  slot: number;
}

export type Locations = Map<Hash, ObjectLocation>;

const blockCount = (entries: number): number => Math.max(1, Math.ceil(entries / BLOCK_ENTRIES));

export function blockOf(hash: Hash, entries: number): number {
  let fraction = 0;
  for (let i = 3; i >= 0; i--) fraction = (fraction + hash.charCodeAt(i)) / 256;
  return Math.floor(fraction * blockCount(entries));
}

export function headBytes(entries: number): number {
  return MAGIC.length + 4 * blockCount(entries) + HASH_BYTES;
}

export function tableBytes(entries: number, width: number): number {
  return headBytes(entries) + width * entries + HASH_BYTES * blockCount(entries);
}

/** Encodes sorted entries: index entries if `locations` is given, and otherwise live set entries. */
export function encodeTableEntries(hashes: readonly Hash[], locations?: Locations): Uint8Array {
  const width = locations ? INDEX_WIDTH : LIVE_SET_WIDTH;
  const bytes = Buffer.alloc(width * hashes.length);
  hashes.toSorted().forEach((hash, number) => {
    let at = width * number;
    copyByteString(hash, bytes, at);
    const location = locations?.get(hash);
    if (!location) return;
    at += HASH_BYTES;
    at += bytes.write(location.pack, at, "hex");
    bytes.writeUInt16LE(
      location.slot,
      bytes.writeUInt32LE(location.length, bytes.writeUInt32LE(location.offset, at)),
    );
  });
  return bytes;
}

/** Yields the head, then each block. `blocks` holds the hashes, grouped by `blockOf`. */
export function* encodeTable(
  blocks: readonly Hash[][],
  locations: Locations | undefined,
  codec: Codec,
): Generator<Uint8Array> {
  const head = new Uint8Array(MAGIC.length + 4 * blocks.length);
  copyByteString(MAGIC, head, 0);
  let end = 0;
  blocks.forEach(({ length }, number) => {
    end += length;
    viewOf(head).setUint32(MAGIC.length + 4 * number, end, true);
  });
  yield withChecksum(head, codec);
  for (const hashes of blocks) yield withChecksum(encodeTableEntries(hashes, locations), codec);
}

export function emptyBlocks(entries: number): Hash[][] {
  return Array.from({ length: blockCount(entries) }, () => []);
}

/** Returns the span of each block. */
export function decodeHead(bytes: Uint8Array, entries: number, width: number, codec: Codec): Span[] {
  const view = viewOf(checked(bytes, codec));
  if (bytes.length !== headBytes(entries) || toByteString(bytes.subarray(0, MAGIC.length)) !== MAGIC)
    throw corrupt("an index is malformed");
  const spans: Span[] = [];
  let before = 0;
  for (let at = MAGIC.length; at < view.byteLength; at += 4) {
    const count = view.getUint32(at, true) - before;
    if (count < 0 || count > MAX_BLOCK_ENTRIES) throw corrupt("an index is malformed");
    spans.push({
      offset: bytes.length + width * before + HASH_BYTES * spans.length,
      length: width * count + HASH_BYTES,
    });
    before += count;
  }
  if (before !== entries) throw corrupt("an index is malformed");
  return spans;
}

/** The entry that begins with a hash. */
export function findEntry(entries: Uint8Array, width: number, hash: Hash): Uint8Array | undefined {
  for (let low = 0, high = entries.length / width; low < high; ) {
    const middle = (low + high) >>> 1;
    const at = width * middle;
    let order = 0;
    for (let i = 0; order === 0 && i < HASH_BYTES; i++) order = hash.charCodeAt(i) - (entries[at + i] as number);
    if (order === 0) return entries.subarray(at, at + width);
    if (order < 0) high = middle;
    else low = middle + 1;
  }
  return undefined;
}

export function locationIn(entry: Uint8Array): ObjectLocation {
  const bytes = Buffer.from(entry.buffer, entry.byteOffset, entry.length);
  const at = HASH_BYTES + NAME_BYTES;
  const length = bytes.readUInt32LE(at + 4);
  if (!isFrameLength(length)) throw corrupt("an index is malformed");
  return {
    pack: bytes.toString("hex", HASH_BYTES, at),
    offset: bytes.readUInt32LE(at),
    length,
    slot: bytes.readUInt16LE(at + 8),
  };
}

/** Adds an index's entries to `locations`, except for hashes that are already there. */
export function addEntries(locations: Locations, entries: Uint8Array): Locations {
  for (let at = 0; at < entries.length; at += INDEX_WIDTH) {
    const hash = toByteString(entries.subarray(at, at + HASH_BYTES)) as Hash;
    if (!locations.has(hash)) locations.set(hash, locationIn(entries.subarray(at, at + INDEX_WIDTH)));
  }
  return locations;
}
