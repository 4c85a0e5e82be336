/** Turns every failure into a message, an optional hint, and an exit code. */
import { CommanderError } from "commander";
import { escaped } from "../display/text.js";
import { type ErrorCode, type ErrorReason, type Holder, VarveError } from "../index.js";
import type { Session } from "./session.js";
import { errorStyle } from "./terminal/style.js";

/** An error raised by the command line itself, not by the library. */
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
    // The value may be a secret, as in --key=... or --passphrase=...
    const safe = code === "commander.unknownOption" ? text.replace(/=.*'$/s, "'") : text;
    const sentence = code === "commander.help" ? "Name a command" : safe.charAt(0).toUpperCase() + safe.slice(1);
    return new UsageError(`${sentence}.`, suggestion ?? `See "${command} --help".`);
  }
}

/** Replaces the usual hint for a library error, where the command knows a better one. */
export function withHint(error: VarveError, hint: string | undefined): VarveError {
  return hint ? new CliError(error.code, error.message, { details: error.details, hint }) : error;
}

const NOT_AN_IMAGE =
  'A varve image is a file of snapshots, not a picture: "varve export" writes one by default. "varve import" also reads tar, zip and OCI files.';

const SEE_WORKSPACES = '"varve workspace list" shows each workspace\'s status and active snapshot.';

export const RENAME_HINT = '"varve edit ID --name NAME" renames one.';

const NO_KEY = "To go without a key, drop --key-file and set VARVE_KEY_FILE to nothing.";

const HOLDER_HINTS: Partial<Record<Holder["kind"], string>> = {
  default: '"varve -w WORKSPACE default --clear" clears a default.',
  template: '"varve template rm NAME" removes a template.',
  active: SEE_WORKSPACES,
  origin: SEE_WORKSPACES,
};

const REASON_HINTS = new Map<ErrorReason | undefined, string>([
  ["keeps-nothing", "Pass a rule such as --keep-last 10, or --keep-none."],
  ["contradiction", "--keep-none cannot be combined with another rule."],
  ["missing-directory", 'If the directory was moved, run "varve workspace edit NAME --path DIR".'],
  ["missing-base", "Import the base first, or export again without --since."],
  ["not-on-remote", '"varve remote list URL" shows its snapshots and tags.'],
  ["open-for-writing", "Stop that process, or pass --force to continue."],
  ["unstable", "Try again, stop that process, or pass --allow-unstable."],
  ["no-room-for-undo", "Pass --no-undo to continue without an undo point. The unsaved changes are then lost."],
  ["tagged", '"varve remote tag" moves a tag, and "varve remote untag" removes one.'],
  ["no-conditional-writes", "Pass --single-writer if nothing else changes the remote at the same time."],
  ["missing-key", "Name the key's file with --key-file or $VARVE_KEY_FILE."],
  ["not-encrypted", NO_KEY],
  ["not-an-export", "--force replaces it."],
  ["read-only", "A store is read-only with --read-only, or if you cannot write to its directory."],
]);

/** Hints for library options whose flag has a different name. */
const ARGUMENT_HINTS = new Map<unknown, string>([
  ["area", "The flag is --state."],
  ["key", NO_KEY],
  ["labels", "The flag is --label."],
  ["relocate", "The flag is --no-relocate."],
  ["squash", "The flag is --squash."],
]);

/**
 * The library's messages name library options. A hint, chosen by reason or code, names the matching flag or
 * command.
 */
function hintFor({ code, details }: VarveError): string | undefined {
  const special = REASON_HINTS.get(details.reason) ?? ARGUMENT_HINTS.get(details.argument);
  if (special) return special;
  const holders = (details.holders ?? []) as Holder[];
  const hints: Partial<Record<ErrorCode, string>> = {
    AMBIGUOUS_REF: /[^0-9a-f]/.test(String(details.ref)) ? RENAME_HINT : undefined,
    EMPTY_WORKSPACE: "--allow-empty saves it anyway.",
    INVALID_IMAGE: details.reason === "foreign" ? NOT_AN_IMAGE : undefined,
    NOTHING_TO_UNDO: '"varve undo --list" shows the undo points.',
    NOT_RUNNING: '"varve workspace resume" resumes it.',
    PATH_NOT_FOUND:
      'In a workspace, a path that you type starts at the current directory, or with ":/" at the root.',
    QUOTA_EXCEEDED:
      '"varve du" shows what takes the space, "varve prune" and "varve gc --thorough" free it, ' +
      "and --quota SIZE sets the quota.",
    SNAPSHOT_IN_USE: [...new Set(holders.flatMap(({ kind }) => HOLDER_HINTS[kind] ?? []))].join(" "),
    SNAPSHOT_NOT_FOUND: '"varve tree" lists the snapshots; it takes --all and --image.',
    SNAPSHOT_NOT_RESTORABLE: "--no-state restores only the files; --compat KEY=VALUE sets a workspace's pairs.",
    SNAPSHOT_SHARED: "Pass --reparent to merge it into each, or --recursive to remove its descendants too.",
    UNSAVED_CHANGES: details.excluded
      ? "--discard deletes them."
      : 'Save with "varve snapshot", or pass --discard.',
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

/** An error repeats what was typed, which may be a key that was given in place of a file or a snapshot. */
const withoutKeys = (text: string): string => text.replace(/(varve-key-)[0-9a-f]{16,}/gi, "$1...");

function errorRecord({ code, message, details }: VarveError): object {
  return { error: JSON.parse(withoutKeys(JSON.stringify({ code, message, details }))) };
}

function printError({ out }: Session, error: VarveError): void {
  const hint = error instanceof CliError ? error.hint : hintFor(error);
  out.note(
    `${errorStyle.red("error:")} ${escaped(withoutKeys(error.message))} ${errorStyle.dim(`[${error.code}]`)}`,
  );
  if (hint) out.note(`${errorStyle.cyan("hint:")} ${escaped(withoutKeys(hint))}`);
}

/**
 * Reports the failure of one argument of several, without ending the command. Returns the JSON record for that
 * argument.
 */
export function reportOne(session: Session, thrown: unknown): object {
  const error = asVarveError(thrown, session);
  process.exitCode = error instanceof CliError ? error.exitCode : 1;
  if (!session.out.wantsJson) printError(session, error);
  return errorRecord(error);
}

/** Reports a failure, and returns the exit code. */
export async function report(session: Session, thrown: unknown): Promise<number> {
  const { out } = session;
  const error = asVarveError(thrown, session);
  out.discard();
  // If part of a JSON document is already written, a second document after it could not be parsed.
  if (out.wantsJson && !out.hasBegun) out.json(errorRecord(error));
  else printError(session, error);
  await out.flush().catch(() => {});
  return error instanceof CliError && error.exitCode !== 1 ? error.exitCode : session.failureCode;
}
