import type { FrameRow } from "../catalog/objects.js";
import { copyByteString } from "../encoding/bytes.js";
import { Frame, type SealedFrame } from "../objects/frame.js";
import { Framer } from "../objects/framer.js";
import { HASH_BYTES, type Hash, type ObjectKind } from "../objects/object.js";
import { task } from "./context.js";
import { frameBuffers } from "./packer.js";

/** Some objects of one stored frame. */
export interface Selection {
  frame: FrameRow;
  objects: [slot: number, hash: Hash][];
}

/** A shorter frame gains by being compressed anew with its neighbours. */
const MIN_COPIED_BYTES = 24 * 1024;

/** Makes frames of exactly the chosen objects, each checked. A frame that is wanted whole is copied as it is. */
export const reframe = task(
  "reframe",
  ({ objects: reader, codec }, selections: Selection[]): { frames: SealedFrame[] } => {
    const framers = new Map<ObjectKind, Framer>();
    const frames: SealedFrame[] = [];
    for (const { frame: row, objects } of selections) {
      const bytes = reader.storedBytes(row);
      const frame = new Frame(bytes, codec);
      const chosen = objects
        .toSorted(([a], [b]) => a - b)
        .map(([slot, hash]) => [hash, frame.object(slot, hash)] as const);
      const { kind, count, rawLength } = frame.header;
      if (chosen.length === count && rawLength >= MIN_COPIED_BYTES) {
        const hashes = new Uint8Array(HASH_BYTES * count);
        for (const [slot, [hash]] of chosen.entries()) copyByteString(hash, hashes, HASH_BYTES * slot);
        frames.push({ bytes, hashes, sizes: Uint32Array.from(chosen, ([, object]) => object.length) });
        continue;
      }
      const framer = framers.get(kind) ?? new Framer(kind, codec.compressor());
      framers.set(kind, framer);
      for (const [hash, object] of chosen) framer.add(hash, object);
      frames.push(...framer.take());
    }
    for (const framer of framers.values()) frames.push(...framer.finish());
    return { frames };
  },
  frameBuffers,
);
