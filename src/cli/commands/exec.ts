import type { ChildProcess } from "node:child_process";
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isatty } from "node:tty";
import type { Command } from "commander";
import { type Run, VarveError, type Workspace } from "../../index.js";
import { cannotStart, checkCommand } from "../child-command.js";
import { define } from "../define.js";
import { exitCodeOf } from "../interrupts.js";
import { within } from "../paths.js";
import type { Session } from "../session.js";

const ALSO_FORWARDED = ["SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

/**
 * A terminal sends these signals to the command directly. Forwarding them would deliver a second one, which many
 * programs treat as "exit immediately".
 */
function comesFromKeyboard(signal: NodeJS.Signals): boolean {
  return (signal === "SIGINT" || signal === "SIGQUIT") && (isatty(0) || isatty(2));
}

/**
 * Returns the current directory if it is inside the workspace and auto-delete has not just removed it, else the
 * root.
 */
function directoryFor({ path }: Workspace, cwd: string): string {
  const directory = [join(path, within(path, cwd) ?? ""), path].find(existsSync);
  if (directory !== undefined) return directory;
  const details = { reason: "missing-directory", errno: "ENOENT", path } as const;
  throw new VarveError("IO", `The workspace's directory "${path}" is missing.`, details);
}

/** Runs the command and returns its exit code. `onStart` receives the command's pid. */
async function supervise(
  session: Session,
  workspace: Workspace,
  [command = "", ...args]: string[],
  onStart: (pid: number) => void,
): Promise<number> {
  const cwd = directoryFor(workspace, session.cwd);
  const VARVE_STORE = (await session.store()).path;
  const env = { ...process.env, PWD: cwd, VARVE_STORE, VARVE_STATE: workspace.statePath };
  await session.out.flush();
  session.interrupts.signal.throwIfAborted();
  let child: ChildProcess | undefined;
  const forward = (signal: NodeJS.Signals): void => void (comesFromKeyboard(signal) || child?.kill(signal));
  const run = (): Promise<number> =>
    new Promise((resolve, reject) => {
      child = spawn(command, args, { cwd, env, stdio: "inherit" });
      child.on("exit", (code, signal) => resolve(signal ? exitCodeOf(signal) : (code ?? 1)));
      if (child.pid === undefined) child.on("error", reject);
      // Once the command has started, an error only means that a signal could not be delivered.
      else onStart(child.on("error", () => {}).pid as number);
    });
  return session.interrupts.divert(ALSO_FORWARDED, forward, run).catch((error) => {
    throw cannotStart(command, error);
  });
}

/** Moves the run to the command's pid, so that the workspace still counts as running if only varve is killed. */
async function handOver(workspace: Workspace, own: Run, pid: number): Promise<Run> {
  // If this fails, the first run still covers the command.
  const tied = await workspace.start({ pid }).catch(() => undefined);
  if (!tied) return own;
  // Only the automatic cleanup can fail here. Stopping the last run retries it and reports the failure.
  await own.stop().catch(() => {});
  return tied;
}

async function exec(session: Session, argv: string[]): Promise<void> {
  checkCommand(argv);
  const workspace = await session.workspace();
  // Start the run before the command, because `start` performs any cleanup left pending by a killed run.
  const own = await workspace.start(session.call);
  let run = Promise.resolve(own);
  try {
    process.exitCode = await supervise(session, workspace, argv, (pid) => {
      run = handOver(workspace, own, pid);
    });
  } finally {
    await (await run).stop(session.call);
  }
}

export function addExec(program: Command, session: Session): void {
  define(
    program,
    "exec <command...>",
    `run a command in the workspace
    The workspace is marked as running until the command exits. Signals and the exit code are forwarded.
    $VARVE_STATE is set to the state directory. The command is not sandboxed.`,
    { "exec -- npm test": "", "-w job-7 exec -- sh -c 'make && ./run'": "from anywhere" },
  )
    .usage("[options] -- <command> [<argument>...]")
    .passThroughOptions()
    .action((argv: string[]) => exec(session, argv));
}
