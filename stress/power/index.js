/** Power losses: simulated below the code, from the system calls of a real run, and then on a real filesystem. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { startMinio } from "../../test/support/minio.js";
import { makeInputs } from "./files.js";
import { cutOnExt4, noticesNoSyncs } from "./loop.js";
import { mounted, tmpfs } from "./mounts.js";
import { rehearse } from "./oracle.js";
import { makeRemotes } from "./remotes.js";
import { Simulation } from "./simulate.js";

/** `share`, `kills`, `large` and `ext4` say how much is tried of each kind of loss, and `syncs` which are taken out. */
const SCALES = {
  quick: {
    losses: 1,
    share: 0.04,
    kills: 0.05,
    syncs: /^(snapshot one|remove|gc:|import image|export|fork a snapshot)/,
    large: 0,
    ext4: 0.02,
  },
  full: { losses: 5000, share: 1, kills: 1, syncs: /./, large: 0.2, ext4: 0.5 },
};

const LOSSES_PER_KILL = 8;

/** The syncs without which nothing is lost, and why they are there all the same. */
const SPARE = [
  // SQLite guards a catalog that does not count yet. Its sync of the finished database is caught.
  /^create the store: SQLite's fsync 1 of .*\/catalog\.db-(journal|wal)$/,
  // Connecting to the catalog syncs its directory, for what a killed process may have left, and here none has.
  /^(close and open: varve's fsync 1|repair .* catalog: varve's fsync 4) of .*\/store$/,
  // That has also made the log's name safe before SQLite does.
  /: SQLite's fsync 1 of .*\/store$/,
  // If a rebuilt catalog's last rename is lost, the next open does it again.
  /^repair .* catalog: varve's fsync 3 of .*\/store$/,
  // A rebuild is whole before the new catalog's first commit, which changes nothing that a user can see.
  /^repair .* catalog: SQLite's fsync 1 of .*-wal$/,
  // The copies of templates, defaults and pauses are read only if the catalog is lost as well as the power.
  /: varve's fdatasync 1 of .*\/(templates|selections)\.json\.new$/,
  /^(set|remove) a template: varve's fsync \d+ of .*\/store$/,
  /^(pause|resume|set the default): varve's fsync \d+ of .*\/store\/workspaces\/\w+$/,
  /^pull encrypted, into a workspace: varve's fsync [23] of .*\/store\/workspaces\/\w+$/,
  // The next open writes the store's location again. It is missed only by a copy that is made before that.
  /^create the store: varve's (fdatasync 1 of .*\/location\.json\.new|fsync [45] of .*\/store)$/,
];

async function takeOutSyncs(simulation, wanted, log) {
  const [afterKill] = simulation
    .kills()
    .filter(({ name }) => /^import image: .*-wal$/.test(name))
    .slice(-1);
  const verdicts = [
    ...(await simulation.takeOutSyncs(wanted)),
    ...(await afterKill.rerun().takeOutSyncs((name) => /varve's .*-wal$/.test(name))),
  ];
  const named = (kind) => verdicts.filter(({ verdict }) => verdict === kind).map(({ name }) => name);
  for (const { name, verdict } of verdicts) if (verdict !== "caught") log(`${verdict}: ${name}`);
  assert.deepEqual(
    named("spare").filter((name) => !SPARE.some((pattern) => pattern.test(name))),
    [],
    "Nothing is lost without these syncs: they are needless, or the checks are blind.",
  );
  const [syncsCaught, syncsDoubled, syncsSpare] = ["caught", "doubled", "spare"].map((each) => named(each).length);
  return { syncsTakenOut: verdicts.length, syncsCaught, syncsDoubled, syncsSpare };
}

async function cutPower({ seed, scale, count, scratch, log }, server) {
  const losses = count ?? SCALES[scale].losses;
  const { share, kills, syncs, large, ext4 } = SCALES[scale];
  const figures = { powerLosses: 0, ofThemAfterAKill: 0 };
  const stage = async (story, more) => {
    const plot = {
      root: join(scratch, "root"),
      inputs: join(scratch, `inputs-${story}`),
      seed: `${seed}.${story}`,
    };
    await makeInputs(plot.inputs, plot.seed);
    await makeRemotes(plot.inputs, plot.seed, server);
    return Simulation.of({ ...plot, ...more }, scratch);
  };

  const first = await stage(0);
  figures.powerLosses += await first.cutEverywhere(share);
  log(`${figures.powerLosses} losses in a story of ${first.scenes.length} steps and ${first.events.length} events`);
  for (const kill of first.kills().filter((_, index) => index % (1 / kills) === 0))
    figures.ofThemAfterAKill += await kill.rerun().cutHereAndThere(LOSSES_PER_KILL);
  figures.powerLosses += figures.ofThemAfterAKill;
  log(`${figures.ofThemAfterAKill} more after a kill and a rerun`);
  Object.assign(figures, await takeOutSyncs(first, (name) => syncs.test(name), log));

  figures.cutsOnExt4 = await cutOnExt4(first, ext4);
  assert(await noticesNoSyncs(first), "On ext4, nothing is lost without any sync: the cross-check is blind.");
  // An overlay writes within the kernel, where strace sees nothing.
  const plot = { ...first.plot, driver: "overlay" };
  figures.cutsOnExt4WithOverlays = await cutOnExt4({ plot, scratch, scenes: await rehearse(plot) }, ext4);

  if (large > 0) figures.powerLosses += await (await stage(1, { large: true })).cutEverywhere(large);
  for (let story = 2; figures.powerLosses < losses; story++) {
    log(`${figures.powerLosses} losses so far`);
    figures.powerLosses += await (await stage(story)).cutEverywhere(share, losses - figures.powerLosses);
  }
  return figures;
}

/** In memory, where the syncs of thousands of checks cost nothing. The seed makes the same files again. */
export async function run(options) {
  const server = await startMinio();
  return mounted(tmpfs("size=2g"), options.scratch, () => cutPower(options, server)).finally(server.stop);
}
