/** Runs the bisect command once, in a temporary fork. */
import { spawn } from "node:child_process";
import { lstat, realpath } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { CreateWorkspaceOptions, Snapshot, Store, Workspace } from "../../index.js";
import { cannotStart } from "../child-command.js";
import { repositoriesFromSnapshot } from "../git/fork.js";
import { forkSnapshot } from "../new-workspace.js";
import type { Session } from "../session.js";

/** Marks a temporary fork. The label's value is the pid of the process that created the fork. */
const LABEL = "varve.bisect";
/** How long a cancelled command has to exit before it is killed. */
const GRACE_MS = 2000;
const KILL_MS = 500;
const POLL_MS = 10;
/** git sets these variables in hooks. They would point git in the fork at the user's own repository. */
const GIT_LOCATIONS = /^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY|PREFIX)$/;

export interface Trial {
  argv: string[];
  /** The command's working directory, relative to the fork's root. */
  directory: string;
  fork: Pick<CreateWorkspaceOptions, "compat" | "state" | "driver">;
}

export type ExitStatus = { code: number; signal?: never } | { code?: never; signal: NodeJS.Signals };

/** Returns false if there is no such process or process group. */
function send(pid: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

/** Takes no abort signal, because the fork must be destroyed after Ctrl-C too. */
async function discard({ workspaces }: Store, id: string): Promise<void> {
  await workspaces.destroy(id, { discard: true, deleteSnapshots: true });
}

/**
 * Destroys forks left behind by bisects that were killed. A fork still in use has a run, so destroying it fails.
 */
export async function discardAbandoned(store: Store): Promise<void> {
  for (const { id, name, labels } of await store.workspaces.list()) {
    const pid = Number(labels[LABEL]);
    // Check the name too, since a user's copy of a fork has the same labels.
    if (pid > 0 && name.startsWith(`bisect-${pid}-`) && !send(pid, 0)) await discard(store, id).catch(() => {});
  }
}

async function run(
  session: Session,
  fork: Workspace,
  cwd: string,
  [command = "", ...args]: string[],
): Promise<ExitStatus> {
  const { signal } = session.interrupts;
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !GIT_LOCATIONS.test(name))),
    PWD: cwd,
    VARVE_STORE: (await session.store()).path,
    VARVE_STATE: fork.statePath,
  };
  await session.out.flush();
  signal.throwIfAborted();
  // The command gets its own process group, so that its background processes can be killed. Its output goes to
  // standard error, since standard output carries the result.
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
    // The processes keep a mount busy until they exit. The wait is limited, since an unreaped zombie never
    // disappears.
    for (let waited = 0; child.pid && waited < KILL_MS && send(-child.pid, 0); waited += POLL_MS)
      await delay(POLL_MS);
  }
}

/**
 * Uses a new fork each time, since a revert would keep the excluded files and commits that a command leaves.
 * Returns undefined if the snapshot lacks the working directory.
 */
export async function tryAt(session: Session, snapshot: Snapshot, trial: Trial): Promise<ExitStatus | undefined> {
  const store = await session.store();
  const name = `bisect-${process.pid}-${Date.now().toString(36)}`;
  const labels = { [LABEL]: String(process.pid) };
  const fork = await forkSnapshot(session, snapshot, { ...session.call, ...trial.fork, name, labels });
  try {
    const running = await fork.start(session.call);
    try {
      await repositoriesFromSnapshot(session, fork, snapshot);
      const cwd = join(fork.path, trial.directory);
      // A symlink in the path could lead out of the fork.
      if ((await realpath(cwd).catch(() => undefined)) !== cwd || !(await lstat(cwd)).isDirectory())
        return undefined;
      const status = await run(session, fork, cwd, trial.argv);
      session.interrupts.signal.throwIfAborted();
      return status;
    } finally {
      await running.stop();
    }
  } finally {
    await discard(store, fork.id);
  }
}
