// Saves a running virtual machine with its memory, carries it to another store, and forks it there twice.
import { deepStrictEqual, ok } from "node:assert";
import { appendFile, copyFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { exportImage, importImage, openStore } from "varve";
import { buildGuest, readTicks, savedCount } from "./guest.js";
import { launch } from "./sandbox.js";

const MEM_MB = 128;
const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(2)} MiB`;
const say = (step, what) => console.log(`${step.padEnd(18)}${what}`);

/** Run in reverse, whatever happens. */
const cleanUps = [];

async function open(path) {
  const store = await openStore(path);
  cleanUps.push(() => store.close());
  return store;
}

async function start(store, hardware, options) {
  const sandbox = await launch(store, hardware, options);
  cleanUps.push(sandbox.destroy);
  return sandbox;
}

/** Returns what the guest printed after the last snapshot. */
async function onFirstHost(store, hardware, image) {
  const sandbox = await start(store, hardware);
  const ticks = await readTicks(sandbox.machine, 50);
  say("boot", `a guest with ${MEM_MB} MiB has counted to ${ticks.length}`);

  let count;
  for (const name of ["first", "second"]) {
    const { storedBytes, stillMs, writingMs } = await sandbox.snapshot({ name });
    count = await savedCount(store, name);
    const stood = `stood still for ${Math.round(stillMs)} ms (${Math.round(writingMs)} while QEMU wrote)`;
    say(`${name} snapshot`, `at count ${count}, adds ${mebibytes(storedBytes)}; the guest ${stood}`);
    ticks.push(...(await readTicks(sandbox.machine, count + 50 - ticks.length)));
  }
  say("export", mebibytes((await exportImage(store, ["second"], image)).bytes));
  return ticks.filter((tick) => tick.count > count);
}

async function onSecondHost(store, hardware, image, original) {
  await importImage(store, image);
  const count = await savedCount(store, "second");
  say("import", `into another store, at count ${count}`);

  const forks = new Map();
  for (const name of ["a", "b"]) forks.set(name, await start(store, hardware, { name, from: "second" }));
  for (const [name, { machine }] of forks) {
    // The guest may have been stopped after it counted, and before it printed.
    const ticks = (await readTicks(machine, original.length)).filter((tick) => tick.count > count);
    deepStrictEqual(ticks, original.slice(0, ticks.length));
    const counts = ticks.slice(0, 3).map((tick) => tick.count);
    say(`fork ${name}`, `goes on with ${counts.join(", ")}, and prints what the original did`);
  }

  const rebuilt = `${hardware.kernel}.2`;
  await copyFile(hardware.kernel, rebuilt);
  await appendFile(rebuilt, "another build");
  for (const [what, change] of Object.entries({ golden: { kernel: rebuilt }, memMb: { memMb: 2 * MEM_MB } })) {
    const error = await start(store, { ...hardware, ...change }, { from: "second" }).catch((thrown) => thrown);
    ok(error.code === "SNAPSHOT_NOT_RESTORABLE", error instanceof Error ? error : `Another ${what} was accepted.`);
    say(`another ${what}`, `${error.code}, before QEMU starts`);
  }
}

const root = await mkdtemp(join(tmpdir(), "varve-vm-fork-"));
cleanUps.push(() => rm(root, { recursive: true }));
// Ctrl-C also reaches QEMU, whose end fails the step at hand, and that leads to the clean-up.
process.once("SIGINT", () => {});
try {
  const hardware = { kernel: await buildGuest(root), memMb: MEM_MB };
  const image = join(root, "guest.varve");
  const original = await onFirstHost(await open(join(root, "first-host")), hardware, image);
  await onSecondHost(await open(join(root, "second-host")), hardware, image, original);
} catch (error) {
  const isMissing = error.code === "ENOENT" && error.syscall?.startsWith("spawn");
  console.error(
    isMissing ? `${error.path} is missing. On Debian: apt-get install qemu-system-x86 binutils` : error,
  );
  process.exitCode = 1;
} finally {
  for (const cleanUp of cleanUps.reverse()) await cleanUp();
}
