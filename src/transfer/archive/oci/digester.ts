import { createHash, type Hash } from "node:crypto";
import type { Blocks } from "../../../platform/streams.js";
import type { Digest } from "./spec.js";

/** Computes the digest and size of the blocks that pass through `over`. */
export class Digester {
  size = 0;
  readonly #algorithm: string;
  readonly #hash: Hash;

  /** Uses the algorithm of `like`, the digest that the result will be compared with. */
  constructor(like: Digest = "sha256:") {
    this.#algorithm = like.slice(0, like.indexOf(":"));
    this.#hash = createHash(this.#algorithm);
  }

  async *over(blocks: Blocks | Iterable<Uint8Array>): Blocks {
    for await (const block of blocks) {
      this.#hash.update(block);
      this.size += block.length;
      yield block;
    }
  }

  get digest(): Digest {
    return `${this.#algorithm}:${this.#hash.copy().digest("hex")}` as Digest;
  }
}
