/** Snapshot, revert and fork of a corpus. */
import { Restic, tar, untar } from "../peers.js";
import { each, race } from "../race.js";
import { compare, peakMemory } from "../results.js";
import { editFiles, verify } from "../trees.js";

const TOOLS = ["varve", "git", "restic"];
/** Steps that take a fraction of a second get this many samples a run. */
const REPEATS = 3;
const NEAR_GIT = [{ against: ["git"], atMost: 1.25 }];

/** restic takes seconds where the others take milliseconds, so it gets one sample a run. */
const sitsOut = (tool, round) => tool === "restic" && round % REPEATS !== 0;

export async function* firstSnapshot(run) {
  const samples = await race(
    run,
    run.runs,
    each(TOOLS, async (tool, timed) => {
      const repository = await run.site.reset(tool);
      return {
        ...(await timed([repository.tree, repository.path], () => repository.snapshot())),
        bytes: await repository.bytes(),
      };
    }),
  );
  yield compare("first snapshot", samples, "seconds", [
    { against: ["restic"], atMost: 1 / 2 },
    { against: ["git"], atMost: 1 / 3 },
  ]);
  yield compare("bytes stored", samples, "bytes", [{ against: ["restic"], atMost: 1 }]);
  yield peakMemory("first snapshot", samples.varve);
}

export async function* snapshot(run) {
  const { site } = run;
  await race(
    run,
    1,
    each(TOOLS, (tool) => site.saved(tool)),
  );
  const samples = await race(
    run,
    run.runs * REPEATS,
    each(TOOLS, async (tool, timed, round) => {
      if (sitsOut(tool, round)) return;
      const repository = await site.repository(tool);
      const edited = site.edit();
      const sample = await timed([repository.tree, repository.path], () => repository.snapshot());
      if (tool === "varve" && sample.stats.modified !== edited.length) {
        throw new Error(`varve saw ${sample.stats.modified} of ${edited.length} edits.`);
      }
      return sample;
    }),
  );
  yield compare("snapshot after 10 files changed", samples, "seconds", NEAR_GIT);
  yield peakMemory("small snapshots", samples.varve);
}

export async function* revert(run) {
  const { site } = run;
  const expected = site.survey();
  const bases = await race(
    run,
    1,
    each(TOOLS, (tool) => site.saved(tool)),
  );
  // restic sets the metadata of every file anew, after which the others would have to read them all again.
  const resticTree = run.scratch.path("restic");
  if (Restic.canRevert) await bases.restic[0].repository.fork(bases.restic[0].id, resticTree);

  const contenders = each(TOOLS, async (tool, timed, round) => {
    if (sitsOut(tool, round)) return;
    const [{ repository, id }] = bases[tool];
    const tree = tool === "restic" ? resticTree : site.tree;
    const edited = site.edit();
    if (tree !== site.tree) editFiles(tree, edited);
    const sample = await timed([tree, repository.path], () => repository.revert(id, tree));
    verify(tool, tree, expected);
    return sample;
  });
  if (!Restic.canRevert) contenders.restic = null;
  const samples = await race(run, run.runs * REPEATS, contenders);
  yield compare("revert after 10 files changed", samples, "seconds", NEAR_GIT);
  yield peakMemory("small reverts", samples.varve);
}

/** The contender that unpacks a tar archive of the site's tree. */
export function unpacking({ site, scratch }, expected) {
  return async (timed) => {
    const archive = await site.once("archive", async () => {
      const path = site.scratch.path("tar.zst");
      await tar(site.tree, path);
      return path;
    });
    const to = scratch.path("untar");
    const sample = await timed([archive], () => untar(archive, to));
    verify("tar", to, expected);
    return sample;
  };
}

export async function* fork(run) {
  const expected = run.site.survey();
  const samples = await race(run, run.runs, {
    ...each(["varve", "git"], async (tool, timed) => {
      const { repository, id } = await run.site.saved(tool);
      // A new process has nothing of the snapshot in its caches.
      await repository.stop?.();
      const to = run.scratch.path(tool);
      const sample = await timed([repository.path], () => repository.fork(id, to));
      verify(tool, to, expected);
      return sample;
    }),
    tar: unpacking(run, expected),
  });
  yield compare("fork to a new directory", samples, "seconds", [{ against: ["git", "tar"], atMost: 1.2 }]);
  yield peakMemory("fork", samples.varve);
}
