import { corrupt } from "../errors.js";
import { contentsOf, Frame, type FrameContents, type SealedFrame } from "../objects/frame.js";
import { task } from "../storage/context.js";
import { frameBuffers } from "../storage/packer.js";
import { Reframer } from "../storage/reframe.js";
import { reuseCheck } from "../storage/reuse.js";

export interface Admitted {
  /** What each incoming frame holds. */
  contents: FrameContents[];
  /** The objects among them that the store lacks. */
  frames: SealedFrame[];
}

/** Unpacks frames from outside and hashes their objects, so that each is stored under the name that it has earned. */
export const admitFrames = task(
  "admitFrames",
  (context, incoming: Uint8Array[]): Admitted => {
    const { catalog, codec } = context;
    const isReusable = reuseCheck(context);
    const reframer = new Reframer(codec);
    const admit = (bytes: Uint8Array): FrameContents => {
      const frame = new Frame(bytes, codec);
      const objects = Array.from({ length: frame.header.count }, (_, slot) => frame.unchecked(slot));
      if (objects.some(({ length }) => length === 0)) throw corrupt("an object is empty");
      const named = objects.map((object) => [codec.hash(object), object] as const);
      reframer.add(
        bytes,
        frame,
        named.filter(([hash]) => !isReusable(hash)),
      );
      return contentsOf(
        named.map(([hash]) => hash),
        objects.map(({ length }) => length),
      );
    };
    return { contents: catalog.sql.read(() => incoming.map(admit)), frames: reframer.finish() };
  },
  frameBuffers,
);
