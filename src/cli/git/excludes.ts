/** The rules that keep repositories out of snapshots. */

import type { Workspace } from "../../index.js";
import { literally, within } from "../paths.js";
import type { Session } from "../session.js";

/** Matches `.git` at every depth, whether it is a directory or a file. */
export const EVERY_GIT = ".git";

/** Returns the exclude rule for this path. A rule cannot hold a line break. */
export function ruleFor(path: string): string {
  return literally(path).replace(/[\r\n]/g, "?");
}

export async function addExcludes(session: Session, workspace: Workspace, rules: string[]): Promise<void> {
  const { exclude } = await workspace.info();
  const added = [...new Set(rules)].filter((rule) => !exclude.includes(rule));
  if (added.length > 0) await workspace.update({ exclude: [...exclude, ...added] }, session.call);
}

/** Excludes git directories that are not named `.git`, such as a bare repository with linked worktrees. */
export async function excludeGitDirectories(session: Session, workspace: Workspace): Promise<void> {
  const repositories = await workspace.repositories();
  const paths = repositories.flatMap(({ commonDirectory }) => within(workspace.path, commonDirectory ?? "/") || []);
  const others = paths.filter((path) => !path.split("/").includes(EVERY_GIT));
  const holdsWorktree = (path: string): boolean =>
    repositories.some((each) => `${each.path}/`.startsWith(`${path}/`));
  // If the worktrees are inside the git directory, exclude only git's own entries.
  const own = ["HEAD", "logs", "objects", "packed-refs", "refs", "worktrees"];
  const excluded = others.flatMap((path) => (holdsWorktree(path) ? own.map((name) => `${path}/${name}`) : path));
  await addExcludes(session, workspace, excluded.map(ruleFor));
}
