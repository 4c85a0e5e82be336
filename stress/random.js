import { createHash } from "node:crypto";

/** Choices that are the same for the same seed. Several values make one seed, as in `new Random(seed, round)`. */
export class Random {
  #seed;
  #blocks = 0;
  #words = [];

  constructor(...seed) {
    this.#seed = seed.join("/");
  }

  /** From 0 up to, and without, 1. */
  fraction() {
    if (this.#words.length === 0) {
      const block = createHash("sha512")
        .update(`${this.#seed}/${this.#blocks++}`)
        .digest();
      for (let at = 0; at < block.length; at += 4) this.#words.push(block.readUInt32LE(at));
    }
    return this.#words.pop() / 2 ** 32;
  }

  /** A whole number from 0 up to, and without, `limit`. */
  below(limit) {
    return Math.floor(this.fraction() * limit);
  }

  chance(probability) {
    return this.fraction() < probability;
  }

  pick(list) {
    return list[this.below(list.length)];
  }
}
