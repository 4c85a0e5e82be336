import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { bundle } from "./bundle.js";

/** What one input may take, with the work of making and checking it. A process that waits for ever is `stalled`. */
export const CAPS = { cpuMs: 5000, heapMiB: 256, residentMiB: 768, stalledSeconds: 90 };
/** So many inputs share a store. */
export const BATCH = 200;
export const PROGRESS_FILE = "progress";

/**
 * Runs the steps of a plan, each `{ name, from, to }`, in a process of its own: so a parser that spins, fills the heap
 * or crashes is reported like any other, with its input. `directory` must be new.
 */
export async function trial({ seed, plan, directory, bug, onTally }) {
  const caps = { ...CAPS, ...bug?.caps };
  await bundle(directory, bug);
  writeFileSync(join(directory, PROGRESS_FILE), "");
  const current = () => readFileSync(join(directory, PROGRESS_FILE), "utf8").trim();
  const child = fork(new URL("trial-process.js", import.meta.url), [JSON.stringify({ seed, plan })], {
    cwd: directory,
    execArgv: [`--max-old-space-size=${caps.heapMiB}`],
    stdio: ["ignore", "ignore", "pipe", "ipc"],
  });
  let [failure, stderr, last, stalled] = [undefined, "", "", 0];
  child.stderr.on("data", (text) => {
    stderr = (stderr + text).slice(0, 4000);
  });
  child.on("message", (message) => {
    if (message.tally) onTally?.(message.tally);
    else failure = message.failure;
  });
  const watch = setInterval(() => {
    const now = current();
    [stalled, last] = [now !== "" && now === last ? stalled + 1 : 0, now];
    if (stalled < caps.stalledSeconds) return;
    failure = `It hangs: there was no end after ${stalled} seconds.`;
    child.kill("SIGKILL");
  }, 1000);

  const [code, signal] = await once(child, "close").finally(() => clearInterval(watch));
  if (code === 0) return;
  failure ??= `The process ended with ${signal ?? `status ${code}`}.\n${stderr}`;
  throw new Error(`${failure}\nTo repeat that input: node stress/fuzz/replay.js ${seed} ${current()}`);
}
