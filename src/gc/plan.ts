import type { PackRow } from "../store/catalog/objects.js";

export interface PackUse extends PackRow {
  objects: number;
  liveObjects: number;
  /** An estimate. */
  liveBytes: number;
}

export interface SweepPlan {
  /** `dead` packs have no live objects. The live objects of `rewrite` packs are copied to new packs. */
  dead: PackUse[];
  rewrite: PackUse[];
  freedBytes: number;
}

/** Garbage up to this fraction of the live bytes is left in place, which avoids most of the copying. */
const TOLERATED_GARBAGE = 0.03;
/** Each small pack costs a file and a partly filled block, so small packs are combined once there are enough. */
const TINY_PACK_BYTES = 256 * 1024;
const MIN_TINY_PACKS = 8;

export function garbageIn({ size, objects, liveObjects, liveBytes }: PackUse): number {
  return liveObjects === objects ? 0 : Math.max(0, size - liveBytes);
}

export function planSweep(packs: readonly PackUse[], thorough: boolean): SweepPlan {
  const dead = packs.filter(({ liveObjects }) => liveObjects === 0);
  const live = packs.filter(({ liveObjects }) => liveObjects > 0);
  const tiny = live.filter(({ size }) => size < TINY_PACK_BYTES);
  const rewrite = new Set(tiny.length >= MIN_TINY_PACKS ? tiny : []);
  // Rewrite the packs that free the most per byte copied first, until the remaining garbage is tolerable.
  const sparse = live
    .filter((pack) => pack.liveObjects < pack.objects && !rewrite.has(pack))
    .sort((a, b) => a.liveBytes / a.size - b.liveBytes / b.size);
  const tolerated = TOLERATED_GARBAGE * live.reduce((sum, { liveBytes }) => sum + liveBytes, 0);
  let garbage = sparse.reduce((sum, pack) => sum + garbageIn(pack), 0);
  for (const pack of sparse) {
    if (!thorough && garbage <= tolerated && pack.liveBytes > pack.size / 2) break;
    rewrite.add(pack);
    garbage -= garbageIn(pack);
  }
  const freedBytes = [...dead, ...rewrite].reduce((sum, pack) => sum + garbageIn(pack), 0);
  return { dead, rewrite: [...rewrite].sort((a, b) => a.id - b.id), freedBytes: Math.round(freedBytes) };
}
