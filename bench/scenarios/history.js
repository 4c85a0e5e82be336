/** Costs that must not grow with the depth of a chain, the number of snapshots or the size of a tree. */
import { existsSync, statfsSync } from "node:fs";
import { each, race } from "../race.js";
import { compare, GiB } from "../results.js";
import { copy, warm } from "../shell.js";
import { Scratch, Site } from "../site.js";
import { pickFiles, verify, verifyRead } from "../trees.js";
import { Varve } from "../varve.js";

/** These steps take milliseconds, so they get this many samples a run. */
const REPEATS = 10;
const SHALLOW = 5;
const FEW = 50;
const MEMORY_FILESYSTEM = "/dev/shm";

/** Thousands of synced commits are made much sooner in memory. */
export function fastPlace(scratch) {
  const { bavail, bsize } = existsSync(MEMORY_FILESYSTEM) ? statfsSync(MEMORY_FILESYSTEM) : {};
  return bavail * bsize > GiB ? MEMORY_FILESYSTEM : scratch.root;
}

/** Two processes share the work, each with a chain of its own. */
async function addUnrelated(store, count) {
  const lengths = [Math.floor(count / 2), Math.ceil(count / 2)];
  const writers = lengths.map(() => new Varve(store));
  await Promise.all(writers.map((writer, i) => writer.call("history", { length: lengths[i] })));
  for (const writer of writers) await writer.stop();
}

/**
 * A workspace of 100 files whose active snapshot, `id`, ends a chain of `depth`, in a store that also holds
 * `unrelated` snapshots. The store is measured in a new process, on the scratch filesystem.
 */
async function siteWithHistory(scratch, depth, unrelated = 0) {
  const fast = new Scratch(fastPlace(scratch));
  const { repository: draft, id: from } = await Site.small(fast).saved("varve");
  const { id } = await draft.call("history", { from, length: depth - 1 });
  await draft.call("destroy", { name: "main" });
  await draft.stop();
  await addUnrelated(draft.path, unrelated);

  const site = new Site(scratch);
  const varve = new Varve(scratch.path("varve"), site.tree);
  await copy(draft.path, varve.path);
  fast.remove();
  await varve.init(id);
  await varve.stop();
  return { site, varve, id, expected: site.survey() };
}

/** Each step starts and ends at the snapshot `id`, so the depth stays as it is. */
const STEPS = {
  async snapshot({ site, varve, id }, timed) {
    site.edit();
    const sample = await timed(() => varve.snapshot());
    await varve.revert(id);
    return sample;
  },
  async revert({ site, varve, id, expected }, timed) {
    site.edit();
    const sample = await timed(() => varve.revert(id));
    verify("varve", site.tree, expected);
    return sample;
  },
  /** Of a file that only the first snapshot of the chain wrote. */
  async lookup({ varve, id, expected }, timed) {
    const path = pickFiles(expected).at(-1);
    const sample = await timed(() => varve.call("read", { id, path }));
    verifyRead(sample, path, expected);
    return sample;
  },
  export({ site, varve, id }, timed) {
    return timed(() => varve.call("export", { id, file: site.scratch.path("image") }));
  },
};

/**
 * Races the first of two named cases against the second. That takes only seconds, so the inputs are read once: to
 * read the larger store before each of its steps would flush the processor's caches for that side alone.
 */
async function ratio(run, title, cases, step, atMost) {
  const names = Object.keys(cases);
  await warm(Object.values(cases).flatMap(({ site, varve }) => [site.tree, varve.path]));
  const contenders = each(names, (name, timed) => step(cases[name], (call) => timed([], call)));
  const samples = await race(run, run.runs * REPEATS, contenders);
  return compare(title, samples, "seconds", [{ against: [names[1]], atMost }]);
}

export async function* depth(run) {
  const cases = {};
  for (const length of [run.scale.depth, SHALLOW])
    cases[`depth ${length}`] = await siteWithHistory(run.scratch, length);
  for (const [name, step] of Object.entries(STEPS)) yield ratio(run, `${name} in a deep chain`, cases, step, 1.5);
}

export async function* crowd(run) {
  const cases = {};
  for (const count of [run.scale.snapshots, FEW]) {
    cases[`${count} snapshots`] = await siteWithHistory(run.scratch, SHALLOW, count - SHALLOW);
  }
  yield ratio(run, "snapshot in a crowded store", cases, STEPS.snapshot, 1.5);
}

async function removeParent({ site, varve }, timed) {
  const { id } = await site.saved("varve");
  site.edit();
  await site.saved("varve");
  const sample = await timed(() => varve.call("remove", { id }));
  if (sample.outcome !== "merged-into-child") throw new Error(`The removal's outcome was ${sample.outcome}.`);
  return sample;
}

export async function* merge(run) {
  const cases = {};
  for (const [name, site] of Object.entries({ "the corpus": run.site, "100 files": Site.small(run.scratch) })) {
    cases[name] = { site, varve: (await site.saved("varve")).repository };
    // That snapshot may have other dependants, the forks of earlier scenarios, so the race starts from the next.
    site.edit();
  }
  const result = await ratio(run, "remove with merge", cases, removeParent, 2);
  for (const { site, varve } of Object.values(cases)) {
    const { id } = await site.saved("varve");
    const expected = site.survey();
    site.edit();
    await varve.revert(id);
    verify("varve", site.tree, expected);
  }
  yield result;
}
