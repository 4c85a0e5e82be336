/** Feeds every parser inputs that are nearly right. Each must end in a typed error or in the right answer. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { BUGS } from "./bugs.js";
import { TARGETS } from "./targets/index.js";
import { trial } from "./trial.js";

const QUICK = { share: 1 / 50, atLeast: 40 };
/** Of a parser's inputs, at least this share must end each way, or they say little about it. */
const MIN_SHARE = 0.05;

/** Resolves to the report of a planted bug, and throws if the fuzzer misses it. */
export async function catchBug(name, seed, directory) {
  const bug = BUGS[name];
  const plan = [{ name: bug.target, from: 0, to: TARGETS[bug.target].inputs }];
  const report = await trial({ seed, plan, directory, bug }).then(
    () => "Every input passed.",
    ({ message }) => message,
  );
  assert(bug.failure.test(report), `The fuzzer missed that ${name}. ${report}`);
  return report;
}

export async function run({ seed, scale, scratch, log }) {
  const plan = Object.entries(TARGETS).map(([name, { inputs }]) => ({
    name,
    from: 0,
    to: scale === "full" ? inputs : Math.max(QUICK.atLeast, inputs * QUICK.share),
  }));
  const tallies = [];
  const onTally = (tally) => {
    const { name, accepted, acceptedOdd, refused } = tally;
    log(`${name}: ${refused} refused, ${accepted} accepted, ${acceptedOdd} of those with an odd value or damage`);
    tallies.push(tally);
  };
  await trial({ seed, plan, directory: join(scratch, "trial"), onTally });

  const all = (field) => tallies.map((tally) => tally[field]);
  const total = (field) => all(field).reduce((sum, count) => sum + count);
  const figures = {
    inputs: total("accepted") + total("refused"),
    slowestInputMs: Math.ceil(Math.max(...all("slowestMs"))),
    peakMiB: Math.ceil(Math.max(...all("peakMiB"))),
    cpuSeconds: Math.round(total("cpuMs") / 1000),
  };
  for (const { name, accepted, refused } of tallies) {
    assert(
      Math.min(accepted, refused) >= MIN_SHARE * (accepted + refused),
      `Nearly all inputs of ${name} end alike.`,
    );
    Object.assign(figures, { [`${name}Accepted`]: accepted, [`${name}Refused`]: refused });
  }
  if (scale === "quick") return figures;
  for (const [number, name] of Object.keys(BUGS).entries()) {
    await catchBug(name, seed, join(scratch, `bug-${number}`));
    log(`caught the planted bug: ${name}`);
  }
  return { ...figures, plantedBugsCaught: Object.keys(BUGS).length };
}
