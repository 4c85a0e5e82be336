/** Every failure ends as a message, perhaps a hint, and an exit code. */
import { CommanderError } from "commander";
import { escaped } from "../display/text.js";
import { type ErrorCode, type ErrorReason, type Holder, VarveError } from "../index.js";
import type { Session } from "./session.js";
import { errorStyle } from "./terminal/style.js";

/** A failure that the command line finds itself. */
export class CliError extends VarveError {
  readonly hint: string | undefined;
  readonly exitCode: number;

  constructor(
    code: ErrorCode,
    message: string,
    {
      details = {},
      hint,
      exitCode = 1,
    }: { details?: VarveError["details"]; hint?: string; exitCode?: number } = {},
  ) {
    super(code, message, details);
    this.hint = hint;
    this.exitCode = exitCode;
  }
}

export class UsageError extends CliError {
  constructor(message: string, hint?: string) {
    super("INVALID_ARGUMENT", message, { details: { reason: "usage" }, hint, exitCode: 2 });
  }

  static from({ code, message }: CommanderError, command: string): UsageError {
    const [, text = "", suggestion] = /^(?:error: )?(.*?)\.?(?:\n\((Did you mean .*)\))?$/s.exec(message) ?? [];
    const sentence = code === "commander.help" ? "Name a command" : text.charAt(0).toUpperCase() + text.slice(1);
    return new UsageError(`${sentence}.`, suggestion ?? `See "${command} --help".`);
  }
}

const SEE_WORKSPACES = '"varve workspace list" shows each workspace\'s status and active snapshot.';

const HOLDER_HINTS: Partial<Record<Holder["kind"], string>> = {
  default: '"varve -w WORKSPACE default --clear" clears a default.',
  template: '"varve template rm NAME" removes a template.',
  active: SEE_WORKSPACES,
  origin: SEE_WORKSPACES,
};

const REASON_HINTS = new Map<ErrorReason | undefined, string>([
  ["keeps-nothing", "Give a rule such as --keep-last 10, or say --keep-none."],
  ["contradiction", "--keep-none goes with no other rule."],
  ["missing-directory", '"varve workspace edit NAME --path DIR" follows a moved directory.'],
  ["missing-base", "Import the base first, or export again without --since."],
  ["not-on-remote", '"varve remote list URL" shows its snapshots and tags.'],
  ["open-for-writing", "Stop that process, or give --force to go ahead."],
  ["unstable", "Try again, stop that process, or give --allow-unstable."],
  ["no-room-for-undo", "The flag is --no-undo."],
  ["tagged", '"varve remote tag" moves a tag, and "varve remote untag" removes one.'],
  ["no-conditional-writes", "The flag is --single-writer."],
  ["not-an-export", "--force replaces it."],
  ["read-only", "A store is read-only with --read-only, or if you cannot write to its directory."],
]);

/** Options whose flag has another name. */
const ARGUMENT_HINTS = new Map<unknown, string>([
  ["area", "The flag is --state."],
  ["labels", "The flag is --label."],
]);

/** The library's messages name its options. These name the flags and commands. */
function hintFor({ code, details }: VarveError): string | undefined {
  const special = REASON_HINTS.get(details.reason) ?? ARGUMENT_HINTS.get(details.argument);
  if (special) return special;
  const holders = (details.holders ?? []) as Holder[];
  const hints: Partial<Record<ErrorCode, string>> = {
    EMPTY_WORKSPACE: "--allow-empty saves it anyway.",
    NOTHING_TO_UNDO: '"varve undo --list" shows the undo points.',
    NOT_RUNNING: '"varve workspace resume" resumes it.',
    PATH_NOT_FOUND:
      'In a workspace, a path that you type starts at the current directory, or with ":/" at the root.',
    QUOTA_EXCEEDED:
      '"varve du" shows what takes the space, "varve prune" and "varve gc --thorough" free it, and --quota SIZE sets the quota.',
    SNAPSHOT_IN_USE: [...new Set(holders.flatMap(({ kind }) => HOLDER_HINTS[kind] ?? []))].join(" "),
    SNAPSHOT_NOT_FOUND: '"varve tree" lists the snapshots; it takes --all and --image.',
    SNAPSHOT_NOT_RESTORABLE: "--no-state restores the files alone; --compat KEY=VALUE sets a workspace's pairs.",
    SNAPSHOT_SHARED: "The flags are --reparent and --recursive.",
    UNSAVED_CHANGES: details.excluded
      ? "--discard deletes them."
      : 'Save with "varve snapshot", or give --discard.',
    WORKSPACE_BUSY: '"varve workspace show" lists its runs.',
    WORKSPACE_EXISTS: '"varve workspace list" shows the names and directories that are taken.',
    WORKSPACE_NOT_FOUND: '"varve workspace list" shows them.',
  };
  return hints[code];
}

function asVarveError(error: unknown, session: Session): VarveError {
  const { exitCode } = session.interrupts;
  if (exitCode !== undefined) return new CliError("ABORTED", "Cancelled.", { exitCode });
  if (error instanceof VarveError) return error;
  if (error instanceof CommanderError) return UsageError.from(error, "varve");
  const { code: errno, message = String(error) } = error as NodeJS.ErrnoException;
  return new VarveError("IO", message, errno === undefined ? {} : { errno });
}

function errorRecord({ code, message, details }: VarveError): object {
  return { error: { code, message, details } };
}

function tellPeople({ out }: Session, error: VarveError): void {
  const hint = error instanceof CliError ? error.hint : hintFor(error);
  out.note(`${errorStyle.red("error:")} ${escaped(error.message)} ${errorStyle.dim(`[${error.code}]`)}`);
  if (hint) out.note(`${errorStyle.cyan("hint:")} ${escaped(hint)}`);
}

/** For one of several arguments, after which the command goes on. Returns what takes its result's place in JSON. */
export function reportOne(session: Session, thrown: unknown): object {
  const error = asVarveError(thrown, session);
  process.exitCode = error instanceof CliError ? error.exitCode : 1;
  if (!session.out.wantsJson) tellPeople(session, error);
  return errorRecord(error);
}

/** Tells of a failure, and returns the exit code. */
export async function report(session: Session, thrown: unknown): Promise<number> {
  const { out } = session;
  const error = asVarveError(thrown, session);
  out.discard();
  // Halfway through a document, another one would not be read.
  if (out.wantsJson && !out.hasBegun) out.json(errorRecord(error));
  else tellPeople(session, error);
  await out.flush().catch(() => {});
  return error instanceof CliError && error.exitCode !== 1 ? error.exitCode : session.failureCode;
}
