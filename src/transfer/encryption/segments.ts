/**
 * An object is encrypted in segments, as in the STREAM construction: a segment's nonce is its number, with a flag
 * for the last. The object's key comes from the master key, its name, and a salt that is new at every write. Each
 * segment repeats the salt, so that a range can be read by itself.
 *
 *   segment   salt, up to SEGMENT_BYTES of encrypted data, tag
 *
 * The last segment is the only one that is not full, and may be empty.
 */
import { corrupt, type VarveError } from "../../errors.js";
import { toByteString, viewOf } from "../../layers/encoding/bytes.js";
import { type Ciphers, NONCE_BYTES, SALT_BYTES, TAG_BYTES } from "./ciphers.js";

export const SEGMENT_BYTES = 64 * 1024;
const OVERHEAD = SALT_BYTES + TAG_BYTES;
export const STORED_SEGMENT_BYTES = SEGMENT_BYTES + OVERHEAD;

export function storedLength(plain: number): number {
  return plain + OVERHEAD * (Math.floor(plain / SEGMENT_BYTES) + 1);
}

export function plainLength(stored: number): number {
  const full = Math.floor(stored / STORED_SEGMENT_BYTES);
  return full * SEGMENT_BYTES + Math.max(0, stored - full * STORED_SEGMENT_BYTES - OVERHEAD);
}

/** The segments that hold a range of plain bytes: the number of the first, and where they are stored. */
export function segmentsOf(offset: number, length: number): { first: number; offset: number; length: number } {
  const [first, end] = [Math.floor(offset / SEGMENT_BYTES), Math.ceil((offset + length) / SEGMENT_BYTES)];
  return { first, offset: first * STORED_SEGMENT_BYTES, length: (end - first) * STORED_SEGMENT_BYTES };
}

export function objectKey(master: Uint8Array, salt: Uint8Array, name: string, ciphers: Ciphers): Uint8Array {
  return ciphers.derive(master, salt, `varve object ${name}`);
}

export function nonceOf(number: number, plainBytes: number): Uint8Array {
  const nonce = new Uint8Array(NONCE_BYTES);
  viewOf(nonce).setBigUint64(0, BigInt(number), true);
  nonce[NONCE_BYTES - 1] = Number(plainBytes < SEGMENT_BYTES);
  return nonce;
}

function notAuthentic(): VarveError {
  return corrupt("encrypted data has been changed, cut or moved");
}

/** Decrypts segments of one object, which must all come from one write of it. */
export class SegmentReader {
  readonly #keyFor: (salt: Uint8Array) => Uint8Array;
  readonly #ciphers: Ciphers;
  #known: { salt: string; key: Uint8Array } | undefined;

  constructor(master: Uint8Array, name: string, ciphers: Ciphers) {
    this.#keyFor = (salt) => objectKey(master, salt, name, ciphers);
    this.#ciphers = ciphers;
  }

  segment(number: number, stored: Uint8Array): Uint8Array {
    const salt = stored.subarray(0, SALT_BYTES);
    const known = this.#known ?? { salt: toByteString(salt), key: this.#keyFor(salt) };
    const nonce = nonceOf(number, stored.length - OVERHEAD);
    const plain =
      known.salt === toByteString(salt) && this.#ciphers.decrypt(known.key, nonce, stored.subarray(SALT_BYTES));
    if (!plain) throw notAuthentic();
    this.#known = known;
    return plain;
  }

  /**
   * Decrypts consecutive segments in place, and returns the part of `stored` that then holds their data. With
   * `toEnd`, they must include the last.
   */
  range(first: number, stored: Uint8Array, toEnd = false): Uint8Array {
    if (toEnd && stored.length % STORED_SEGMENT_BYTES === 0) throw notAuthentic();
    let length = 0;
    for (let [number, at] = [first, 0]; at < stored.length; number++, at += STORED_SEGMENT_BYTES) {
      const plain = this.segment(number, stored.subarray(at, at + STORED_SEGMENT_BYTES));
      stored.set(plain, length);
      length += plain.length;
    }
    return stored.subarray(0, length);
  }

  whole(stored: Uint8Array): Uint8Array {
    return this.range(0, stored, true);
  }
}
