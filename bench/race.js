import { isLeftOut, isMissing } from "./peers.js";
import { settle, warm, warmListing } from "./shell.js";

/**
 * Runs each contender `rounds` times, in turns. The order rotates, because a step can slow the next: ext4, for one,
 * creates files slowly just after many were deleted. A contender is given `timed(inputs, step)`, which flushes the
 * disk and reads the step's inputs before it calls the step. It returns its sample, or nothing to sit a round out.
 *
 * Resolves to the samples of each contender, or to null for one that is missing.
 */
export async function race({ scratch }, rounds, contenders) {
  const timed = async (inputs, step) => {
    await settle(scratch.root);
    if (inputs.length > 0) {
      await Promise.all([
        warm(inputs.filter((input) => !input.listing)),
        ...inputs.filter((input) => input.listing).map((input) => warmListing(input.listing)),
      ]);
      // Reading has changed access times.
      await settle(scratch.root);
    }
    return step();
  };
  const names = Object.keys(contenders).filter((name) => !isLeftOut(name));
  const present = names.filter((name) => contenders[name] && !isMissing(name));
  const samples = Object.fromEntries(names.map((name) => [name, null]));
  for (let round = 0; round < rounds; round++) {
    for (let turn = 0; turn < present.length; turn++) {
      const name = present[(round + turn) % present.length];
      const sample = await contenders[name](timed, round);
      if (sample) samples[name] = [...(samples[name] ?? []), sample];
    }
  }
  return samples;
}

/** Contenders that all do the same. */
export function each(names, contender) {
  return Object.fromEntries(names.map((name) => [name, (timed, round) => contender(name, timed, round)]));
}

/** The same contenders, in the first round alone. */
export function onlyOnce(contenders) {
  return each(Object.keys(contenders), (name, timed, round) => round === 0 && contenders[name](timed, round));
}

/** As an input: a tree in which the step looks at every file, but reads only those that were just written. */
export const listing = (path) => ({ listing: path });
