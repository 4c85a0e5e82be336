/** Where a repository keeps its files, as gitrepository-layout(5) describes it. */
import { posix } from "node:path";
import type { GitFiles } from "./files.js";

export interface GitDirectories {
  /** Has HEAD and the index. */
  git: string;
  /** Has the objects and branches. It differs from `git` only for a linked worktree. */
  common: string;
}

/**
 * Matches a config line that sets `core.worktree`. The section is not checked, since git has no other key of that
 * name.
 */
export const WORKTREE_LINE = /^[ \t]*worktree[ \t]*=[ \t]*(.*?)[ \t\r]*$/im;
export const CONFIG_FILES = ["config", "config.worktree"];

/** The path in a file such as `commondir`, as it is written. */
export function pathIn(files: GitFiles, file: string): string | undefined {
  return files.text(file)?.replace(/[\r\n]+$/, "") || undefined;
}

/** The path in a `.git` that is a file or a symlink. */
export function pointerIn(files: GitFiles, dotGit: string): string | undefined {
  return files.readLink(dotGit) ?? /^gitdir: (.+)$/s.exec(pathIn(files, dotGit) ?? "")?.[1];
}

export function worktreeIn(files: GitFiles, config: string): string | undefined {
  return WORKTREE_LINE.exec(files.text(config) ?? "")?.[1]?.replace(/\\(.)|"/g, "$1");
}

/** Returns the working tree that a git directory points back to, if any. */
export function ownerOf(files: GitFiles, git: string): string | undefined {
  const dotGit = pathIn(files, `${git}/gitdir`);
  if (dotGit !== undefined) return posix.dirname(posix.resolve(git, dotGit));
  const worktree = CONFIG_FILES.map((name) => worktreeIn(files, `${git}/${name}`)).findLast(Boolean);
  return worktree === undefined ? undefined : posix.resolve(git, worktree);
}

/**
 * A sandbox can write any path in a pointer file, so a git directory outside the workspace must point back to the
 * working tree.
 */
function belongsTo(files: GitFiles, { git, common }: GitDirectories, worktree: string): boolean {
  if (common !== git && posix.dirname(git) !== `${common}/worktrees`) return false;
  const owner = ownerOf(files, git);
  if (owner !== undefined) return owner === worktree;
  // A directory made by `--separate-git-dir` has no pointer back. Accept it unless it is bare or another tree's
  // `.git`.
  const isBare = !/^\s*bare\s*=\s*false\s*$/im.test(files.text(`${git}/config`) ?? "");
  return common === git && posix.basename(git) !== ".git" && !isBare;
}

/** Returns undefined if the working tree's `.git` does not lead to a directory that may be read. */
export function directoriesOf(files: GitFiles, worktree: string): GitDirectories | undefined {
  const dotGit = `${worktree}/.git`;
  const pointer = files.stat(dotGit)?.type === "directory" ? dotGit : pointerIn(files, dotGit);
  if (pointer === undefined) return undefined;
  const git = posix.resolve(worktree, pointer);
  const found = { git, common: posix.resolve(git, pathIn(files, `${git}/commondir`) ?? ".") };
  const isAllowed =
    files.relative(git) === undefined
      ? belongsTo(files, found, worktree)
      : files.relative(found.common) !== undefined;
  return isAllowed ? found : undefined;
}
