/** Which packs a gc lets go. */

/** Rewriting a pack pays when this share of it is garbage. */
const WORTH_REWRITING = 0.2;
/** Each pack costs a pull a request or two, so the small ones are joined once there are many. */
const SMALL_PACK_BYTES = 512 * 1024;
const MANY_SMALL_PACKS = 16;

interface PackUse {
  name: string;
  size: number;
  /** The share of it that some snapshot needs, from 0 to 1. */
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
  const enough = thorough ? 1 - 1e-9 : 1 - WORTH_REWRITING;
  return {
    deleted: unused.filter(({ isYoung }) => !isYoung),
    rewritten: used.filter((pack) => pack.live < enough || (joinsSmall && isSmall(pack))),
    deferred: unused.filter(({ isYoung }) => isYoung),
  };
}
