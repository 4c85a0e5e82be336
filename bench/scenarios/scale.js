/** Ten times the files may cost twelve times the time. */
import { findCorpus } from "../cache.js";
import { each, listing, race } from "../race.js";
import { compare, GiB } from "../results.js";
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
    yield compare(`peak memory, ${title}: ${step}`, samples, "peakBytes", [{ atMost: GiB }]);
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
