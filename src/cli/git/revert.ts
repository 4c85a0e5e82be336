/** How revert, undo and cleanup handle git repositories. */
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { Option } from "commander";
import { shown } from "../../display/text.js";
import type { Repository, RevertResult, Workspace } from "../../index.js";
import { CliError } from "../failure.js";
import { within } from "../paths.js";
import type { Session } from "../session.js";
import { EVERY_GIT } from "./excludes.js";
import { plainStat } from "./files.js";
import { moveHead } from "./move-head.js";
import { headText, reasonOf, repositoryText } from "./text.js";

export function gitOption(): Option {
  return new Option(
    "--git",
    "also reset each git repository's HEAD, branch and index; later commits stay in the reflog",
  );
}

async function holdsDotGit(path: string): Promise<boolean> {
  if (!(await plainStat(path))?.isDirectory()) return false;
  const entries = await readdir(path, { withFileTypes: true }).catch(() => []);
  if (entries.some(({ name }) => name === ".git")) return true;
  for (const entry of entries) if (entry.isDirectory() && (await holdsDotGit(join(path, entry.name)))) return true;
  return false;
}

/**
 * A user who excludes only the top `.git` wants to keep commits, so refuse a revert that would change a nested
 * repository.
 */
export async function checkNestedRepositories(
  workspace: Workspace,
  dryRun: () => Promise<RevertResult>,
): Promise<void> {
  const { exclude } = await workspace.info();
  if (!exclude.includes("/.git") || exclude.includes(EVERY_GIT)) return;
  for (const { path, area, kind } of (await dryRun()).changes) {
    if (area !== "files") continue;
    const inGit = /^(.*?\/\.git)(\/|$)/.exec(path)?.[1];
    const isLost = inGit
      ? existsSync(join(workspace.path, inGit))
      : kind === "deleted" && (await holdsDotGit(join(workspace.path, path)));
    if (!isLost) continue;
    const message = `This would rewind or delete a git repository in "${inGit ?? path}": the workspace leaves out only the top .git.`;
    throw new CliError("UNSAVED_CHANGES", message, {
      details: { path: inGit ?? path },
      hint: 'Run "varve workspace edit -x .git" once, and no revert touches a repository.',
    });
  }
}

/** A bare repository is reverted like any other directory, which may surprise a user who pushed to it. */
export function warnOfBareRepositories({ out }: Session, workspace: Workspace, result: RevertResult): void {
  const found = new Set<string>();
  for (const { path, area, kind } of result.changes) {
    if (area !== "files" || kind === "added" || path.split("/").includes(".git")) continue;
    const above = /^(.+?)\/(?:refs\/|packed-refs$)/.exec(path)?.[1];
    if (above && ["HEAD", "objects"].every((name) => existsSync(join(workspace.path, above, name))))
      found.add(above);
    else if (kind === "deleted" && path.endsWith(".git")) found.add(path);
  }
  for (const path of found)
    out.warn(`The bare repository ${shown(path)} is reverted like any directory. To keep its commits, exclude it.`);
}

/** Whether the revert has restored a git directory along with the files. */
async function isSaved(
  session: Session,
  workspace: Workspace,
  result: RevertResult,
  git: string,
): Promise<boolean> {
  const path = within(workspace.path, git);
  if (!path) return false;
  if (result.changes.some((change) => `${change.path}/`.startsWith(`${path}/`))) return true;
  if (result.kept.some((kept) => `${path}/`.startsWith(`${kept.path}/`)) || result.active === null) return false;
  return (await (await session.store()).snapshots.resolve(result.active, `${path}/HEAD`)) !== undefined;
}

/**
 * Warns about each HEAD that differs from `recorded`, or resets it if `moves` is set. Returns the lines to print.
 */
export async function followHeads(
  session: Session,
  workspace: Workspace,
  result: RevertResult,
  recorded: Repository[],
  moves = false,
): Promise<string[]> {
  const { out, interrupts } = session;
  const lines: string[] = [];
  const failures: string[] = [];
  for (const wanted of recorded) {
    // In a dry run, the directory may not exist yet.
    const [now] = await workspace.repositories({ paths: [wanted.path] }).catch(() => []);
    const name = repositoryText(wanted);
    if (!now?.gitDirectory) {
      if (!result.dryRun) out.warn(`The files were restored without ${name}, which was at ${headText(wanted)}.`);
      continue;
    }
    const hasMoved = now.commit !== wanted.commit || now.branch !== wanted.branch;
    if ((!hasMoved && !moves) || (await isSaved(session, workspace, result, now.gitDirectory))) continue;
    if (!moves) {
      out.warn(`HEAD of ${name} is at ${headText(now)}, but was at ${headText(wanted)}. --git moves it back.`);
      continue;
    }
    try {
      if (!result.dryRun)
        await moveHead(join(workspace.path, wanted.path), now.gitDirectory, [now, wanted], interrupts.signal);
      const verb = result.dryRun ? "Would move" : "Moved";
      if (hasMoved) lines.push(`${verb} HEAD of ${name} from ${headText(now)} to ${headText(wanted)}.`);
    } catch (error) {
      interrupts.signal.throwIfAborted();
      failures.push(`Cannot move HEAD of ${name} to ${headText(wanted)}: ${reasonOf(error)}.`);
    }
  }
  if (failures.length === 0) return lines;
  const message = ["The files are reverted.", ...lines, ...failures].join(" ");
  throw new CliError("IO", message, { details: { result } });
}
