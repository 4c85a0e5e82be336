// Commands are plain process groups, which isolates nothing. A real host starts its container or VM here, and freezes
// that in place of sending SIGSTOP.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

const MAX_OUTPUT_BYTES = 1 << 20;

function signalGroup(pid, signal) {
  try {
    process.kill(-pid, signal);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
}

/** The store knows the runs, so this also reaches the commands that outlived a killed daemon. */
export function signalAll(runs, signal) {
  for (const { pid } of runs) signalGroup(pid, signal);
}

/** The hooks that hold a sandbox's commands still. */
export async function stillness(ws) {
  const runs = await ws.runs();
  return { freeze: () => signalAll(runs, "SIGSTOP"), thaw: () => signalAll(runs, "SIGCONT") };
}

/** Keeps the start of a stream, and drops the rest. */
function capture(stream) {
  const parts = [];
  let length = 0;
  stream.on("data", (part) => {
    if (length < MAX_OUTPUT_BYTES) parts.push(part.subarray(0, MAX_OUTPUT_BYTES - length));
    length += part.length;
  });
  return () => ({ text: Buffer.concat(parts).toString(), truncated: length > MAX_OUTPUT_BYTES });
}

/** Resolves once the command is a run of the workspace. `outcome` resolves when it has ended. */
export async function startCommand(ws, command, timeoutMs, signal) {
  // The shell waits for a line, so the command does nothing before the store knows of it.
  const child = spawn("/bin/sh", ["-c", 'read -r _ && exec /bin/sh -c "$0"', command], {
    cwd: ws.path,
    // Neither the token nor the keys to the remote.
    env: { PATH: process.env.PATH, HOME: ws.path },
    detached: true,
  });
  await once(child, "spawn");
  const [stdout, stderr] = [capture(child.stdout), capture(child.stderr)];
  const [exited, closed] = [once(child, "exit"), once(child, "close")];
  const kill = () => signalGroup(child.pid, "SIGKILL");
  let run;
  try {
    run = await ws.start({ pid: child.pid, signal });
  } catch (error) {
    kill();
    throw error;
  }

  async function finish() {
    let timedOut = false;
    const timer = setTimeout(() => {
      timedOut = true;
      kill();
    }, timeoutMs);
    signal.addEventListener("abort", kill);
    if (signal.aborted) kill();
    child.stdin.on("error", () => {}).end("\n");
    const [exitCode, endedBy] = await exited;
    clearTimeout(timer);
    signal.removeEventListener("abort", kill);
    // What it left in the background would go on writing, outside any run.
    kill();
    // A process that has left the group may keep the pipes open for ever.
    await Promise.race([closed, sleep(1000, undefined, { ref: false })]);
    child.stdout.destroy();
    child.stderr.destroy();
    await run.stop();
    const [out, err] = [stdout(), stderr()];
    return {
      exitCode,
      signal: endedBy,
      timedOut,
      stdout: out.text,
      stderr: err.text,
      truncated: out.truncated || err.truncated,
    };
  }
  return { outcome: finish() };
}
