/** Keeps all kinds of jobs going at once on one store's threads, and prints how many of each there were. */
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { openStore } from "../../dist/index.js";
import { addon } from "../../test/support/addon.js";
import { noise } from "../../test/support/bytes.js";

const { seed, rounds, root } = JSON.parse(process.argv[2]);
const MiB = 1024 * 1024;
const JOBS = [
  "scan",
  "updateIndex",
  "readFiles",
  "readSegment",
  "packChunks",
  "materialize",
  "erase",
  "watch",
  "closeWatch",
];

assert.doesNotMatch(fs.readFileSync("/proc/self/maps", "utf8"), /\/dist\/.*\.node/, "The plain addon is loaded.");
const counts = Object.fromEntries(JOBS.map((name) => [name, 0]));
for (const name of JOBS) {
  const start = addon[name];
  addon[name] = (...args) => {
    counts[name]++;
    return start(...args);
  };
}

/** Enough directories for threads to share a scan, and a file that they share in reading and in copying. */
function edit(ws, round) {
  for (let i = 0; i < 300; i += round === 0 ? 1 : 7) {
    const path = join(ws.path, `d${i % 30}/e${i % 4}/file-${i}`);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, noise(i * 100, `${seed} ${round} ${i}`));
  }
  const large = fs.openSync(join(ws.path, "large"), "w");
  for (const at of [0, 17 * MiB]) fs.writeSync(large, noise(3 * MiB, `${seed} ${round} ${at}`), 0, 3 * MiB, at);
  fs.closeSync(large);
}

async function work(store) {
  const ws = await store.workspaces.create();
  const destroy = ({ id }) => store.workspaces.destroy(id, { deleteFiles: true, discard: true });
  let previous;
  for (let round = 0; round < rounds; round++) {
    // A watcher's thread takes the events of this round, and shares them with the jobs that ask for them.
    const watcher = round % 2 === 1 ? await ws.watch() : undefined;
    edit(ws, round);
    const saved = await ws.snapshot();
    // Files that are open for writing take another way, on which the threads share a list.
    const held = ["d0/e0/file-0", "d29/e3/file-299"].map((path) => fs.openSync(join(ws.path, path), "r+"));
    const forks = await Promise.all([store.workspaces.create({ from: saved.id }), ws.fork()]);
    for (const descriptor of held) fs.closeSync(descriptor);
    for (const fork of forks) assert.equal((await fork.snapshot({ rescan: true })).digest, saved.digest);

    const controller = new AbortController();
    const onProgress = ({ phase }) => phase === "write" && controller.abort();
    await assert.rejects(ws.fork({ signal: controller.signal, onProgress }), { code: "ABORTED" });
    if (previous) {
      await ws.revert(previous.id);
      assert.equal((await ws.snapshot()).digest, previous.digest);
    }
    previous = saved;
    await Promise.all([...forks.map(destroy), watcher?.close()]);
  }
}

const store = await openStore(root, { threads: 4 });
await Promise.all([work(store), work(store), work(store)]);
await store.close();
for (const name of JOBS) assert(counts[name] > 0, `No job was a ${name}.`);
console.log(JSON.stringify(counts));
