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

/** A frame of which only some objects are wanted, with their slots and expected hashes. */
export interface Picked {
  bytes: Uint8Array;
  objects: [slot: number, hash: Hash][];
}

type HashedObject = readonly [Hash, Uint8Array];

function everyObject(frame: Frame, codec: Codec): HashedObject[] {
  const objects = Array.from({ length: frame.header.count }, (_, slot) => frame.unchecked(slot));
  return objects.map((object) => [codec.hash(object), object]);
}

export function pickedObjects(frame: Frame, { objects }: Picked): HashedObject[] {
  return objects.toSorted((a, b) => a[0] - b[0]).map(([slot, hash]) => [hash, frame.object(slot, hash)]);
}

interface Received {
  /** The hashes and sizes of each incoming frame's objects, or of the objects picked from it. */
  contents: FrameContents[];
  /** The objects that the store lacks, as encoded frames. */
  frames: EncodedFrame[];
}

/** Decodes untrusted frames and hashes their objects, so that each object is stored under its real hash. */
export const receiveFrames = task(
  "receiveFrames",
  (context, incoming: (Uint8Array | Picked)[]): Received => {
    const { catalog, codec } = context;
    const isReusable = reuseCheck(context);
    const reframer = new Reframer(codec);
    const receive = (given: Uint8Array | Picked): FrameContents => {
      const bytes = "objects" in given ? given.bytes : given;
      const header = readFrameHeader(bytes);
      // A lost catalog is rebuilt from "record" frames, including their `trusted` flag, so no input may add such a
      // frame.
      if (header.kind === "record") writeFrameHeader(bytes, { ...header, kind: "chunk" });
      return codec.withFrame(bytes, (frame) => {
        const hashed = "objects" in given ? pickedObjects(frame, given) : everyObject(frame, codec);
        if (hashed.some(([, { length }]) => length === 0)) throw corrupt("an object is empty");
        // Objects are picked because the store lacks them, so it need not be asked again.
        reframer.add(bytes, frame, "objects" in given ? hashed : hashed.filter(([hash]) => !isReusable(hash)));
        return contentsOf(
          hashed.map(([hash]) => hash),
          hashed.map(([, { length }]) => length),
        );
      });
    };
    return { contents: catalog.sql.read(() => incoming.map(receive)), frames: reframer.finish() };
  },
  ({ frames }) => distinctBuffers(frames),
);
