/**
 * Kills the first process to open a store of 0.1.0, before each of its system calls that changes a file. The next open
 * must find all that the store was made from: snapshots, unsaved work, the pause and the undo point.
 */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openStore } from "varve";
import { TREES } from "../../test/format/fixtures/1/contents.js";
import { readingOf } from "../../test/format/trees.js";
import { fixturePath, unpackInto } from "../../test/format/unpack.js";
import { expectOneOf, expectSound, liveContent, savedContent } from "../audit.js";
import { usableDrivers } from "../drivers.js";
import { unmountBelow } from "../power/mounts.js";
import { callsIn, FORMAT } from "../power/strace.js";
import { Random } from "../random.js";
import { Tally } from "../tally.js";

const SET = "0.1.0";
const FACTS = JSON.parse(readFileSync(fixturePath(SET, "facts.json")));
const VICTIM = fileURLToPath(new URL("victim.js", import.meta.url));
const CALLS =
  "pwrite64 ftruncate fsync fdatasync syncfs mkdir mkdirat rename renameat2 unlink unlinkat rmdir mount";
const QUICK_KILLS = 4;

function expectTree(content, key) {
  const { files, state } = TREES[key];
  expectOneOf(content, [{ files: readingOf(files), state: readingOf(state) }], `"${key}" is not as it was written`);
}

async function expectSnapshots(store, keys) {
  assert.equal((await store.snapshots.list()).length, keys.length);
  for (const key of keys) expectTree(await savedContent(store, FACTS.snapshots[key].id), key);
}

const CHECKS = {
  async store(store, root) {
    await expectSnapshots(store, ["base", "edit", "branch", "imported"]);
    const [main, live, paused] = await Promise.all(
      ["main", "live", "paused"].map((name) => store.workspaces.get(name)),
    );
    expectTree(liveContent(live), "live");
    await paused.resume();
    expectTree(liveContent(paused), "paused");
    mkdirSync(join(root, "main"));
    await main.update({ path: join(root, "main") });
    await main.undo();
    expectTree(liveContent(main), "undone");
  },
  async "overlay-store"(store) {
    await expectSnapshots(store, ["imported"]);
    const ws = await store.workspaces.get("overlay");
    expectTree(await savedContent(store, (await ws.snapshot()).id), "overlay");
  },
};

/** Runs the victim under strace on a new copy of the store, and checks what is left. Returns strace's outcome. */
async function trial(root, name, rules) {
  const [path, log] = [join(root, "store"), join(root, "strace.log")];
  mkdirSync(path, { recursive: true });
  unpackInto(path, SET, name);
  const args = [
    ...FORMAT,
    "-f",
    "-qq",
    "-o",
    log,
    ...rules.flatMap((rule) => ["-e", rule]),
    process.execPath,
    VICTIM,
    path,
  ];
  // With one thread for libuv, its calls come in an order that strace can count.
  const { status, signal, stderr } = spawnSync("strace", args, {
    env: { ...process.env, UV_THREADPOOL_SIZE: "1" },
  });
  assert(status === 0 || signal === "SIGKILL", `The victim has failed: ${stderr}`);
  const calls = [...callsIn(readFileSync(log, "latin1"))];
  const store = await openStore(path, { lockTimeout: 0, threads: 0 });
  try {
    await store.gc({ thorough: true });
    await CHECKS[name](store, root);
    await expectSound(store);
  } catch (cause) {
    throw new Error(`In ${root}, after ${rules.join(" ")}: ${cause.message}`, { cause });
  } finally {
    await store.close();
  }
  unmountBelow(root);
  rmSync(root, { recursive: true });
  return { calls, isKilled: signal === "SIGKILL" };
}

/** strace counts the calls of each name apart, and in each thread. */
function momentsIn(calls) {
  const counts = new Tally();
  const moments = calls.map(({ thread, name }) => {
    counts.add(`${thread} ${name}`);
    return `${name}:signal=KILL:when=${counts.of(`${thread} ${name}`)}`;
  });
  return [...new Set(moments)];
}

export async function run({ seed, scale, scratch, log }) {
  const hasOverlays = scale === "full" && (await usableDrivers(scratch, log)).includes("overlay");
  const [root, random, tally] = [join(scratch, "root"), new Random(seed), new Tally()];
  const trace = `trace=${CALLS.split(" ").map((name) => `?${name}`)}`;
  for (const name of hasOverlays ? Object.keys(CHECKS) : ["store"]) {
    const moments = momentsIn((await trial(root, name, [trace])).calls);
    const writes = moments.filter((moment) => moment.startsWith("pwrite64"));
    for (const moment of scale === "full"
      ? moments
      : Array.from({ length: QUICK_KILLS }, () => random.pick(writes))) {
      const { isKilled } = await trial(root, name, [trace, `inject=${moment}`]);
      tally.add(isKilled ? `kills in the ${name}` : "runs that ended first, and are not counted");
    }
    log(`${tally.of(`kills in the ${name}`)} kills in the ${name}`);
  }
  return tally.toFigures();
}
