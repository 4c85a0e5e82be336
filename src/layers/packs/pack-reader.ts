/**
 * Random access to a pack by byte ranges. Only the trailer, a few index blocks and the requested frames are read.
 */

import { LRUCache } from "lru-cache";
import { corrupt } from "../../errors.js";
import { toByteString, viewOf } from "../encoding/bytes.js";
import { FRAME_HEADER_BYTES, MAX_FRAME_BYTES } from "./frame.js";
import type { FrameStore } from "./frame-reader.js";
import { HASH_BYTES, type Hash } from "./object.js";
import {
  checkPackHeader,
  END_MAGIC,
  INDEX_ENTRY_BYTES,
  INDEX_HEADER_BYTES,
  INDEX_MARK,
  PACK_HEADER_BYTES,
  TRAILER_BYTES,
} from "./pack.js";

/** A file, a browser's Blob, or an object on a server. */
export interface RangeSource {
  size: number;
  /** Shorter than `length` only at the end. */
  read(offset: number, length: number): Promise<Uint8Array>;
}

export async function readExactly(source: RangeSource, offset: number, length: number): Promise<Uint8Array> {
  const bytes = offset >= 0 && offset + length <= source.size ? await source.read(offset, length) : undefined;
  if (bytes?.length !== length) throw corrupt("it is cut short");
  return bytes;
}

export function slice(source: RangeSource, start: number, end: number): RangeSource {
  return { size: Math.max(0, end - start), read: (offset, length) => source.read(start + offset, length) };
}

/** Index entries per read (19 KiB). For up to a million objects, interpolation is accurate to a block or two. */
const BLOCK_ENTRIES = 512;
const CACHED_BLOCKS = 512;

/** Where a hash lies between 0 and 1. */
function fractionOf(hash: string): number {
  let fraction = 0;
  for (let i = 5; i >= 0; i--) fraction = (fraction + hash.charCodeAt(i)) / 256;
  return fraction;
}

/**
 * The index is not verified here. A damaged index can only point at the wrong bytes, which fail their hash check.
 */
export class PackReader implements FrameStore {
  readonly #source: RangeSource;
  readonly #indexAt: number;
  readonly #frames: number;
  readonly #objects: number;
  readonly #blocks = new LRUCache<number, Uint8Array>({ max: CACHED_BLOCKS });

  private constructor(source: RangeSource, indexAt: number, frames: number, objects: number) {
    this.#source = source;
    this.#indexAt = indexAt;
    this.#frames = frames;
    this.#objects = objects;
  }

  static async open(source: RangeSource): Promise<PackReader> {
    checkPackHeader(await readExactly(source, 0, PACK_HEADER_BYTES));
    const trailerAt = source.size - TRAILER_BYTES;
    const trailer = await readExactly(source, trailerAt, TRAILER_BYTES);
    if (toByteString(trailer.subarray(-END_MAGIC.length)) !== END_MAGIC)
      throw corrupt("it is cut short, or has bytes added");
    const indexAt = Number(viewOf(trailer).getBigUint64(0, true));
    const header = viewOf(await readExactly(source, indexAt, INDEX_HEADER_BYTES));
    const [frames, objects] = [header.getUint32(4, true), header.getUint32(8, true)];
    const length = INDEX_HEADER_BYTES + 8 * frames + INDEX_ENTRY_BYTES * objects;
    if (header.getUint8(0) !== INDEX_MARK || indexAt + length !== trailerAt)
      throw corrupt("its index is malformed");
    return new PackReader(source, indexAt, frames, objects);
  }

  async #block(number: number): Promise<Uint8Array> {
    const first = number * BLOCK_ENTRIES;
    const offset = this.#indexAt + INDEX_HEADER_BYTES + 8 * this.#frames + INDEX_ENTRY_BYTES * first;
    const length = INDEX_ENTRY_BYTES * Math.min(BLOCK_ENTRIES, this.#objects - first);
    const block = this.#blocks.get(number) ?? (await readExactly(this.#source, offset, length));
    this.#blocks.set(number, block);
    return block;
  }

  async locate(hash: Hash): Promise<[frame: number, slot: number] | undefined> {
    const target = fractionOf(hash);
    let [low, high] = [0, Math.ceil(this.#objects / BLOCK_ENTRIES)];
    let [lowFraction, highFraction] = [0, 1];
    for (let step = 0; low < high; step++) {
      // Fall back on binary search if interpolation fails, as it may in a forged index.
      const share =
        step < 4 && highFraction > lowFraction ? (target - lowFraction) / (highFraction - lowFraction) : 0.5;
      const number = Math.min(high - 1, Math.max(low, low + Math.floor(share * (high - low))));
      const block = await this.#block(number);
      const hashAt = (entry: number): string =>
        toByteString(block.subarray(entry * INDEX_ENTRY_BYTES, entry * INDEX_ENTRY_BYTES + HASH_BYTES));
      let [first, last] = [0, block.length / INDEX_ENTRY_BYTES - 1];
      if (hash < hashAt(first)) [high, highFraction] = [number, fractionOf(hashAt(first))];
      else if (hash > hashAt(last)) [low, lowFraction] = [number + 1, fractionOf(hashAt(last))];
      else {
        while (first < last) {
          const middle = (first + last) >> 1;
          if (hashAt(middle) < hash) first = middle + 1;
          else last = middle;
        }
        const location = viewOf(block.subarray(first * INDEX_ENTRY_BYTES + HASH_BYTES));
        return hashAt(first) === hash ? [location.getUint32(0, true), location.getUint16(4, true)] : undefined;
      }
    }
    return undefined;
  }

  async load(frame: number): Promise<Uint8Array> {
    if (frame >= this.#frames) throw corrupt("its index is malformed");
    // The trailer follows the table, so there are always 16 bytes to read.
    const offsets = viewOf(await readExactly(this.#source, this.#indexAt + INDEX_HEADER_BYTES + 8 * frame, 16));
    const start = Number(offsets.getBigUint64(0, true));
    const length = (frame + 1 < this.#frames ? Number(offsets.getBigUint64(8, true)) : this.#indexAt) - start;
    if (length <= 0 || length > FRAME_HEADER_BYTES + MAX_FRAME_BYTES) throw corrupt("its index is malformed");
    return readExactly(this.#source, start, length);
  }
}
