import type { EncodedFrame } from "../../layers/packs/frame.js";
import { Framer } from "../../layers/packs/framer.js";
import type { Hash, ObjectKind } from "../../layers/packs/object.js";
import type { Context } from "../context.js";
import type { RecentHashes } from "./recent-hashes.js";
import { reuseCheck } from "./reuse.js";

/** Puts the objects that the store lacks into frames. A WriteSession takes the frames. */
export class Packer {
  readonly #context: Context;
  readonly #stored: RecentHashes | undefined;
  readonly #framer: Framer;
  readonly #isReusable: (hash: Hash) => boolean;

  /** Without `stored`, it only hashes. */
  constructor(context: Context, kind: ObjectKind, stored: RecentHashes | undefined) {
    this.#context = context;
    this.#stored = stored;
    this.#isReusable = reuseCheck(context);
    this.#framer = new Framer(kind, context.codec, context.codec.compressor());
  }

  add(bytes: Uint8Array, hash = this.#context.codec.hash(bytes)): Hash {
    if (this.#stored && !this.#isReusable(hash) && this.#stored.add(hash)) this.#framer.add(hash, bytes);
    return hash;
  }

  take(): EncodedFrame[] {
    return this.#framer.take();
  }

  finish(): EncodedFrame[] {
    return this.#framer.finish();
  }
}
