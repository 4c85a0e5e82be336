/** The rules that keep repositories out of snapshots. */
import type { Workspace } from "../../index.js";
import { within } from "../places.js";
import type { Session } from "../session.js";

/** At every depth, and as a file too. */
export const EVERY_GIT = ".git";

/** The pattern for one path and no other. */
export function ruleFor(path: string): string {
  return `/${path.replace(/[\\*?[ ]/g, "\\$&").replace(/[\r\n]/g, "?")}`;
}

export async function addExcludes(session: Session, workspace: Workspace, rules: string[]): Promise<void> {
  const { exclude } = await workspace.info();
  const added = [...new Set(rules)].filter((rule) => !exclude.includes(rule));
  if (added.length > 0) await workspace.update({ exclude: [...exclude, ...added] }, session.call);
}

/** A working tree's commits may lie in a directory of another name, such as the bare repository that it is linked to. */
export async function excludeGitDirectories(session: Session, workspace: Workspace): Promise<void> {
  const repositories = await workspace.repositories();
  const paths = repositories.flatMap(({ commonDirectory }) => within(workspace.path, commonDirectory ?? "/") || []);
  const others = paths.filter((path) => !path.split("/").includes(EVERY_GIT));
  const holdsWorktree = (path: string): boolean =>
    repositories.some((each) => `${each.path}/`.startsWith(`${path}/`));
  // Where the working trees lie within it, only git's own entries are left out.
  const own = ["HEAD", "logs", "objects", "packed-refs", "refs", "worktrees"];
  const excluded = others.flatMap((path) => (holdsWorktree(path) ? own.map((name) => `${path}/${name}`) : path));
  await addExcludes(session, workspace, excluded.map(ruleFor));
}
