/** Repeats one input, after those that shared its store. With a last number, it runs all the inputs up to that. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TARGETS } from "./targets/index.js";
import { BATCH, trial } from "./trial.js";

const [seed, name, first, last = first] = process.argv.slice(2);
if (!Object.hasOwn(TARGETS, name) || !/^\d+ \d+$/.test(`${first} ${last}`)) {
  console.error(
    `Usage: node stress/fuzz/replay.js SEED TARGET NUMBER [LAST]\nTargets: ${Object.keys(TARGETS).join(", ")}`,
  );
  process.exit(2);
}
const from = TARGETS[name].hasStore ? first - (first % BATCH) : Number(first);
const directory = mkdtempSync(join(tmpdir(), "varve-fuzz-"));
try {
  await trial({
    seed,
    plan: [{ name, from, to: Number(last) + 1 }],
    directory,
    onTally: (tally) => console.log(JSON.stringify(tally)),
  });
  rmSync(directory, { recursive: true });
} catch (error) {
  console.error(`${error.message}\nIts files are in ${directory}.`);
  process.exitCode = 1;
}
