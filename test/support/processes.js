/** Other processes, for tests of what must hold between them. */
import { fork, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { VarveError } from "varve";
import { onTestFinished, vi } from "vitest";

/** Waits until `condition` gives something true, and returns that. */
export function until(condition) {
  return vi.waitUntil(condition, { interval: 5, timeout: 120_000 });
}

/** Kills a detached child with all that it has started, such as a shell's last command, and waits until none runs. */
export async function killGroup(leader) {
  const isRunning = () => spawnSync("pgrep", ["--pgroup", String(leader), "--runstates", "RSDTt"]).status === 0;
  try {
    process.kill(-leader, "SIGKILL");
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
  }
  await until(() => !isRunning());
}

function control(child) {
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  const halted = () => until(() => /\) T /.test(readFileSync(`/proc/${child.pid}/stat`, "latin1")));
  onTestFinished(kill);
  return {
    pid: child.pid,
    /** SIGKILL. It resolves once the process is gone. */
    kill,
    /** Resolves once a SIGSTOP has taken effect. */
    halted,
    halt() {
      child.kill("SIGSTOP");
      return halted();
    },
    proceed: () => void child.kill("SIGCONT"),
  };
}

/** A process that does nothing, to stand for a sandbox. */
export function idleProcess() {
  return control(spawn("cat", { stdio: ["pipe", "ignore", "inherit"] }));
}

/**
 * A process with the store open. `run(work, ...args)` calls `work(tools, ...args)` there, and gives its result or its
 * error; if the process dies first, an Error "died". `work` travels as text, so it can use only its arguments.
 * The tools are listed in host-process.js.
 */
export async function host(storePath, options = {}) {
  const child = fork(new URL("host-process.js", import.meta.url), [storePath, JSON.stringify(options)], {
    execArgv: [],
    serialization: "advanced",
  });
  const calls = [];
  child.on("message", ({ id, result, error }) => {
    if (!error) calls[id].resolve(result);
    else calls[id].reject(error.code ? new VarveError(error.code, error.message, error.details, error) : error);
  });
  child.on("close", () => {
    for (const { reject } of calls) reject(new Error("died"));
  });
  const run = (work, ...args) => {
    const call = new Promise((resolve, reject) => {
      child.send({ id: calls.push({ resolve, reject }) - 1, work: String(work), args }, (error) => {
        if (error) reject(new Error("died"));
      });
    });
    // A test that kills the process need not wait for the call that it cut short.
    call.catch(() => {});
    return call;
  };
  const other = { ...control(child), run };
  await run(() => {});
  return other;
}
