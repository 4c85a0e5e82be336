/** One run of the command, in a fork that is made for it and destroyed after it. */
import { spawn } from "node:child_process";
import { lstat, realpath } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { CreateWorkspaceOptions, Snapshot, Store, Workspace } from "../../index.js";
import { forkSnapshot } from "../commands/create.js";
import { cannotStart } from "../commands/exec.js";
import { repositoriesFromSnapshot } from "../git/fork.js";
import type { Session } from "../session.js";

/** Its value is the id of the process that made the fork. */
const LABEL = "varve.bisect";
/** How long a cancelled command has to end by itself. */
const GRACE_MS = 2000;
const KILL_MS = 500;
const POLL_MS = 10;
/** Set in a git hook. They would lead git in the fork to the user's own repository. */
const GIT_LOCATIONS = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)$/;

export interface Trial {
  argv: string[];
  /** Where the command starts, from the fork's root. */
  directory: string;
  fork: Pick<CreateWorkspaceOptions, "compat" | "state" | "driver">;
}

export type Ending = { code: number; signal?: never } | { code?: never; signal: NodeJS.Signals };

/** False if there is no such process, or group. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** It takes no signal: after Ctrl-C there is still this to do. */
async function discard({ workspaces }: Store, id: string): Promise<void> {
  await workspaces.destroy(id, { discard: true, deleteSnapshots: true });
}

/** Destroys the forks of bisects that were killed. A fork in use has a run, and is refused. */
export async function discardAbandoned(store: Store): Promise<void> {
  for (const { id, name, labels } of await store.workspaces.list()) {
    const pid = Number(labels[LABEL]);
    // A copy that someone made of a fork has its labels, but another name.
    if (pid > 0 && name.startsWith(`bisect-${pid}-`) && !send(pid, 0)) await discard(store, id).catch(() => {});
  }
}

async function run(
  session: Session,
  fork: Workspace,
  cwd: string,
  [command = "", ...args]: string[],
): Promise<Ending> {
  const { signal } = session.interrupts;
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !GIT_LOCATIONS.test(name))),
    PWD: cwd,
    VARVE_STORE: (await session.store()).path,
    VARVE_STATE: fork.statePath,
  };
  await session.out.flush();
  signal.throwIfAborted();
  // In a process group of its own, so that what it leaves running can be ended. Standard output is for the result.
  const child = spawn(command, args, { cwd, env, stdio: ["ignore", 2, 2], detached: true });
  const toAll = (name: NodeJS.Signals): void => void (child.pid && send(-child.pid, name));
  let timer: NodeJS.Timeout | undefined;
  const cancel = (): void => {
    toAll("SIGTERM");
    timer = setTimeout(toAll, GRACE_MS, "SIGKILL");
  };
  signal.addEventListener("abort", cancel);
  try {
    return await new Promise((resolve, reject) => {
      child.on("exit", (code, signal) => resolve(signal ? { signal } : { code: code ?? 1 }));
      child.on("error", (error) => reject(cannotStart(command, error)));
    });
  } finally {
    signal.removeEventListener("abort", cancel);
    clearTimeout(timer);
    toAll("SIGKILL");
    // Until they are gone, they keep a mount busy. A zombie that nobody reaps never goes.
    for (let waited = 0; child.pid && waited < KILL_MS && send(-child.pid, 0); waited += POLL_MS)
      await delay(POLL_MS);
  }
}

/** A new fork each time, since no revert would take away the excluded files or the commits that a command leaves. */
export async function tryAt(session: Session, snapshot: Snapshot, trial: Trial): Promise<Ending | undefined> {
  const store = await session.store();
  const name = `bisect-${process.pid}-${Date.now().toString(36)}`;
  const labels = { [LABEL]: String(process.pid) };
  const fork = await forkSnapshot(session, snapshot, { ...session.call, ...trial.fork, name, labels });
  try {
    const running = await fork.start(session.call);
    try {
      await repositoriesFromSnapshot(session, fork, snapshot);
      const cwd = join(fork.path, trial.directory);
      // A symlink on the way could lead out of the fork.
      if ((await realpath(cwd).catch(() => undefined)) !== cwd || !(await lstat(cwd)).isDirectory())
        return undefined;
      const ending = await run(session, fork, cwd, trial.argv);
      session.interrupts.signal.throwIfAborted();
      return ending;
    } finally {
      await running.stop();
    }
  } finally {
    await discard(store, fork.id);
  }
}
