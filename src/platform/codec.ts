import { hash } from "node:crypto";
import { createRequire } from "node:module";
import type * as Zstd from "zstd-napi/binding.js";
import { corrupt } from "../errors.js";
import type { Codec, Hash } from "../objects/object.js";

/** Level 1 is 20% faster and stores 9% more. */
const LEVEL = 3;

function loadZstd(): typeof Zstd {
  return createRequire(import.meta.url)("zstd-napi/binding.js");
}

/** SHA-256 and zstd for one thread. */
export class NodeCodec implements Codec {
  #compressor: Zstd.CCtx | undefined;
  #decompressor: Zstd.DCtx | undefined;
  #output = new Uint8Array(0);

  hash(bytes: Uint8Array): Hash {
    return hash("sha256", bytes, "binary") as Hash;
  }

  readonly compress = (bytes: Uint8Array): Uint8Array => {
    this.#compressor ??= new (loadZstd().CCtx)();
    // At least ZSTD_COMPRESSBOUND.
    const bound = bytes.length + (bytes.length >>> 8) + 64;
    if (this.#output.length < bound) this.#output = new Uint8Array(bound + (bound >>> 1));
    return this.#output.subarray(0, this.#compressor.compress(this.#output, bytes, LEVEL));
  };

  decompress(bytes: Uint8Array, length: number): Uint8Array {
    this.#decompressor ??= new (loadZstd().DCtx)();
    const output = new Uint8Array(Buffer.allocUnsafeSlow(length).buffer);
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
