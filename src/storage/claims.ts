import { HASH_BYTES, type Hash } from "../objects/object.js";

const WAYS = 4;
const MAX_SLOTS = 1 << 18;

function bytesFor(objects: number): number {
  return HASH_BYTES * Math.min(MAX_SLOTS, 2 ** Math.ceil(Math.log2(2 * objects + 64)));
}

/**
 * The objects that the threads of one write have taken it upon themselves to store, in memory that they share.
 *
 * It needs no lock and has a fixed size, because its errors are harmless. It may forget a hash, or let two threads
 * claim one, which stores an object twice until gc. It cannot invent one: a torn slot is the hash of nothing.
 */
export class Claims {
  readonly #slots: Uint8Array;

  constructor(memory: SharedArrayBuffer) {
    this.#slots = new Uint8Array(memory);
  }

  static allocate(expectedObjects: number): SharedArrayBuffer {
    return new SharedArrayBuffer(bytesFor(expectedObjects));
  }

  /** False if someone has claimed it before. */
  claim(hash: Hash): boolean {
    const slots = this.#slots;
    const spread = (hash.charCodeAt(0) << 16) | (hash.charCodeAt(1) << 8) | hash.charCodeAt(2);
    const bucket = (spread * WAYS * HASH_BYTES) % slots.length;
    let victim = bucket + (hash.charCodeAt(3) % WAYS) * HASH_BYTES;
    for (let at = bucket; at < bucket + WAYS * HASH_BYTES; at += HASH_BYTES) {
      let same = 0;
      while (same < HASH_BYTES && slots[at + same] === hash.charCodeAt(same)) same++;
      if (same === HASH_BYTES) return false;
      if (slots[at] === 0 && slots[at + 1] === 0 && slots[at + 2] === 0 && slots[at + 3] === 0) victim = at;
    }
    for (let i = 0; i < HASH_BYTES; i++) slots[victim + i] = hash.charCodeAt(i);
    return true;
  }
}
