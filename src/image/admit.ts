import { copyByteString } from "../encoding/bytes.js";
import { Frame, type SealedFrame } from "../objects/frame.js";
import { HASH_BYTES, type Hash } from "../objects/object.js";
import { task } from "../storage/context.js";
import { frameBuffers } from "../storage/packer.js";
import { Reframer } from "../storage/reframe.js";

export interface Admitted {
  /** What each incoming frame holds. */
  contents: Omit<SealedFrame, "bytes">[];
  /** The objects among them that the store lacks. */
  frames: SealedFrame[];
}

/** Unpacks frames from outside and hashes their objects, so that each is stored under the name that it has earned. */
export const admitFrames = task(
  "admitFrames",
  ({ catalog, codec }, incoming: Uint8Array[]): Admitted => {
    const reframer = new Reframer(codec);
    const admit = (bytes: Uint8Array): Admitted["contents"][number] => {
      const frame = new Frame(bytes, codec);
      const { count } = frame.header;
      const [hashes, sizes] = [new Uint8Array(HASH_BYTES * count), new Uint32Array(count)];
      const lacking: [Hash, Uint8Array][] = [];
      for (let slot = 0; slot < count; slot++) {
        const object = frame.unchecked(slot);
        const hash = codec.hash(object);
        copyByteString(hash, hashes, HASH_BYTES * slot);
        sizes[slot] = object.length;
        if (!catalog.objects.isReusable(hash)) lacking.push([hash, object]);
      }
      reframer.add(bytes, frame, lacking);
      return { hashes, sizes };
    };
    return { contents: catalog.sql.read(() => incoming.map(admit)), frames: reframer.finish() };
  },
  frameBuffers,
);
