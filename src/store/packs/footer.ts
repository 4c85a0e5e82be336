import { PackLayout } from "../../layers/packs/pack.js";
import { task } from "../context.js";
import type { Storage } from "../storage.js";

/** Sorting more objects than this would block the event loop for more than a time slice. */
const HEAVY_OBJECTS = 32 * 1024;

export const makeFooter = task(
  "makeFooter",
  ({ codec }, layout: Pick<PackLayout, "frames" | "length" | "objects">) =>
    Object.assign(new PackLayout(), layout).ending(codec),
  ({ buffer }) => [buffer as ArrayBuffer],
);

/** A pack's index and trailer. A long index is made by a worker. */
export async function footerOf({ pool, context }: Storage, layout: PackLayout): Promise<Uint8Array> {
  if (layout.objects <= HEAVY_OBJECTS) return layout.ending(context.codec);
  const { frames, length, objects } = layout;
  return pool.run(makeFooter, { frames, length, objects }, { heavy: true, urgent: true });
}
