/** Decides which packs a gc deletes or rewrites. */

/** A pack is rewritten when more than this share of it is garbage. */
const MIN_GARBAGE_SHARE = 0.2;
/** Each pack costs a pull a request or two, so the small ones are joined once there are many. */
const SMALL_PACK_BYTES = 512 * 1024;
const MANY_SMALL_PACKS = 16;

interface PackUse {
  name: string;
  size: number;
  /** The share of the pack that some snapshot needs, from 0 to 1. */
  live: number;
  isYoung: boolean;
}

export interface PackPlan {
  deleted: PackUse[];
  rewritten: PackUse[];
  deferred: PackUse[];
}

export function planPacks(packs: readonly PackUse[], thorough: boolean): PackPlan {
  const [unused, used] = [packs.filter(({ live }) => live === 0), packs.filter(({ live }) => live > 0)];
  const isSmall = ({ size }: PackUse): boolean => size < SMALL_PACK_BYTES;
  const joinsSmall = used.filter(isSmall).length >= MANY_SMALL_PACKS;
  // The shares are sums of fractions, which may fall short of 1 by a rounding error.
  const minLiveShare = thorough ? 1 - 1e-9 : 1 - MIN_GARBAGE_SHARE;
  return {
    deleted: unused.filter(({ isYoung }) => !isYoung),
    rewritten: used.filter((pack) => pack.live < minLiveShare || (joinsSmall && isSmall(pack))),
    deferred: unused.filter(({ isYoung }) => isYoung),
  };
}
