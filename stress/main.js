/**
 * Tries to break the invariants. Each part is a folder whose index.js exports `run({ seed, scale, count, scratch, log })`,
 * which throws if an invariant broke, and else resolves to a flat object of figures.
 */
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import * as os from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { runApart } from "./apart.js";

const PARTS = ["power", "faults", "kills", "load", "live", "watch", "upgrade", "fuzz", "native"];

function parseNumber(text) {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number of at most nine digits.");
  return Number(text);
}

function parseParts(text) {
  const parts = text.split(",");
  if (parts.every((part) => PARTS.includes(part))) return parts;
  throw new InvalidArgumentError(`The parts are: ${PARTS.join(", ")}.`);
}

const program = new Command("npm run stress --")
  .option("--seed <n>", "repeat the choices of an earlier run (default: a new seed)", parseNumber)
  .option("--only <parts>", `some of ${PARTS.join(", ")}, with commas between`, parseParts)
  .option("--quick", "a slice of each part, as the tests run it")
  .option("--power-losses <n>", "go on until there have been this many (default: 5000)", parseNumber)
  .option("--faults <n>", "go on until there have been this many (default: one pass, about 1000)", parseNumber)
  .option("--kills <n>", "go on until there have been this many (default: 1000)", parseNumber)
  .option("--json", "print the results as JSON, and the text on stderr")
  .option("--scratch <dir>", "where to work", os.tmpdir())
  .parse();
const options = program.opts();
const { seed = randomInt(1e9), only = PARTS } = options;
const scale = options.quick ? "quick" : "full";
const COUNTS = {
  power: ["--power-losses", options.powerLosses],
  faults: ["--faults", options.faults],
  kills: ["--kills", options.kills],
};
const say = options.json ? console.error : console.log;

function makeScratch(part) {
  mkdirSync(options.scratch, { recursive: true });
  return realpathSync(mkdtempSync(join(options.scratch, `varve-stress-${part}-`)));
}

/** A failure ends its own part only, and leaves its files to be looked at. */
async function runPart(part) {
  const scratch = makeScratch(part);
  const [flag, count] = COUNTS[part] ?? [];
  const started = performance.now();
  say(`\n== ${part}, in ${scratch}`);
  const outcome = await runApart(part, { seed, scale, count, scratch, log: (line) => say(`  ${line}`) }).then(
    (figures) => ({ ok: true, figures }),
    (error) => ({ ok: false, failure: error.message }),
  );
  const seconds = Math.round((performance.now() - started) / 1000);
  if (outcome.ok) {
    execFileSync("chmod", ["-R", "u+rwX", scratch]);
    execFileSync("rm", ["-rf", scratch]);
    for (const [name, value] of Object.entries(outcome.figures)) say(`  ${name}: ${value}`);
    say(`passed in ${seconds} s`);
  } else {
    say(`${outcome.failure}\nFAILED after ${seconds} s. Its files are kept. To repeat it:`);
    const flags = `${options.quick ? " --quick" : ""}${count === undefined ? "" : ` ${flag} ${count}`}`;
    say(`  npm run stress -- --only ${part} --seed ${seed}${flags}`);
  }
  return { part, seconds, ...outcome };
}

async function main() {
  const machine = `${os.availableParallelism()} cores, ${os.type()} ${os.release()}, Node ${process.versions.node}`;
  say(`Seed ${seed}, ${scale} scale, on ${machine}`);
  const parts = [];
  for (const part of only) parts.push(await runPart(part));

  const failed = parts.filter(({ ok }) => !ok).map(({ part }) => part);
  say(failed.length > 0 ? `\nFailed: ${failed.join(", ")}.` : "\nEvery part passed.");
  if (options.json) console.log(JSON.stringify({ seed, scale, machine, parts }, null, 2));
  process.exitCode = failed.length > 0 ? 1 : 0;
}

await main().catch((error) => program.error(error.message));
