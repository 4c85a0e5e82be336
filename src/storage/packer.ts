import type { Extent } from "../layers/content.js";
import type { SealedFrame } from "../objects/frame.js";
import { Framer } from "../objects/framer.js";
import { type Hash, NO_HASH, type ObjectKind } from "../objects/object.js";
import type { Effort } from "../platform/codec.js";
import type { ChunkHandler } from "./chunker.js";
import { Claims } from "./claims.js";
import type { Context } from "./context.js";
import { reuseCheck } from "./reuse.js";

/** Frames the objects that the store lacks, on whichever thread has them. A WriteSession takes the frames. */
export class Packer {
  readonly #context: Context;
  readonly #claims: Claims | undefined;
  readonly #framer: Framer;
  readonly #isReusable: (hash: Hash) => boolean;

  /** Without `claims`, it only hashes. */
  constructor(context: Context, kind: ObjectKind, claims: SharedArrayBuffer | undefined, effort?: Effort) {
    this.#context = context;
    this.#claims = claims && new Claims(claims);
    this.#isReusable = reuseCheck(context);
    this.#framer = new Framer(kind, context.codec, context.codec.compressor(effort));
  }

  add(bytes: Uint8Array, hash = this.#context.codec.hash(bytes)): Hash {
    if (this.#claims?.claim(hash) && !this.#isReusable(hash)) this.#framer.add(hash, bytes);
    return hash;
  }

  take(): SealedFrame[] {
    return this.#framer.take();
  }

  finish(): SealedFrame[] {
    return this.#framer.finish();
  }
}

/** For the `transfer` of a task that returns frames. */
export function frameBuffers({ frames }: { frames: readonly SealedFrame[] }): ArrayBuffer[] {
  return frames.map(({ bytes }) => bytes.buffer as ArrayBuffer);
}

/** Packs what a Chunker cuts, and notes it in `extents`. */
export function collectExtents(packer: Packer, extents: Extent[]): ChunkHandler {
  return {
    chunk: (bytes) => extents.push({ length: bytes.length, hash: packer.add(bytes) }),
    zeros: (length) => extents.push({ length, hash: NO_HASH }),
  };
}
