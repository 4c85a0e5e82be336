/** Reads a pack that has lost its index, for example by truncation. Each frame's header gives its length. */

import { unlessDamage } from "../../errors.js";
import { FRAME_HEADER_BYTES, Frame, readFrameHeader } from "../../layers/packs/frame.js";
import type { FrameStore } from "../../layers/packs/frame-reader.js";
import { type Codec, HashMap } from "../../layers/packs/object.js";
import { PACK_HEADER_BYTES } from "../../layers/packs/pack.js";
import { type RangeSource, readExactly } from "../../layers/packs/pack-reader.js";

/** Rebuilds the index by hashing every object, up to the first offset that has no valid frame header. */
export async function salvagePack(source: RangeSource, codec: Codec): Promise<FrameStore> {
  const locations = new HashMap<[frame: number, slot: number]>();
  const offsets = [PACK_HEADER_BYTES];
  const load = (frame: number): Promise<Uint8Array> => {
    const [start, end] = offsets.slice(frame, frame + 2) as [number, number];
    return readExactly(source, start, end - start);
  };
  const unpack = async (frame: number): Promise<Frame> => new Frame(await load(frame), codec);
  for (let number = 0; ; number++) {
    const at = offsets[number] as number;
    const header = await readExactly(source, at, FRAME_HEADER_BYTES).then(readFrameHeader).catch(unlessDamage);
    if (!header) return { locate: async (hash) => locations.get(hash), load };
    offsets.push(at + FRAME_HEADER_BYTES + header.storedLength);
    const frame = await unpack(number).catch(unlessDamage);
    for (let slot = 0; frame && slot < header.count; slot++)
      locations.set(codec.hash(frame.unchecked(slot)), [number, slot]);
  }
}
