/** What varve costs the daemon that embeds it. */
import { randomBytes, randomInt } from "node:crypto";
import { closeSync, openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { isMissing } from "../peers.js";
import { race } from "../race.js";
import { compare, formatBytes, KiB, MiB, median } from "../results.js";
import { Site } from "../site.js";
import { filesOf, survey, verify, writeNoise, writeSmallTree } from "../trees.js";
import { Varve } from "../varve.js";

const WORKSPACES = 50;
const PAGE = 4 * KiB;
const READINGS = 20;

/** A first snapshot, a fork, an import and a gc, each in a process that has done nothing before. */
async function watchEach(site, scratch, timed) {
  const [sender, receiver] = [new Varve(scratch.path("varve"), site.tree), new Varve(scratch.path("varve"))];
  const watch = async (varve, inputs, operation, input = {}) => {
    await varve.stop();
    return timed(inputs, () => varve.call("watch", { operation, input }));
  };
  const [file, to] = [scratch.path("image"), scratch.path("fork")];
  await sender.init();
  const snapshot = await watch(sender, [site.tree], "snapshot");
  const { id } = snapshot;
  await sender.call("export", { id, file });
  await sender.stop();
  const imported = await watch(receiver, [file], "import", { file });
  const fork = await watch(receiver, [receiver.path], "create", { name: "main", from: id, path: to });
  verify("varve", to, site.survey());

  // With every other file gone, gc must rewrite every pack.
  for (const [i, [path]] of filesOf(site.survey()).entries()) if (i % 2 === 1) rmSync(join(to, path));
  await receiver.snapshot();
  await receiver.forget([id]);
  const gc = await watch(receiver, [receiver.path], "gc");
  if (gc.packsRewritten === 0) throw new Error("gc found nothing to rewrite.");
  await receiver.stop();
  return { "a first snapshot": snapshot, "a fork": fork, "an import": imported, gc };
}

export async function* eventLoop(run) {
  const { varve } = await race(run, run.runs, { varve: (timed) => watchEach(run.site, run.scratch, timed) });
  for (const step of Object.keys(varve[0])) {
    const samples = { varve: varve.map((round) => round[step]) };
    yield compare(`event-loop delay at p99 during ${step}`, samples, "p99Seconds", [{ below: 0.025 }]);
    yield compare(`event-loop delay at worst during ${step}`, samples, "worstSeconds", [{ below: 0.1 }]);
    yield compare(`most processor time between two turns during ${step}`, samples, "busySeconds", []);
  }
}

/** No two workspaces share a byte, and each has small files and a large one, which take different ways. */
export async function* manyAtOnce({ scratch, scale }) {
  const varve = new Varve(scratch.path("varve"));
  const largeBytes = 16 * KiB * scale.filesEach;
  const trees = new Map(Array.from({ length: WORKSPACES }, (_, i) => [`sandbox-${i}`, scratch.path("tree")]));
  for (const [name, path] of trees) {
    writeSmallTree(path, scale.filesEach);
    writeNoise(join(path, "disk.img"), largeBytes);
    await varve.call("create", { name, path });
  }
  const sample = await varve.call("watch", { operation: "snapshotAll", input: { names: [...trees.keys()] } });
  for (const [i, tree] of [...trees.values()].entries()) {
    const to = scratch.path("fork");
    await varve.fork(sample.ids[i], to);
    verify("varve", to, survey(tree));
  }
  const what = `${WORKSPACES} first snapshots at once, each of ${scale.filesEach} small files and one of ${formatBytes(largeBytes)}`;
  yield compare(`peak memory, ${what}`, { varve: [sample] }, "peakBytes", [{ atMost: 600 * MiB }]);
  yield compare(`event-loop delay at worst, ${what}`, { varve: [sample] }, "worstSeconds", []);
}

/**
 * Memory jitters, so "no growth" needs a margin: over 5,000 cycles, the heap's would be passed by a leak of 300 bytes
 * a cycle. Resident memory also covers the workers and native code, and moves with their collectors.
 */
const GROWTH = {
  heapBytes: ["the heap", MiB],
  residentBytes: ["resident memory", 16 * MiB],
  descriptors: ["open descriptors", 0],
  threads: ["threads", 0],
};

/** Growth is from the median of the first quarter of the readings to that of the last. */
export async function* cycles({ scratch, scale }) {
  const { repository } = await Site.small(scratch).saved("varve");
  await repository.call("cycles", { count: scale.cycles / 5 });
  const readings = [];
  for (let i = 0; i < READINGS; i++) {
    await repository.call("cycles", { count: Math.ceil(scale.cycles / READINGS) });
    readings.push(await repository.call("footprint"));
  }
  for (const [field, [what, atMost]] of Object.entries(GROWTH)) {
    const [first, last] = [readings.slice(0, READINGS / 4), readings.slice(-READINGS / 4)].map((some) =>
      median(some.map((reading) => reading[field])),
    );
    const samples = { growth: [{ [field]: last - first }], "after warm-up": [{ [field]: first }] };
    const title = `${what} over ${scale.cycles} cycles of edit, snapshot, fork, destroy and remove`;
    yield compare(title, samples, field, [{ atMost }]);
  }
}

/** Rewrites a hundredth of a file, in runs that begin at random pages and do not overlap. */
function rewritePages(path, size, runBytes) {
  const starts = [];
  while (starts.length * runBytes < size / 100) {
    const start = PAGE * randomInt((size - runBytes) / PAGE);
    if (starts.every((other) => Math.abs(other - start) >= runBytes)) starts.push(start);
  }
  const fd = openSync(path, "r+");
  for (const start of starts) writeSync(fd, randomBytes(runBytes), 0, runBytes, start);
  closeSync(fd);
}

/** The image is noise, the hard case: no page is empty, repeats or compresses. */
export async function* memoryImage({ scratch, scale }) {
  const site = new Site(scratch);
  const [file, size] = [join(site.tree, "memory.img"), scale.memoryBytes];
  const tools = ["varve", "restic"].filter((tool) => !isMissing(tool));
  const save = async () => {
    const samples = { varve: null, restic: null };
    for (const tool of tools) {
      const repository = await site.repository(tool);
      const before = await repository.bytes();
      const { id } = await repository.snapshot();
      samples[tool] = [{ id, bytes: (await repository.bytes()) - before }];
    }
    return samples;
  };
  writeNoise(file, size);
  await save();
  for (const [how, runBytes, target] of [
    ["in runs of 256 KiB", 256 * KiB, { below: 0.05 * size }],
    ["scattered", PAGE, { against: ["restic"], below: 1 / 2 }],
  ]) {
    rewritePages(file, size, runBytes);
    const samples = await save();
    const to = scratch.path("fork");
    await (await site.repository("varve")).fork(samples.varve[0].id, to);
    verify("varve", to, site.survey());
    const title = `bytes added by 1% of the pages of a ${formatBytes(size)} memory image, ${how}`;
    yield compare(title, samples, "bytes", [target]);
  }
}
