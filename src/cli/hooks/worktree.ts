/** Claude's worktrees as forks, which have the dependencies and build output that a git worktree lacks. */

import { basename, dirname, join } from "node:path";
import { quoted } from "../../display/text.js";
import type { Workspace } from "../../index.js";
import { repositoriesFromLive } from "../git/fork.js";
import type { Session } from "../session.js";
import { nameFor } from "../settings.js";
import type { HookEvent } from "./event.js";
import { AUTOMATIC } from "./retention.js";

/** The label that has the id of the workspace that a worktree was forked from. */
const SOURCE = "worktreeOf";

/** Returns the worktree's directory. It lies beside the project, since workspaces cannot be nested. */
export async function createWorktree(session: Session, source: Workspace, name = ""): Promise<string> {
  const store = await session.store();
  const leaf = name.replace(/[/\p{Cc}]/gu, "-");
  if (/^\.{0,2}$/.test(leaf)) throw new Error(`${quoted(name)} cannot be the name of a worktree.`);
  const path = join(dirname(source.path), `${basename(source.path)}-worktrees`, leaf);
  const existing = await store.workspaces.find(path);
  if (existing?.path === path && (await existing.info()).labels[SOURCE] === source.id) return path;

  const labels = { ...(await source.info()).labels, [SOURCE]: source.id };
  const fork = await source.fork({ ...session.call, path, labels, name: await nameFor(store, path) });
  await repositoriesFromLive(session, fork, source);
  return fork.path;
}

/** Its files are saved first. If it has the only copy of a commit or of an excluded file, it stays. */
export async function removeWorktree(session: Session, { worktree = "", agent }: HookEvent): Promise<void> {
  const { workspaces } = await session.store();
  const workspace = await workspaces.find(session.hostPath(worktree));
  if (!workspace || (await workspace.info()).labels[SOURCE] === undefined) return;
  const description = `The worktree ${workspace.name}, as it was removed`;
  await workspace.snapshot({ ...session.call, description, labels: { ...AUTOMATIC, agent }, ifChanged: true });
  await workspaces.destroy(workspace.id, { ...session.call, deleteFiles: true });
}
