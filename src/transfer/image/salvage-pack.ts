/** Reads a pack that has lost its index, as one that was cut short has. Frames describe themselves. */

import { unlessDamage } from "../../errors.js";
import { FRAME_HEADER_BYTES, Frame, readFrameHeader } from "../../layers/packs/frame.js";
import type { FrameStore } from "../../layers/packs/frame-reader.js";
import { type Codec, HashMap } from "../../layers/packs/object.js";
import { PACK_HEADER_BYTES } from "../../layers/packs/pack.js";
import { type RangeSource, readExactly } from "../../layers/packs/pack-reader.js";

/** Hashes every object, from the front up to the first place where no frame starts. */
export async function salvagePack(source: RangeSource, codec: Codec): Promise<FrameStore> {
  const places = new HashMap<[frame: number, slot: number]>();
  const offsets = [PACK_HEADER_BYTES];
  const load = (frame: number): Promise<Uint8Array> => {
    const [start, end] = offsets.slice(frame, frame + 2) as [number, number];
    return readExactly(source, start, end - start);
  };
  const unpack = async (frame: number): Promise<Frame> => new Frame(await load(frame), codec);
  for (let number = 0; ; number++) {
    const at = offsets[number] as number;
    const header = await readExactly(source, at, FRAME_HEADER_BYTES).then(readFrameHeader).catch(unlessDamage);
    if (!header) return { locate: async (hash) => places.get(hash), load };
    offsets.push(at + FRAME_HEADER_BYTES + header.storedLength);
    const frame = await unpack(number).catch(unlessDamage);
    for (let slot = 0; frame && slot < header.count; slot++)
      places.set(codec.hash(frame.unchecked(slot)), [number, slot]);
  }
}
