/** The flags, git checks and report of the commands that rewrite a workspace's files. */
import type { Command } from "commander";
import { number } from "../display/text.js";
import type { Repository, RestoreOptions, RevertResult, Workspace } from "../index.js";
import { rescanOption } from "./define.js";
import { LETTERS, summariseRevert } from "./diff/listing.js";
import { checkNestedRepositories, followHeads, gitOption, warnOfBareRepositories } from "./git/revert.js";
import type { Session } from "./session.js";
import { located, warnOfKept, warnOfQuota, warnOfUnapplied } from "./warnings.js";

/** A real revert lists at most this many paths. A dry run lists them all. */
const MAX_LISTED = 20;
export const NO_STATE = "leave the state directory as it is";
export const FORCE = "replace files even if a process has them open for writing";
export const UNDO_HINT = '"varve undo" takes this back.';

export type RestoreFlags = Pick<RestoreOptions, "dryRun" | "force" | "touch" | "state" | "rescan"> & {
  git?: boolean;
};

export function withWriteFlags(command: Command): Command {
  return command
    .option("--force", FORCE)
    .option("--touch", "set restored files' mtimes to now (default: only if excluded or unselected files remain)")
    .option("--no-touch", "restore the saved mtimes");
}

export function withRestoreFlags(command: Command): Command {
  return withWriteFlags(command.option("-n, --dry-run", "show what would change"))
    .option("--no-state", NO_STATE)
    .addOption(gitOption())
    .addOption(rescanOption());
}

export function restoreOptions(
  session: Session,
  { dryRun, force, touch, state, rescan }: RestoreFlags,
): RestoreOptions {
  return { ...session.call, dryRun, force, touch, state, rescan };
}

/**
 * Runs a revert, undo or cleanup with the git checks around it. `recorded` is the repositories' state at the
 * target.
 */
export async function withGit<Result extends RevertResult>(
  session: Session,
  workspace: Workspace,
  recorded: Repository[] | undefined,
  { dryRun, git }: RestoreFlags,
  run: (dryRun: boolean | undefined) => Promise<Result>,
): Promise<[Result, string[]]> {
  await checkNestedRepositories(workspace, () => run(true));
  const result = await run(dryRun);
  warnOfBareRepositories(session, workspace, result);
  return [result, await followHeads(session, workspace, result, recorded ?? [], git)];
}

export function reportRestore(
  { out }: Session,
  result: RevertResult,
  headline: string,
  ...after: (string | false | null)[]
): void {
  const { changes, dryRun } = result;
  const listed = dryRun ? changes : changes.slice(0, MAX_LISTED);
  const lines = listed.map(
    ({ kind, type, path, area }) =>
      `${LETTERS[kind]} ${located({ path: path && type === "directory" ? `${path}/` : path, area })}`,
  );
  if (listed.length < changes.length) lines.push(`  and ${number(changes.length - listed.length)} more`);
  lines.push(`${headline}: ${summariseRevert(result)}.`);
  out.result(result, lines.concat(after.flatMap((line) => line || [])));
  warnOfQuota(out, result);
  warnOfKept(out, result.kept);
  warnOfUnapplied(out, result.unapplied);
}
