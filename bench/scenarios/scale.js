/** Ten times the files may cost twelve times the time. */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { findCorpus } from "../cache.js";
import { each, listing, race } from "../race.js";
import { compare, MEMORY_LIMIT } from "../results.js";
import { editFiles, pickFiles, survey, verify } from "../trees.js";
import { checkEdits, Varve } from "../varve.js";

/** The smaller corpus, and the snapshot of a few edits, get this many samples a run. */
const REPEATS = 3;

/** The cached corpora take too long to copy, so they are only read. The edits are made in a fork. */
async function* tenfold(run, shape, count, title) {
  const { scratch, runs } = run;
  const cases = {};
  for (const files of [count, count / 10]) {
    const { path } = await findCorpus(`${shape}-${files}`, run.cache);
    cases[`${files.toLocaleString("en")} files`] = { tree: path, expected: survey(path) };
  }
  const [large, small] = Object.keys(cases);
  const inTurns = (repeatLarge, step) => {
    const takesPart = (name, round) => repeatLarge || name === small || round % REPEATS === 0;
    const contender = (name, timed, round) => takesPart(name, round) && step(cases[name], timed, round);
    return race(run, runs * REPEATS, each([large, small], contender));
  };
  function* judge(step, samples) {
    yield compare(`${title}: ${step}`, samples, "seconds", [{ against: [small], atMost: 12 }]);
    yield compare(`peak memory, ${title}: ${step}`, samples, "peakBytes", [{ atMost: MEMORY_LIMIT }]);
  }

  const saving = await inTurns(false, async (own, timed) => {
    own.varve = new Varve(scratch.path("varve"), own.tree);
    await own.varve.init();
    const sample = await timed([own.tree], () => own.varve.snapshot());
    own.id = sample.id;
    await own.varve.stop();
    return sample;
  });
  yield* judge("first snapshot", saving);

  const forking = await inTurns(false, async (own, timed, round) => {
    own.fork = { name: `fork-${round}`, path: scratch.path("fork") };
    const sample = await timed([own.varve.path], () => own.varve.call("create", { ...own.fork, from: own.id }));
    await own.varve.stop();
    verify("varve", own.fork.path, own.expected);
    return sample;
  });
  yield* judge("fork", forking);

  const editing = await inTurns(true, async (own, timed) => {
    const { varve, fork } = own;
    own.edited ??= pickFiles(own.expected);
    editFiles(fork.path, own.edited);
    const sample = await timed([listing(fork.path), varve.path], () => varve.call("snapshot", { name: fork.name }));
    checkEdits(sample, own.edited);
    return sample;
  });
  yield* judge("snapshot after 10 files changed", editing);
}

export const manyFiles = (run) => tenfold(run, "files", run.scale.manyFiles, "many files");

export const wideDirectory = (run) => tenfold(run, "wide", run.scale.wideEntries, "one wide directory");

/** Ten chains of directories, each of which holds a file. */
function writeDeepTree(root, depth) {
  for (let chain = 0; chain < 10; chain++) {
    for (let level = 0, path = join(root, String(chain)); level < depth; level++, path += "/d") {
      mkdirSync(path, { recursive: true });
      writeFileSync(`${path}/f`, `${chain} ${level}`);
    }
  }
}

export async function* deepTree(run) {
  const cases = {};
  for (const depth of [run.scale.treeDepth, run.scale.treeDepth / 10]) {
    const varve = new Varve(run.scratch.path("varve"), run.scratch.path("tree"));
    writeDeepTree(varve.tree, depth);
    await varve.init();
    await varve.snapshot();
    cases[`depth ${depth.toLocaleString("en")}`] = varve;
  }
  const scan = (name, timed) => timed([listing(cases[name].tree)], () => cases[name].snapshot());
  const samples = await race(run, run.runs * REPEATS, each(Object.keys(cases), scan));
  yield compare("deep directories: snapshot with nothing changed", samples, "seconds", [
    { against: [Object.keys(cases)[1]], atMost: 12 },
  ]);
}
