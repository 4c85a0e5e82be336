import { hash } from "node:crypto";
import type * as Zstd from "zstd-napi/binding.js";
import { corrupt } from "../errors.js";
import { Frame } from "../objects/frame.js";
import type { Compress } from "../objects/framer.js";
import type { Codec, Hash } from "../objects/object.js";
import { load, withAddon } from "./addons.js";
import { type Buffers, freshBuffers, ReusedBuffers } from "./buffers.js";

/**
 * In frames of 1 MiB, level 2 is 20% faster than level 3 in frames of half that, and stores 2.5% more. "quick" is for
 * large files, which get one thread each: on binaries it is 13% faster again, for 1% more.
 */
const EFFORTS = {
  usual: { compressionLevel: 2 },
  quick: { compressionLevel: 1, hashLog: 15, minMatch: 6 },
};

export type Effort = keyof typeof EFFORTS;

export function loadZstd(): typeof Zstd {
  return withAddon("zstd-napi", () => load("zstd-napi/binding.js") as typeof Zstd);
}

/** SHA-256 and zstd for one thread. */
export class NodeCodec implements Codec {
  readonly #compressors = new Map<Effort, Zstd.CCtx>();
  readonly #lent = new ReusedBuffers();
  #decompressor: Zstd.DCtx | undefined;
  #output = new Uint8Array(0);

  hash(bytes: Uint8Array): Hash {
    return hash("sha256", bytes, "binary") as Hash;
  }

  #contextFor(effort: Effort): Zstd.CCtx {
    let context = this.#compressors.get(effort);
    if (context) return context;
    const { CCtx, CParameter } = loadZstd();
    context = new CCtx();
    for (const [name, value] of Object.entries(EFFORTS[effort]))
      context.setParameter(CParameter[name as keyof typeof CParameter], value);
    this.#compressors.set(effort, context);
    return context;
  }

  compressor(effort: Effort = "usual"): Compress {
    return (bytes) => {
      // At least ZSTD_COMPRESSBOUND.
      const bound = bytes.length + (bytes.length >>> 8) + 64;
      if (this.#output.length < bound) this.#output = new Uint8Array(bound + (bound >>> 1));
      return this.#output.subarray(0, this.#contextFor(effort).compress2(this.#output, bytes));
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
    this.#decompressor ??= new (loadZstd().DCtx)();
    const output = buffers.take(length);
    let produced: number;
    try {
      produced = this.#decompressor.decompress(output, bytes);
    } catch (error) {
      throw corrupt("a frame cannot be unpacked", {}, error);
    }
    if (produced !== length) throw corrupt("a frame unpacks to the wrong length");
    return output;
  }
}
