/**
 * Snapshots that ask `varve watch` what has changed, while another process changes the files at random and the watcher
 * is stopped and killed. Each must equal the directory, as read without the library.
 */
import assert from "node:assert/strict";
import { fork, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openStore } from "varve";
import { readDisk, readSnapshot } from "../../test/support/disk.js";
import { expectOneOf, expectSound } from "../audit.js";
import { Random } from "../random.js";
import { Tally } from "../tally.js";

const CLI = fileURLToPath(new URL("../../dist/cli.cjs", import.meta.url));
const CHURN = fileURLToPath(new URL("../../test/watch/churn.js", import.meta.url));
const SCALES = { quick: { worlds: 1, rounds: 20 }, full: { worlds: 20, rounds: 150 } };
/** Enough other files to tell a scan from a look at what changed. */
const BYSTANDERS = 300;

async function startWatcher(store, ws) {
  const args = [CLI, "watch", "--json", "--store", store.path];
  const child = spawn(process.execPath, args, { cwd: ws.path, stdio: ["ignore", "pipe", "inherit"] });
  const [line] = await once(child.stdout, "data");
  assert.equal(JSON.parse(line).state, "watching");
  return child;
}

async function kill(child) {
  assert(child.kill("SIGKILL"), "A process has ended by itself.");
  await once(child, "exit");
}

/** Resolves to whether the snapshot took a scan. */
async function checkSnapshot(store, ws, where) {
  let entries = 0;
  const onProgress = ({ phase, done }) => (entries = phase === "scan" ? Math.max(entries, done) : entries);
  const { id } = await ws.snapshot({ onProgress });
  expectOneOf(await readSnapshot(store, id), [readDisk(ws.path)], `${where}, the snapshot is not the directory`);
  return entries >= BYSTANDERS;
}

async function runWorld(root, { rounds, hasLinks }, random, tally) {
  for (const path of ["main/busy", "main/others", "outside"]) fs.mkdirSync(join(root, path), { recursive: true });
  for (let name = 0; name < BYSTANDERS; name++) fs.writeFileSync(join(root, `main/others/${name}`), "");
  const store = await openStore(join(root, "store"));
  const ws = await store.workspaces.create({ path: join(root, "main") });
  await ws.snapshot();
  const churn = fork(CHURN, [join(ws.path, "busy"), join(root, "outside"), random.below(1e9), hasLinks]);
  let watcher = await startWatcher(store, ws);
  for (let round = 0; round < rounds; round++) {
    const mishap = random.chance(0.1) && random.pick(["stops", "kills"]);
    const done = once(churn, "message");
    if (mishap === "stops") watcher.kill("SIGSTOP");
    // While it is stopped, the longest of these overflows the kernel's queue.
    churn.send(random.pick(mishap === "stops" ? [30, 60_000] : [3, 30, 30, 1500]));
    const meanwhile = mishap === "stops" ? undefined : ws.snapshot({ allowUnstable: true, freeze() {} });
    await Promise.all([meanwhile, done, mishap === "kills" && kill(watcher)]);
    if (mishap === "stops") watcher.kill("SIGCONT");
    if (mishap === "kills") watcher = await startWatcher(store, ws);
    if (mishap) tally.add(`${mishap} of the watcher`);
    const hasScanned = await checkSnapshot(store, ws, `In round ${round} in ${root}`);
    tally.add(hasScanned ? "snapshots that scanned" : "snapshots without a scan");
  }
  await Promise.all([kill(watcher), kill(churn)]);
  await expectSound(store);
  await store.close();
  fs.rmSync(root, { recursive: true });
}

export async function run({ seed, scale, scratch, log }) {
  const [{ worlds, rounds }, tally] = [SCALES[scale], new Tally()];
  for (let number = 0; number < worlds; number++) {
    const plan = { rounds, hasLinks: number % 4 === 3 };
    await runWorld(join(scratch, `world-${number}`), plan, new Random(seed, number), tally);
    log(`${(number + 1) * rounds} snapshots`);
  }
  assert(tally.of("snapshots without a scan") > 0, "Every snapshot has scanned: the watcher was never used.");
  return tally.toFigures();
}
