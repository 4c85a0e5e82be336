import { corrupt } from "../errors.js";
import { Frame, type FrameContents } from "../objects/frame.js";
import type { Compress } from "../objects/framer.js";
import type { Codec, Hash } from "../objects/object.js";
import type { PackCodec } from "../objects/pack.js";
import { type Buffers, freshBuffers, ReusedBuffers } from "./buffers.js";
import { native } from "./native.js";

type Parameters = readonly [level: number, hashLog: number, minMatch: number];

/**
 * zstd's parameters, of which 0 leaves one to the level. In frames of 1 MiB, level 2 is 20% faster than level 3 in frames
 * of half that, and stores 2.5% more. "quick" is for large files: on binaries it is 13% faster again, for 1% more.
 */
export const EFFORTS = { usual: [2, 0, 0], quick: [1, 15, 6] } satisfies Record<string, Parameters>;

export type Effort = keyof typeof EFFORTS;

/** SHA-256 and zstd for one thread. */
export class NodeCodec implements PackCodec {
  readonly #lent = new ReusedBuffers();
  #output = new Uint8Array(0);

  hash(bytes: Uint8Array): Hash {
    return native().hash(bytes) as Hash;
  }

  writeIndexRows(into: Uint8Array, frames: readonly FrameContents[]): void {
    const counts = Uint32Array.from(frames, ({ sizes }) => sizes.length);
    native().writeIndexRows(into, Buffer.concat(frames.map(({ hashes }) => hashes)), new Uint8Array(counts.buffer));
  }

  compressor(effort: Effort = "usual"): Compress {
    return (bytes) => {
      if (this.#output.length < bytes.length) this.#output = new Uint8Array(bytes.length + (bytes.length >>> 1));
      const length = native().compress(this.#output, bytes, ...EFFORTS[effort]);
      return length > 0 ? this.#output.subarray(0, length) : bytes;
    };
  }

  /** The same codec, unpacking into other memory. */
  into(buffers: Buffers): Codec {
    return { hash: this.hash, decompress: (bytes, length) => this.decompress(bytes, length, buffers) };
  }

  /** Lends `use` a frame, of which it must keep nothing. */
  withFrame<Result>(bytes: Uint8Array, use: (frame: Frame) => Result): Result {
    const frame = new Frame(bytes, this.into(this.#lent));
    try {
      return use(frame);
    } finally {
      if (frame.header.compressed) this.#lent.give(frame.body);
    }
  }

  decompress(bytes: Uint8Array, length: number, buffers = freshBuffers): Uint8Array {
    const output = buffers.take(length);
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
