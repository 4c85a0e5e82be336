import type { FrameRow } from "../catalog/objects.js";
import { copyByteString } from "../encoding/bytes.js";
import { Frame, type SealedFrame } from "../objects/frame.js";
import { Framer } from "../objects/framer.js";
import { HASH_BYTES, type Hash, type ObjectKind } from "../objects/object.js";
import type { NodeCodec } from "../platform/codec.js";
import { task } from "./context.js";
import { frameBuffers } from "./packer.js";

/** Some objects of one stored frame. */
export interface Selection {
  frame: FrameRow;
  objects: [slot: number, hash: Hash][];
}

/** A shorter frame gains by being compressed anew with its neighbours. */
const MIN_COPIED_BYTES = 24 * 1024;

/** Makes frames of exactly the objects that it is given. A frame that is wanted whole is copied as it is. */
export class Reframer {
  readonly #codec: NodeCodec;
  readonly #framers = new Map<ObjectKind, Framer>();
  readonly #frames: SealedFrame[] = [];

  constructor(codec: NodeCodec) {
    this.#codec = codec;
  }

  /** `chosen` are checked objects of the frame whose stored form is `bytes`, in their order there. */
  add(bytes: Uint8Array, { header }: Frame, chosen: readonly (readonly [Hash, Uint8Array])[]): void {
    if (chosen.length === header.count && header.rawLength >= MIN_COPIED_BYTES) {
      const hashes = new Uint8Array(HASH_BYTES * header.count);
      for (const [slot, [hash]] of chosen.entries()) copyByteString(hash, hashes, HASH_BYTES * slot);
      this.#frames.push({ bytes, hashes, sizes: Uint32Array.from(chosen, ([, object]) => object.length) });
      return;
    }
    const framer = this.#framers.get(header.kind) ?? new Framer(header.kind, this.#codec.compressor());
    this.#framers.set(header.kind, framer);
    for (const [hash, object] of chosen) framer.add(hash, object);
    this.#frames.push(...framer.take());
  }

  finish(): SealedFrame[] {
    return [...this.#frames, ...[...this.#framers.values()].flatMap((framer) => framer.finish())];
  }
}

/** Reads and checks stored objects, and frames them without their neighbours. */
export const reframe = task(
  "reframe",
  ({ objects: reader, codec }, selections: Selection[]): { frames: SealedFrame[] } => {
    const reframer = new Reframer(codec);
    for (const { frame: row, objects } of selections) {
      const bytes = reader.storedBytes(row);
      const frame = new Frame(bytes, codec);
      const inOrder = objects.toSorted(([a], [b]) => a - b);
      reframer.add(
        bytes,
        frame,
        inOrder.map(([slot, hash]) => [hash, frame.object(slot, hash)] as const),
      );
    }
    return { frames: reframer.finish() };
  },
  frameBuffers,
);
