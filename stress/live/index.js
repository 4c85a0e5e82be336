/** Snapshots, forks and reverts of a workspace that other processes are writing in, with no hook and no option. */
import { chmodSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { usableDrivers } from "../drivers.js";
import { Tally } from "../tally.js";
import { KINDS } from "./kinds/index.js";
import { summaryOf } from "./result.js";
import { play } from "./round.js";
import { ORDINARY_USER, playAsUser } from "./user.js";

/** For each writer: how often each operation is made, and how large its files are. */
const PLANS = {
  quick: { snapshots: 2, forks: 1, reverts: 2, refusals: 1, megabytes: 3, bystanders: 50 },
  full: { snapshots: 4, forks: 2, reverts: 4, refusals: 1, megabytes: 35, bystanders: 500 },
};
/** What the first round does beyond that. */
const MORE = {
  // A small database is often read between two transactions.
  quick: { "sqlite-wal": { megabytes: 35 }, "sqlite-rollback": { megabytes: 35 } },
  full: {
    "sqlite-wal": { snapshots: 100 },
    "sqlite-rollback": { snapshots: 100 },
    "sqlite-reconnecting": { snapshots: 10 },
    postgres: { snapshots: 100 },
    map: { snapshots: 10 },
    build: { reverts: 30 },
  },
};
/** At the quick scale, only these take part in the rounds after the first. */
const SAMPLE = ["sqlite-wal", "open-log"];

function plansFor(names, { seed, scale }, isFirst) {
  const chosen = scale === "quick" && !isFirst ? SAMPLE : names;
  const planOf = (name) => ({ seed, ...PLANS[scale], ...(isFirst && MORE[scale][name]) });
  return Object.fromEntries(chosen.map((name) => [name, planOf(name)]));
}

function figuresOf(results) {
  const tally = new Tally();
  const raise = (name, ms) => tally.add(name, Math.max(0, Math.round(ms) - tally.of(name)));
  for (const { writer, operation, passed, pauseMs, controlMs } of results) {
    tally.add(`${writer}, ${operation}`, passed);
    if (pauseMs !== undefined) raise(`${writer}, ${operation}, longest pause in ms`, pauseMs);
    if (controlMs !== undefined) raise(`${writer}, ${operation}, longest pause of the control in ms`, controlMs);
  }
  return tally.toFigures();
}

/** The first failure of each sort: those that differ only in numbers and paths are one sort. */
function describeFailures(result) {
  const sortOf = (text) => text.replace(/\S*\d\S*/g, "");
  const sorts = new Map(result.failures.toReversed().map((text) => [sortOf(text), text]));
  const lines = [...sorts].map(
    ([sort, text]) => `${result.failures.filter((each) => sortOf(each) === sort).length} like: ${text}`,
  );
  return [`${result.round}: ${summaryOf(result)}`, ...lines].join("\n    ");
}

export async function run({ seed, scale, scratch, log }) {
  // PostgreSQL and the ordinary user must reach their files.
  process.umask(0o022);
  chmodSync(scratch, 0o755);
  for (const { name, lacks } of KINDS) if (lacks) log(`The writer ${name} is left out: it needs ${lacks}.`);
  const names = KINDS.filter(({ lacks }) => !lacks).map(({ name }) => name);
  const rounds = (await usableDrivers(scratch, log)).map((driver) => ({ name: driver, driver, start: play }));
  if (scale === "full")
    rounds.push({ name: "watched", driver: "directory", start: (round) => play({ ...round, isWatched: true }) });
  if (ORDINARY_USER) rounds.push({ name: "user", driver: "directory", start: playAsUser });

  const results = [];
  for (const [index, { name, driver, start }] of rounds.entries()) {
    const root = join(scratch, name);
    mkdirSync(root);
    const plans = plansFor(names, { seed, scale }, index === 0);
    const played = await start({ root, driver, plans, log: (line) => log(`${name}: ${line}`) });
    results.push(...played.map((result) => ({ ...result, round: name })));
  }
  const failed = results.filter(({ failures }) => failures.length > 0);
  if (failed.length > 0) throw new Error(["Beside a writer:", ...failed.map(describeFailures)].join("\n  "));
  return { rounds: rounds.map(({ name }) => name).join(", "), ...figuresOf(results) };
}
