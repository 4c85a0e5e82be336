/** Snapshot, revert and fork of a corpus. */
import { floor } from "../floor.js";
import { isMissing, Restic } from "../peers.js";
import { each, listing, onlyOnce, race } from "../race.js";
import { byCorpus, compare, peakMemory } from "../results.js";
import { shell } from "../shell.js";
import { editFiles, verify } from "../trees.js";
import { checkEdits, PACKAGE_FILES } from "../varve.js";

/** Steps that take a fraction of a second get this many samples a run. */
const REPEATS = 3;
const BARE_NODE = "node -e 0";

/** The peers in `others` are slow, and no target names them, so they take one sample. */
function field(judged, others, contender) {
  return { ...each(judged, contender), ...onlyOnce(each(others, contender)) };
}

function walking({ tree }) {
  return { "lstat walk": (timed) => timed([listing(tree)], () => floor("walk", tree)) };
}

/** Each tool's repository, and the id of its snapshot of the tree as it is now. */
async function saveAll(site, tools) {
  const saved = {};
  for (const tool of tools) if (!isMissing(tool)) saved[tool] = await site.saved(tool);
  return saved;
}

export async function* firstSnapshot(run) {
  const { site } = run;
  const contenders = field(
    ["varve", "floor", "git", "jj", "restic", "tar"],
    ["borg", "cp", "rsync"],
    async (tool, timed) => {
      const repository = await site.reset(tool);
      const { sample } = await timed([site.tree, repository.path], () => site.saved(tool));
      return { ...sample, bytes: await repository.bytes(), reserveBytes: repository.reserveBytes?.() };
    },
  );
  const samples = await race(run, run.runs, contenders);
  yield compare("first snapshot", samples, "seconds", [
    { against: ["restic"], atMost: 1 / 2.5 },
    { against: ["git"], atMost: 1 / 4 },
    { against: ["jj"], atMost: 1 / 4 },
    { against: ["tar"], atMost: 1 },
  ]);
  const { varve, ...peers } = samples;
  const lean = varve.map(({ bytes, reserveBytes }) => ({ bytes: bytes - reserveBytes }));
  yield compare(
    "bytes stored",
    { varve, "varve, no reserve": lean, ...peers },
    "bytes",
    byCorpus(run, "tar", { app: 1, linux: 1.03 }),
  );
  yield peakMemory("first snapshot", varve);
}

export async function* snapshot(run) {
  const { site } = run;
  const [judged, others] = [
    ["varve", "git", "jj"],
    ["restic", "borg", "rsync"],
  ];
  const saved = await saveAll(site, [...judged, ...others]);
  const before = {};
  for (const [tool, { repository }] of Object.entries(saved)) before[tool] = await repository.bytes();

  const contenders = field(judged, others, async (tool, timed) => {
    const { repository } = saved[tool];
    const edited = site.edit();
    const sample = await timed([listing(site.tree), repository.path], () => repository.snapshot());
    if (tool === "varve") checkEdits(sample, edited);
    return sample;
  });
  const samples = await race(run, run.runs * REPEATS, { ...contenders, ...walking(site) });
  yield compare("snapshot after 10 files changed", samples, "seconds", [
    ...byCorpus(run, "git", { app: 0.45, linux: 0.4 }),
    { against: ["jj"], below: 1 },
  ]);

  const growth = {};
  for (const [tool, { repository }] of Object.entries(saved)) {
    growth[tool] = [{ bytes: ((await repository.bytes()) - before[tool]) / samples[tool].length }];
  }
  yield compare("mean growth of the store for such a snapshot", growth, "bytes", [{ against: ["git"], atMost: 1 }]);
  yield peakMemory("small snapshots", samples.varve);
}

export async function* revert(run) {
  const { site } = run;
  const expected = site.survey();
  const [judged, others] = [
    ["varve", "git", "jj"],
    ["rsync", ...(Restic.canRevert ? ["restic"] : [])],
  ];
  const saved = await saveAll(site, [...judged, ...others]);
  // restic sets the metadata of every file anew, after which the others would have to read them all again.
  const resticTree = run.scratch.path("restic");
  await saved.restic?.repository.fork(saved.restic.id, resticTree);

  const contenders = field(judged, others, async (tool, timed) => {
    const { repository, id } = saved[tool];
    const tree = tool === "restic" ? resticTree : site.tree;
    if (tree === site.tree) site.edit();
    else editFiles(tree, site.edited);
    const sample = await timed([listing(tree), repository.path], () => repository.revert(id, tree));
    verify(tool, tree, expected);
    return sample;
  });
  if (!Restic.canRevert) contenders.restic = null;
  const samples = await race(run, run.runs * REPEATS, { ...contenders, ...walking(site) });
  yield compare(
    "revert after 10 files changed",
    samples,
    "seconds",
    byCorpus(run, "git", { app: 0.35, linux: 0.25 }),
  );
  yield peakMemory("small reverts", samples.varve);
}

/** varve's command against git's. Node's own start is shown beside them. */
async function fromColdStart(run, title, targets, step) {
  const samples = await race(run, run.runs * REPEATS, {
    ...each(["varve", "git"], step),
    [BARE_NODE]: (timed) => timed([process.execPath], () => shell('"$1" -e 0', [process.execPath])),
  });
  return compare(`${title}, from a cold CLI start`, samples, "seconds", targets);
}

export async function* cold(run) {
  const { site } = run;
  const expected = site.survey();
  const saved = await saveAll(site, ["varve", "git"]);
  // With the store open elsewhere, the command would be spared some of its opening and closing.
  await saved.varve.repository.stop();
  const inputs = (tool) => [listing(site.tree), saved[tool].repository.path, PACKAGE_FILES];

  yield await fromColdStart(run, "revert after 10 files changed", [], async (tool, timed) => {
    const { repository, id } = saved[tool];
    site.edit();
    const step = () => (tool === "varve" ? repository.command("revert", id) : repository.revert(id));
    const sample = await timed(inputs(tool), step);
    verify(tool, site.tree, expected);
    return sample;
  });
  const targets = byCorpus(run, "git", { app: 1.2, linux: 0.7 });
  yield await fromColdStart(run, "snapshot after 10 files changed", targets, async (tool, timed) => {
    const { repository } = saved[tool];
    const edited = site.edit();
    const step = () => (tool === "varve" ? repository.command("snapshot") : repository.snapshot());
    const sample = await timed(inputs(tool), step);
    if (tool === "varve") checkEdits(sample, edited);
    return sample;
  });
}

/** What each contender does in a fork: it writes its tool's snapshot of the site's tree to a new directory. */
export function forking({ site, scratch }, expected) {
  return async (tool, timed) => {
    const { repository, id } = await site.saved(tool);
    // A new process has nothing of the snapshot in its caches.
    await repository.stop?.();
    const to = scratch.path(tool);
    const sample = await timed([repository.path], () => repository.fork(id, to));
    verify(tool, sample.tree ?? to, expected);
    return sample;
  };
}

export async function* fork(run) {
  const contenders = field(
    ["varve", "floor", "git", "tar"],
    ["jj", "restic", "borg", "cp", "rsync"],
    forking(run, run.site.survey()),
  );
  const samples = await race(run, run.runs, contenders);
  yield compare("fork to a new directory", samples, "seconds", [
    { against: ["git"], atMost: 1 },
    { against: ["tar"], atMost: 0.75 },
  ]);
  yield peakMemory("fork", samples.varve);
}
