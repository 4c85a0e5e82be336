import { corrupt } from "../errors.js";
import {
  contentsOf,
  type EncodedFrame,
  type Frame,
  type FrameContents,
  readFrameHeader,
  writeFrameHeader,
} from "../layers/packs/frame.js";
import type { Codec, Hash } from "../layers/packs/object.js";
import { distinctBuffers } from "../platform/buffers.js";
import { task } from "../store/context.js";
import { Reframer } from "../store/packs/reframe.js";
import { reuseCheck } from "../store/packs/reuse.js";

/** A frame of which only some objects are wanted, and those under known names. */
export interface Picked {
  bytes: Uint8Array;
  objects: [slot: number, hash: Hash][];
}

type Named = readonly [Hash, Uint8Array];

function everyObject(frame: Frame, codec: Codec): Named[] {
  const objects = Array.from({ length: frame.header.count }, (_, slot) => frame.unchecked(slot));
  return objects.map((object) => [codec.hash(object), object]);
}

export function pickedObjects(frame: Frame, { objects }: Picked): Named[] {
  return objects.toSorted((a, b) => a[0] - b[0]).map(([slot, hash]) => [hash, frame.object(slot, hash)]);
}

interface Admitted {
  /** What each incoming frame holds, or was picked from it. */
  contents: FrameContents[];
  /** The objects among them that the store lacks. */
  frames: EncodedFrame[];
}

/** Unpacks frames from outside and hashes their objects, so that each is stored under the name that it has earned. */
export const receiveFrames = task(
  "admitFrames",
  (context, incoming: (Uint8Array | Picked)[]): Admitted => {
    const { catalog, codec } = context;
    const isReusable = reuseCheck(context);
    const reframer = new Reframer(codec);
    const admit = (given: Uint8Array | Picked): FrameContents => {
      const bytes = "objects" in given ? given.bytes : given;
      const header = readFrameHeader(bytes);
      // A lost catalog is rebuilt from the frames of records, and believes what they say of trust.
      if (header.kind === "record") writeFrameHeader(bytes, { ...header, kind: "chunk" });
      return codec.withFrame(bytes, (frame) => {
        const named = "objects" in given ? pickedObjects(frame, given) : everyObject(frame, codec);
        if (named.some(([, { length }]) => length === 0)) throw corrupt("an object is empty");
        reframer.add(
          bytes,
          frame,
          named.filter(([hash]) => !isReusable(hash)),
        );
        return contentsOf(
          named.map(([hash]) => hash),
          named.map(([, { length }]) => length),
        );
      });
    };
    return { contents: catalog.sql.read(() => incoming.map(admit)), frames: reframer.finish() };
  },
  ({ frames }) => distinctBuffers(frames),
);
