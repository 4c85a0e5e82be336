import { corrupt } from "../errors.js";
import { Frame, type FrameContents } from "../layers/packs/frame.js";
import type { Compress } from "../layers/packs/framer.js";
import type { Hash } from "../layers/packs/object.js";
import type { PackCodec } from "../layers/packs/pack.js";
import { allocate } from "./buffers.js";
import { native } from "./native.js";

type Parameters = readonly [level: number, hashLog: number, minMatch: number];

/**
 * zstd's parameters, where 0 means the level's default. Level 2 on frames of 1 MiB is 20% faster than level 3 on
 * frames of 512 KiB, and stores 2.5% more. "quick" is for large files: on binaries it is another 13% faster, and
 * stores 1% more.
 */
export const EFFORTS = { usual: [2, 0, 0], quick: [1, 15, 6] } satisfies Record<string, Parameters>;

export type Effort = keyof typeof EFFORTS;

/** SHA-256 and zstd for one thread. */
export class NodeCodec implements PackCodec {
  /**
   * Reused by `withFrame`. Otherwise tens of MiB of frames would accumulate between garbage collections, and the
   * allocator would keep that memory.
   */
  #scratch: Uint8Array = new Uint8Array(0);
  #output = new Uint8Array(0);

  hash(bytes: Uint8Array): Hash {
    return native().hash(bytes) as Hash;
  }

  writeIndexRows(into: Uint8Array, frames: readonly FrameContents[]): void {
    const counts = Uint32Array.from(frames, ({ sizes }) => sizes.length);
    native().writeIndexRows(into, Buffer.concat(frames.map(({ hashes }) => hashes)), new Uint8Array(counts.buffer));
  }

  compressor(): Compress {
    return (bytes) => {
      if (this.#output.length < bytes.length) this.#output = new Uint8Array(bytes.length + (bytes.length >>> 1));
      const length = native().compress(this.#output, bytes, ...EFFORTS.usual);
      return length > 0 ? this.#output.subarray(0, length) : bytes;
    };
  }

  /** Unpacks a frame for `use`, which must keep no reference to its bytes because the buffer is reused. */
  withFrame<Result>(bytes: Uint8Array, use: (frame: Frame) => Result): Result {
    const decompress = (packed: Uint8Array, length: number): Uint8Array => {
      if (this.#scratch.length < length) this.#scratch = allocate(length);
      return this.decompress(packed, length, this.#scratch.subarray(0, length));
    };
    return use(new Frame(bytes, { hash: this.hash, decompress }));
  }

  decompress(bytes: Uint8Array, length: number, output = allocate(length)): Uint8Array {
    let produced: number;
    try {
      produced = native().decompress(output, bytes);
    } catch (error) {
      throw corrupt("a frame cannot be unpacked", {}, error);
    }
    if (produced !== length) throw corrupt("a frame unpacks to the wrong length");
    return output;
  }
}
