import type { Hash } from "../../layers/packs/object.js";
import type { Context } from "../context.js";
import { lossIn } from "../layout.js";

/**
 * Returns a function that tells whether a writer may reuse the stored copy of an object. The function throws if
 * that copy's pack is missing or truncated. It checks each pack only once, so make a new one for each job.
 */
export function reuseCheck({ catalog: { objects }, layout }: Context): (hash: Hash) => boolean {
  // Skip the lookups in an empty store. At worst, objects that another writer adds meanwhile are stored twice.
  if (objects.lastPack() === 0) return () => false;
  const whole = new Set<number>();
  return (hash) => {
    let id = objects.reusablePack(hash);
    while (id !== undefined && !whole.has(id)) {
      const pack = objects.pack(id);
      const loss = pack && lossIn(layout, pack.name, pack.size);
      if (pack && !loss) {
        whole.add(id);
        break;
      }
      // gc may have moved the object since the first lookup. The loss is damage only if the pack is still the same.
      const now = objects.reusablePack(hash);
      if (loss && now === id) throw loss;
      id = now;
    }
    return id !== undefined;
  };
}
