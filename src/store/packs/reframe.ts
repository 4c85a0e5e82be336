import { toHex } from "../../layers/encoding/bytes.js";
import { contentsOf, type EncodedFrame, encodeFrame, type Frame } from "../../layers/packs/frame.js";
import { Framer } from "../../layers/packs/framer.js";
import type { Hash, ObjectKind } from "../../layers/packs/object.js";
import { distinctBuffers } from "../../platform/buffers.js";
import type { NodeCodec } from "../../platform/codec.js";
import type { FrameRow } from "../catalog/objects.js";
import { task } from "../context.js";

/** Some objects of one stored frame. */
export interface FrameSelection {
  frame: FrameRow;
  objects: [slot: number, hash: Hash, size: number][];
}

/** A shorter frame compresses better when merged with its neighbours. */
const MIN_COPIED_BYTES = 24 * 1024;

function isCopied(wanted: number, held: number, rawLength: number): boolean {
  return wanted === held && rawLength >= MIN_COPIED_BYTES;
}

/** What checking and framing a selection costs, in bytes to hash or to unpack. */
export function reframeCost({ frame, objects }: FrameSelection): number {
  return isCopied(objects.length, frame.objects, frame.rawLength) ? frame.length : frame.rawLength;
}

/** Makes frames of exactly the objects that it is given. A frame that is wanted whole is copied as it is. */
export class Reframer {
  readonly #codec: NodeCodec;
  readonly #framers = new Map<ObjectKind, Framer>();
  readonly #frames: EncodedFrame[] = [];

  constructor(codec: NodeCodec) {
    this.#codec = codec;
  }

  copy(frame: EncodedFrame): void {
    this.#frames.push(frame);
  }

  /** `chosen` are checked objects of the frame whose stored form is `bytes`, in their order there. */
  add(bytes: Uint8Array, { header }: Frame, chosen: readonly (readonly [Hash, Uint8Array])[]): void {
    if (isCopied(chosen.length, header.count, header.rawLength)) {
      this.copy(
        encodeFrame(
          this.#codec,
          bytes,
          contentsOf(
            chosen.map(([hash]) => hash),
            chosen.map(([, object]) => object.length),
          ),
        ),
      );
      return;
    }
    const framer = this.#framers.get(header.kind) ?? new Framer(header.kind, this.#codec, this.#codec.compressor());
    this.#framers.set(header.kind, framer);
    for (const [hash, object] of chosen) framer.add(hash, object);
    this.#frames.push(...framer.take());
  }

  /** Hands over the frames that are ready. */
  take(): EncodedFrame[] {
    return this.#frames.splice(0);
  }

  finish(): EncodedFrame[] {
    return [...this.#frames, ...[...this.#framers.values()].flatMap((framer) => framer.finish())];
  }
}

/** Reads and verifies the selected objects, and returns frames that contain only them. */
export const reframe = task(
  "reframe",
  ({ objects: reader, codec }, selections: FrameSelection[]): { frames: EncodedFrame[] } => {
    const reframer = new Reframer(codec);
    for (const { frame: row, objects } of selections) {
      const bytes = reader.storedBytes(row);
      const inOrder = objects.toSorted((a, b) => a[0] - b[0]);
      if (isCopied(objects.length, row.objects, row.rawLength)) {
        const whole = encodeFrame(
          codec,
          bytes,
          contentsOf(
            inOrder.map(([, hash]) => hash),
            inOrder.map(([, , size]) => size),
          ),
        );
        // If the checksum does not match, each object is checked against its own hash below.
        if (toHex(whole.checksum) === row.checksum) {
          reframer.copy(whole);
          continue;
        }
      }
      codec.withFrame(bytes, (frame) =>
        reframer.add(
          bytes,
          frame,
          inOrder.map(([slot, hash]) => [hash, frame.object(slot, hash)] as const),
        ),
      );
    }
    return { frames: reframer.finish() };
  },
  ({ frames }) => distinctBuffers(frames),
);
