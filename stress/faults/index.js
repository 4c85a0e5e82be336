/**
 * Every step of the story under faults: system calls that fail, few descriptors, and disks that are really full. The
 * call must give the right answer or a typed error, lose nothing, and work when it is made again.
 */
import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { startMinio } from "../../test/support/minio.js";
import { makeInputs } from "../power/files.js";
import { mounted, newFileSystem, tmpfs } from "../power/mounts.js";
import { rehearse } from "../power/oracle.js";
import { makeRemotes } from "../power/remotes.js";
import { Random } from "../random.js";

/** Far above what a trial takes. */
const HANG_MS = 60_000;
/** After this many, no further story is begun. */
const MAX_FAILURES = 20;

/** Each round tries one kind of fault on a `share` of the steps. In a `cold` one, each trial has a new process. */
const ROUNDS = {
  quick: [
    { kind: "failingCalls", count: 1 },
    { kind: "fewDescriptors", rooms: [2], share: 0.4 },
    { kind: "fewDescriptors", rooms: [0], cold: true, share: 0.15 },
    { kind: "noBlocks", rooms: [0], share: 0.4 },
  ],
  full: [
    { kind: "failingCalls", count: 10 },
    { kind: "failingCalls", count: 2, driver: "overlay" },
    { kind: "fewDescriptors", rooms: [3], driver: "overlay" },
    { kind: "noBlocks", rooms: [3], driver: "overlay" },
    { kind: "fewDescriptors", rooms: [1, 2, 3, 4, 6] },
    { kind: "fewDescriptors", rooms: [0], cold: true },
    { kind: "fewDescriptors", rooms: [12, 17, 20], large: true },
    { kind: "noBlocks", rooms: [0, 3, 16] },
    { kind: "noBlocks", rooms: [0], disk: "ext4" },
    { kind: "noInodes", rooms: [0, 3] },
  ],
};

/** Runs the story once, and keeps the files as they are before each step. */
async function prepare(plot, fixtures) {
  const fixtureOf = (index) => join(fixtures, String(index));
  mkdirSync(fixtures);
  const scenes = await rehearse(plot, (index) =>
    execFileSync("cp", ["-a", "--one-file-system", plot.root, fixtureOf(index)]),
  );
  return scenes.map(({ index, before, after, live, liveAfter, answer }) => {
    return { index, before, after, live, liveAfter, answer, fixture: fixtureOf(index) };
  });
}

/** Resolves to the first failure, if there is one, and the steps after the one that failed. */
async function inSubject(job, onVerdict) {
  // With one thread for libuv, its calls come in an order that strace can count.
  const env = { ...process.env, UV_THREADPOOL_SIZE: "1" };
  const subject = fork(new URL("subject.js", import.meta.url), { env, serialization: "advanced" });
  let [trying, step, failure] = ["the start", Number.POSITIVE_INFINITY, undefined];
  const fail = (why) => {
    failure ??= `Story ${job.plot.seed}, ${trying}: ${why}`;
    subject.kill("SIGKILL");
  };
  const watchdog = setTimeout(fail, HANG_MS, "it hangs.");
  subject.on("message", (message) => {
    watchdog.refresh();
    if (message.trying && !failure) [trying, step] = [message.trying, message.index];
    if (message.failure) fail(message.failure);
    if (message.verdict) onVerdict(message.verdict);
  });
  subject.send(job);
  const [code, signal] = await once(subject, "close").finally(() => clearTimeout(watchdog));
  if (code !== 0) fail(`the process ended with ${signal ?? `status ${code}`}.`);
  return { failure, rest: failure ? job.scenes.filter(({ index }) => index > step) : [] };
}

/** Makes all rounds on one story, and adds to the figures and the failures. */
async function injectFaults({ seed, scale, scratch, log }, server, figures, failures) {
  const small = { root: join(scratch, "root"), inputs: join(scratch, `inputs-${seed}`), seed };
  await makeInputs(small.inputs, seed);
  await makeRemotes(small.inputs, seed, server);
  const stories = new Map();
  for (const [number, round] of ROUNDS[scale].entries()) {
    const { kind, share = 1, cold, large = false, driver = "directory", disk = "tmpfs", ...more } = round;
    const [plot, story] = [{ ...small, large, driver }, `${driver}-${large ? "large" : "small"}`];
    if (!stories.has(story)) stories.set(story, await prepare(plot, join(scratch, story)));
    const random = new Random(seed, number);
    const scenes = stories.get(story).filter(() => random.chance(share));
    const count = (verdict) => {
      if (verdict === "missed") return;
      for (const name of ["faults", verdict, kind]) figures[name] = (figures[name] ?? 0) + 1;
    };
    const mount =
      disk === "tmpfs"
        ? tmpfs(`size=${large ? "256m" : "8m"},nr_inodes=400`)
        : newFileSystem(disk, join(scratch, "disk"), 16);
    await mounted(mount, plot.root, async () => {
      // A run is long, so a failure ends only its own step.
      const todo = cold ? scenes.map((scene) => [scene]) : [scenes];
      for (const some of todo) {
        const { failure, rest } = await inSubject({ ...more, kind, plot, scratch, scenes: some }, count);
        if (!failure) continue;
        log(failure);
        failures.push(failure);
        if (rest.length > 0) todo.push(rest);
      }
    });
    log(`${figures.faults} faults after ${JSON.stringify(round)}`);
  }
}

export async function run(options) {
  const figures = { faults: 0, refused: 0, endured: 0 };
  const failures = [];
  for (
    let story = 0;
    story === 0 || (figures.faults < (options.count ?? 0) && failures.length < MAX_FAILURES);
    story++
  ) {
    const seed = story === 0 ? options.seed : `${options.seed}.${story}`;
    const server = await startMinio();
    const inject = () => injectFaults({ ...options, seed }, server, figures, failures);
    await mounted(tmpfs("size=2g"), options.scratch, inject).finally(server.stop);
  }
  if (failures.length > 0) throw new Error(`Failed trials: ${failures.length}. The first: ${failures[0]}`);
  return figures;
}
