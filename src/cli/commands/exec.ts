import type { ChildProcess } from "node:child_process";
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { isatty } from "node:tty";
import type { Command } from "commander";
import { type Run, VarveError, type Workspace } from "../../index.js";
import { define } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import { exitCodeOf } from "../interrupts.js";
import { within } from "../places.js";
import type { Session } from "../session.js";

const ALSO_PASSED_ON = ["SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM"] as const;

/** A terminal sends these to the command itself, and to many programs a second one means "at once". */
function comesFromKeyboard(signal: NodeJS.Signals): boolean {
  return (signal === "SIGINT" || signal === "SIGQUIT") && (isatty(0) || isatty(2));
}

export function cannotStart(command: string, { code: errno }: NodeJS.ErrnoException): CliError {
  const reasons: Record<string, string> = { ENOENT: "there is no such command", EACCES: "it is not executable" };
  return new CliError("IO", `Cannot run "${command}": ${reasons[errno ?? ""] ?? errno}.`, {
    details: { errno, command },
    exitCode: errno === "ENOENT" ? 127 : 126,
  });
}

/** The current directory if that is in the workspace, and an automatic cleanup has not just deleted it. */
function directoryFor({ path }: Workspace, cwd: string): string {
  const directory = [join(path, within(path, cwd) ?? ""), path].find(existsSync);
  if (directory !== undefined) return directory;
  const details = { reason: "missing-directory", errno: "ENOENT", path } as const;
  throw new VarveError("IO", `The workspace's directory "${path}" is missing.`, details);
}

/** Runs the command to its end, and returns its exit code. `onStart` gets its process id. */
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
  const passOn = (signal: NodeJS.Signals): void => void (comesFromKeyboard(signal) || child?.kill(signal));
  const run = (): Promise<number> =>
    new Promise((resolve, reject) => {
      child = spawn(command, args, { cwd, env, stdio: "inherit" });
      child.on("exit", (code, signal) => resolve(signal ? exitCodeOf(signal) : (code ?? 1)));
      if (child.pid === undefined) child.on("error", reject);
      // Once it runs, an error is only a signal that could not be delivered.
      else onStart(child.on("error", () => {}).pid as number);
    });
  return session.interrupts.divert(ALSO_PASSED_ON, passOn, run).catch((error) => {
    throw cannotStart(command, error);
  });
}

/** Ties the run to the command's process, so that it stays guarded if varve alone is killed. */
async function handOver(workspace: Workspace, own: Run, pid: number): Promise<Run> {
  // A short command is gone by now, and the first run has covered it.
  const tied = await workspace.start({ pid }).catch(() => undefined);
  if (!tied) return own;
  // This can only fail in a cleanup that the last stop tries again, and reports.
  await own.stop().catch(() => {});
  return tied;
}

export function checkCommand(argv: string[]): void {
  if (argv[0] === "") throw new UsageError("The command is empty.");
  if (argv.some((arg) => /\p{Surrogate}/u.test(arg)))
    throw new UsageError("An argument is not UTF-8, and cannot be passed on.", "Have sh -c spell it with printf.");
}

async function exec(session: Session, argv: string[]): Promise<void> {
  checkCommand(argv);
  const workspace = await session.workspace();
  // Before the command, because a cleanup that a killed run still owes happens here.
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
    `run a command in the workspace, as a run
    The workspace counts as running until the command ends. Signals and the exit code are passed on.
    $VARVE_STATE names the state directory. It isolates nothing.`,
    { "exec -- npm test": "", "-w job-7 exec -- sh -c 'make && ./run'": "from anywhere" },
  )
    .usage("[options] -- <command> [<argument>...]")
    .passThroughOptions()
    .action((argv: string[]) => exec(session, argv));
}
