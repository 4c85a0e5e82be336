import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const ENTRY = fileURLToPath(new URL("apart-process.js", import.meta.url));
const OWN_MOUNTS = ["unshare", "--mount", "--propagation", "private"];
/** Far above the time between two lines of any part's log: they only catch a hang. */
const DEADLINE_MINUTES = { quick: 10, full: 90 };

/**
 * Runs a part in a process group of its own and, where that is allowed, in a mount namespace of its own. So however it
 * ends, no process and no mount outlives it. Resolves to its figures.
 */
export async function runApart(part, { log, ...options }) {
  const canUnshare = spawnSync(OWN_MOUNTS[0], [...OWN_MOUNTS.slice(1), "true"]).status === 0;
  const [program, ...args] = [...(canUnshare ? OWN_MOUNTS : []), process.execPath, ENTRY];
  const child = spawn(program, [...args, part, JSON.stringify(options)], {
    detached: true,
    stdio: ["ignore", 2, 2, "ipc"],
  });
  let outcome;
  child.on("message", (message) => {
    deadline.refresh();
    if ("line" in message) log(message.line);
    else outcome = message;
  });
  const minutes = DEADLINE_MINUTES[options.scale];
  const deadline = setTimeout(() => {
    outcome = { failure: `It hangs: it has said nothing for ${minutes} minutes.` };
    process.kill(-child.pid, "SIGKILL");
  }, minutes * 60_000);

  const [code, signal] = await once(child, "close").finally(() => clearTimeout(deadline));
  if (!outcome?.figures)
    throw new Error(outcome?.failure ?? `Its process ended with ${signal ?? `status ${code}`}.`);
  return outcome.figures;
}
