import { VarveError } from "../../errors.js";
import { viewOf } from "../encoding/bytes.js";
import {
  contentsOf,
  type EncodedFrame,
  encodeFrame,
  FRAME_HEADER_BYTES,
  MAX_FRAME_BYTES,
  MAX_FRAME_OBJECTS,
  writeFrameHeader,
} from "./frame.js";
import { type Codec, type Hash, MAX_CHUNK, type ObjectKind } from "./object.js";

/** Compresses `bytes`, and returns the result in a buffer that is valid until the next call. */
export type Compress = (bytes: Uint8Array) => Uint8Array;

/**
 * On the Linux sources, frames of 1 MiB store 7% less than frames of 256 KiB, which offsets all hashes and indexes,
 * and take a millisecond to unpack. Pages ("node") get small frames because a lookup unpacks one for each path
 * component.
 */
const TARGET_BYTES: Record<ObjectKind, number> = { chunk: 1024 * 1024, node: 32 * 1024, record: 32 * 1024 };

const NO_BODY = new Uint8Array(0);
/**
 * The buffer of the last Framer to finish, for reuse. Each job has its own Framer, and new memory is slow to fault
 * in.
 */
let spare = NO_BODY;

/** Gathers objects of one kind into frames. */
export class Framer {
  readonly #kind: ObjectKind;
  readonly #codec: Codec;
  readonly #compress: Compress;
  #encoded: EncodedFrame[] = [];
  #body = NO_BODY;
  #length = 0;
  #hashes: Hash[] = [];
  #sizes: number[] = [];

  constructor(kind: ObjectKind, codec: Codec, compress: Compress) {
    this.#codec = codec;
    this.#kind = kind;
    this.#compress = compress;
  }

  add(hash: Hash, bytes: Uint8Array): void {
    if (bytes.length + 4 > MAX_FRAME_BYTES) {
      // Only a record can be this large, because chunks and pages have smaller limits.
      const message =
        "A snapshot's record would be over 16 MiB, as happens when very many paths are skipped. Exclude them.";
      throw new VarveError("LIMIT_EXCEEDED", message, { limit: "record", max: MAX_FRAME_BYTES });
    }
    if (bytes.length > MAX_CHUNK) this.#endFrame();
    const needed = this.#length + bytes.length + 4 * (this.#sizes.length + 1);
    if (this.#body === NO_BODY) [this.#body, spare] = [spare, NO_BODY];
    if (needed > this.#body.length) {
      const grown = new Uint8Array(2 * needed);
      grown.set(this.#body.subarray(0, this.#length));
      this.#body = grown;
    }
    this.#body.set(bytes, this.#length);
    this.#length += bytes.length;
    this.#hashes.push(hash);
    this.#sizes.push(bytes.length);
    if (this.#length >= TARGET_BYTES[this.#kind] || this.#sizes.length === MAX_FRAME_OBJECTS) this.#endFrame();
  }

  /** Removes and returns the frames that are full. */
  take(): EncodedFrame[] {
    const frames = this.#encoded;
    this.#encoded = [];
    return frames;
  }

  /** Ends the current frame, however short, and returns all remaining frames. */
  finish(): EncodedFrame[] {
    this.#endFrame();
    if (this.#body.length > spare.length && this.#body.length <= 4 * TARGET_BYTES.chunk) spare = this.#body;
    this.#body = NO_BODY;
    return this.take();
  }

  #endFrame(): void {
    const count = this.#sizes.length;
    if (count === 0) return;
    const view = viewOf(this.#body);
    for (let slot = 0; slot < count; slot++) {
      view.setUint32(this.#length + 4 * slot, this.#sizes[slot] as number, true);
    }
    const raw = this.#body.subarray(0, this.#length + 4 * count);
    const packed = this.#compress(raw);
    const compressed = packed.length < raw.length;
    const stored = compressed ? packed : raw;
    const bytes = new Uint8Array(FRAME_HEADER_BYTES + stored.length);
    writeFrameHeader(bytes, {
      kind: this.#kind,
      compressed,
      count,
      storedLength: stored.length,
      rawLength: raw.length,
    });
    bytes.set(stored, FRAME_HEADER_BYTES);
    this.#encoded.push(encodeFrame(this.#codec, bytes, contentsOf(this.#hashes, this.#sizes)));
    this.#length = 0;
    this.#hashes = [];
    this.#sizes = [];
  }
}
