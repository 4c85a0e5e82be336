import type { Hash } from "../../layers/packs/object.js";
import type { Context } from "../context.js";
import { lossIn } from "../layout.js";

/**
 * Tells whether a writer may rely on the stored copy of an object, rather than store its own. It throws if that copy's
 * pack is lost, since what was built on it could not be read. Make one for each job: it looks at each pack once.
 */
export function reuseCheck({ catalog: { objects }, layout }: Context): (hash: Hash) => boolean {
  // A first snapshot would ask about every object in vain. What another writer adds meanwhile is only stored twice.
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
      // gc may have moved the object since the first look; only the same place twice is damage.
      const now = objects.reusablePack(hash);
      if (loss && now === id) throw loss;
      id = now;
    }
    return id !== undefined;
  };
}
