import type { Hash } from "../../layers/packs/object.js";
import { INDEX_ENTRY_BYTES } from "../../layers/packs/pack.js";
import type { FrameRow } from "../catalog/objects.js";
import type { Storage } from "../storage.js";

/** An object's share of its frame's stored size, plus its entry in the pack's index. */
export function storedSize(frame: FrameRow, size: number): number {
  return ((size + 4) / frame.rawLength) * frame.length + INDEX_ENTRY_BYTES;
}

/** Returns a function that gives the stored size of any object. */
export function storedSizeLookup({ catalog }: Storage): (hash: Hash) => number {
  const frames = new Map<number, FrameRow | undefined>();
  return (hash) => {
    const [id, , size = 0] = catalog.objects.locate(hash) ?? [];
    if (id === undefined) return 0;
    if (!frames.has(id)) frames.set(id, catalog.objects.frame(id));
    const frame = frames.get(id);
    return frame ? storedSize(frame, size) : 0;
  };
}
