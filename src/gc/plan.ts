import type { PackRow } from "../store/catalog/objects.js";

export interface PackUse extends PackRow {
  objects: number;
  liveObjects: number;
  /** An estimate. */
  liveBytes: number;
}

export interface SweepPlan {
  /** Packs that nothing needs, and packs whose live objects are to move. */
  dead: PackUse[];
  rewrite: PackUse[];
  freedBytes: number;
}

/** Garbage may stay up to this share of the live bytes, which spares most of the copying. */
const TOLERATED_GARBAGE = 0.03;
/** Each small pack costs a file and a partly filled block. They are joined once there are this many. */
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
  // Those that free the most for each byte copied go first, until the rest is tolerable.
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
