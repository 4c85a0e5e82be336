/** Measures varve beside its peers, and judges each figure against its target. */
import { readFileSync, writeFileSync } from "node:fs";
import * as os from "node:os";
import { join, resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { CORPUS_NAMES, findCorpus } from "./cache.js";
import { drawChart } from "./chart.js";
import { choosePeers, PEER_NAMES, VERSIONS } from "./peers.js";
import { formatBytes, formatResult, formatSeconds } from "./results.js";
import { FULL_SCALE, ON_EACH_CORPUS, ON_REQUEST, ONCE, QUICK_SCALE } from "./scenarios/index.js";
import { shell } from "./shell.js";
import { Scratch, Site } from "./site.js";
import { filesOf } from "./trees.js";
import { PACKAGE, Varve } from "./varve.js";

const NAMES = Object.keys({ ...ON_EACH_CORPUS, ...ONCE });
const METHOD = `Figures are medians, with warm caches. varve's store is open before its clock starts, and it syncs what it stores.
A peer's time is that of its whole command: restic and borg derive a key, tar syncs its archive, and git, cp and rsync sync next to nothing.`;

function parseRuns(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above zero.");
  return Number(text);
}

const someOf = (known) => (text) => {
  const names = text.split(",");
  if (names.every((name) => known.includes(name))) return names;
  throw new InvalidArgumentError(`Choose from: ${known.join(", ")}.`);
};

const userCache = process.env.XDG_CACHE_HOME || join(os.homedir(), ".cache");
const program = new Command("npm run bench --")
  .option("--corpus <dir...>", `directories, or names built on demand (default: ${CORPUS_NAMES.join(" ")})`)
  .option("--only <scenarios>", `some of ${NAMES.join(", ")}, with commas between`, someOf(NAMES))
  .option("--peers <peers>", `some of ${PEER_NAMES.join(", ")}, with commas between`, someOf(PEER_NAMES))
  .option("--runs <n>", "how often to run each step", parseRuns, 3)
  .option("--quick", "shrink the large files and long histories, to try the benchmark itself")
  .option("--json", "print the results as JSON, and the text on stderr")
  .option("--chart <file>", "draw the main results as an SVG")
  .option("--from <json...>", "measure nothing: take the results of earlier runs with --json")
  .option("--scratch <dir>", "where to work: the filesystem to measure", os.tmpdir())
  .option("--cache <dir>", "where to keep what is built on demand", join(userCache, "varve-bench"))
  .parse();
const options = program.opts();
const cache = resolve(options.cache);
const say = options.json ? console.error : console.log;
const chosen = (scenarios) =>
  Object.entries(scenarios).filter(([name]) => options.only?.includes(name) ?? !ON_REQUEST.includes(name));

async function describeMachine(directory) {
  const machine = {
    cpu: os.cpus()[0]?.model,
    cores: os.availableParallelism(),
    memoryBytes: os.totalmem(),
    system: `${os.type()} ${os.release()}`,
    filesystem: (await shell('df --output=fstype "$1" | tail -1', [directory])).output,
    load: os.loadavg()[0],
    versions: { varve: PACKAGE.version, node: process.versions.node, ...VERSIONS },
  };
  const { cores, cpu, memoryBytes, system, filesystem, load, versions } = machine;
  say(`${cores} cores of ${cpu}, ${formatBytes(memoryBytes)}, ${system}, ${filesystem}, load ${load}`);
  say(
    Object.entries(versions)
      .map(([name, number]) => `${name} ${number ?? "missing"}`)
      .join(", "),
  );
  say(METHOD);
  if (options.quick) say("At --quick scale the verdicts say nothing about the targets.");
  return machine;
}

/** A failure ends its own scenario only. */
async function runScenario(report, [name, scenario], given, parent) {
  const scratch = new Scratch(parent.root);
  const started = performance.now();
  const scale = options.quick ? QUICK_SCALE : FULL_SCALE;
  const corpus = given.site ? given.corpus.name : null;
  try {
    for await (const result of scenario({ ...given, runs: options.runs, scale, cache, scratch })) {
      report.results.push({ scenario: name, corpus, ...result });
      say(`\n${formatResult(report.results.at(-1))}`);
    }
  } catch (error) {
    report.failures.push({ scenario: name, corpus, message: error.message });
    say(`\nFAILED: ${name}: ${error.stack}`);
  }
  await Varve.stopAll();
  scratch.remove();
  say(`  [${name} took ${formatSeconds((performance.now() - started) / 1000)} with set-up and checks]`);
}

async function runOnCorpus(report, corpus, parent) {
  const scratch = new Scratch(parent.root);
  const site = await Site.ofCorpus(corpus, scratch);
  const files = filesOf(site.survey());
  const bytes = files.reduce((sum, [, { size }]) => sum + size, 0);
  report.corpora.push({ name: corpus.name, files: files.length, bytes });
  say(`\n== ${corpus.name}: ${files.length} files, ${formatBytes(bytes)}`);
  for (const scenario of chosen(ON_EACH_CORPUS)) await runScenario(report, scenario, { corpus, site }, scratch);
  scratch.remove();
}

function summarise({ results, failures }) {
  const count = (wanted) => results.flatMap(({ targets }) => targets).filter(({ verdict }) => verdict === wanted);
  say(
    `\nTargets: ${count("met").length} met, ${count("missed").length} missed, ${count("peer missing").length} without their peer.`,
  );
  for (const { title, corpus, targets } of results) {
    if (targets.some(({ verdict }) => verdict === "missed"))
      say(`  missed: ${title}${corpus ? ` (${corpus})` : ""}`);
  }
  for (const { scenario, message } of failures) say(`  failed: ${scenario}: ${message.split("\n")[0]}`);
}

async function measure() {
  choosePeers(options.peers ?? PEER_NAMES);
  const scratch = new Scratch(resolve(options.scratch));
  for (const signal of ["SIGINT", "SIGTERM"])
    process.on(signal, () => process.exit(128 + os.constants.signals[signal]));

  const corpora = [];
  for (const name of options.corpus ?? CORPUS_NAMES) corpora.push(await findCorpus(name, cache));
  const machine = await describeMachine(scratch.root);
  const report = {
    machine,
    runs: options.runs,
    quick: options.quick ?? false,
    corpora: [],
    results: [],
    failures: [],
  };
  if (chosen(ON_EACH_CORPUS).length > 0) for (const corpus of corpora) await runOnCorpus(report, corpus, scratch);
  for (const scenario of chosen(ONCE)) await runScenario(report, scenario, { corpus: corpora[0] }, scratch);
  return report;
}

/** Several reports as one. What was measured again replaces the earlier result, or failure. */
function recall(files) {
  const reports = files.map((file) => JSON.parse(readFileSync(file, "utf8")));
  const all = (field) => reports.flatMap((report) => report[field]);
  const latest = (field, keyOf) => [...new Map(all(field).map((item) => [keyOf(item), item])).values()];
  const results = latest("results", ({ corpus, title }) => `${corpus} ${title}`);
  for (const result of results) say(`${formatResult(result)}\n`);
  const [corpora, quick] = [latest("corpora", ({ name }) => name), all("quick").includes(true)];
  const failures = reports.flatMap((report, i) => {
    const later = reports.slice(i + 1).flatMap((each) => each.results);
    const isRedone = ({ scenario, corpus }) =>
      later.some((each) => each.scenario === scenario && each.corpus === corpus);
    return report.failures.filter((failure) => !isRedone(failure));
  });
  return { ...reports.at(-1), quick, corpora, results, failures };
}

async function main() {
  const report = options.from ? recall(options.from) : await measure();
  summarise(report);
  if (options.json) console.log(JSON.stringify(report, null, 2));
  if (options.chart) writeFileSync(options.chart, drawChart(report));
  process.exitCode = report.failures.length > 0 ? 1 : 0;
}

await main().catch((error) => program.error(error.message));
