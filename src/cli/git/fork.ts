/** Creates a git repository in a new fork wherever its source had one and the fork has none. */

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { escaped, quoted, shown } from "../../display/text.js";
import type { Repository, Snapshot, Workspace } from "../../index.js";
import type { Session } from "../session.js";
import { type CloneSource, cloneUnder, hasCommit } from "./clone.js";
import { addExcludes, EVERY_GIT, ruleFor } from "./excludes.js";
import { plainStat } from "./files.js";
import { headText, reasonOf, repositoryText } from "./text.js";

interface Wanted {
  repositories: Repository[];
  /** The workspaces to search for the commits, in order. */
  sources: Workspace[];
  isLive: boolean;
  /** What messages call the new workspace. One that came from another host is not a fork to its user. */
  noun: "fork" | "workspace";
}

async function findSource(
  wanted: Repository,
  sources: Workspace[],
  signal: AbortSignal,
): Promise<CloneSource | undefined> {
  for (const workspace of sources) {
    // The workspace's directory may be gone.
    const [found] = await workspace.repositories({ paths: [wanted.path] }).catch(() => []);
    if (!found?.gitDirectory || !found.commonDirectory) continue;
    const source = {
      gitDirectory: found.gitDirectory,
      commonDirectory: found.commonDirectory,
      root: workspace.path,
    };
    if (await hasCommit(source, wanted.commit, signal)) return source;
  }
  return undefined;
}

/** The nearest directory above `path` that has a `.git`, which git would find from there. */
function repositoryAbove(path: string): string | undefined {
  for (let at = path; at !== dirname(at); at = dirname(at))
    if (existsSync(join(dirname(at), ".git"))) return dirname(at);
  return undefined;
}

function warnOfOuterRepository({ out }: Session, fork: Workspace, { sources: [source], noun }: Wanted): void {
  if (existsSync(join(fork.path, ".git"))) return;
  const around = repositoryAbove(fork.path);
  const aroundSource = source && !existsSync(join(source.path, ".git")) && repositoryAbove(source.path);
  if (around)
    out.warn(`The ${noun} is inside the repository at ${shown(around)}: git run in the ${noun} changes that one.`);
  else if (aroundSource && noun === "fork")
    out.warn(`The fork is not a git repository: its source is only a part of the one at ${shown(aroundSource)}.`);
}

function whyNoSource(wanted: Repository, { sources, noun }: Wanted): string {
  const moved = sources.find(({ path }) => !existsSync(path));
  if (moved)
    return `the directory of ${quoted(moved.name)} is missing. If it was moved, run "varve workspace edit NAME --path DIR" first`;
  if (noun === "fork") return `no available workspace has ${headText(wanted)}`;
  return `the snapshot has no .git, and no workspace here has ${headText(wanted)}. To add one, run "git clone" elsewhere and move its .git here`;
}

async function makeOne(fork: Workspace, wanted: Repository, from: Wanted, signal: AbortSignal): Promise<void> {
  if (wanted.commit === null && wanted.branch === null) throw new Error("the source's .git cannot be read");
  const worktree = join(fork.path, wanted.path);
  // An imported image can name any path, including a symlink.
  if (!(await plainStat(worktree))?.isDirectory()) throw new Error(`the ${from.noun} has no such directory`);
  const source = await findSource(wanted, from.sources, signal);
  if (!source) throw new Error(whyNoSource(wanted, from));
  await cloneUnder(worktree, source, wanted, { keepsIndex: from.isLive, signal });
}

/** Returns the lines to print. The fork is kept even if a repository cannot be created. */
async function makeRepositories(session: Session, fork: Workspace, from: Wanted): Promise<string[]> {
  const { signal } = session.interrupts;
  const made: Repository[] = [];
  for (const wanted of from.repositories) {
    const [present] = await fork.repositories({ paths: [wanted.path] });
    // Skip a working repository, and a `.git` that was unreadable in the source and so was copied unchanged.
    if (present && (present.gitDirectory || (wanted.commit === null && wanted.branch === null))) continue;
    try {
      await makeOne(fork, wanted, from, signal);
      made.push(wanted);
    } catch (error) {
      signal.throwIfAborted();
      session.out.warn(`The ${from.noun} lacks ${repositoryText(wanted)}: ${escaped(reasonOf(error))}.`);
    }
  }
  if (made.length > 0) {
    // No snapshot contains the new repositories, so a revert would delete them unless they are excluded.
    if (!(await fork.info()).exclude.includes(EVERY_GIT))
      await addExcludes(
        session,
        fork,
        made.map(({ path }) => ruleFor(join(path, ".git"))),
      );
    await fork.markCopied(session.call);
  }
  warnOfOuterRepository(session, fork, from);
  return made.map((each) => `Made ${repositoryText(each)}, at ${headText(each)}.`);
}

export async function repositoriesFromLive(
  session: Session,
  fork: Workspace,
  source: Workspace,
): Promise<string[]> {
  return makeRepositories(session, fork, {
    repositories: await source.repositories(),
    sources: [source],
    isLive: true,
    noun: "fork",
  });
}

/** The commits are looked for in the workspace that took the snapshot, and then in the current one. */
export async function repositoriesFromSnapshot(
  session: Session,
  fork: Workspace,
  { repositories, workspace }: Snapshot,
  noun: Wanted["noun"] = "fork",
): Promise<string[]> {
  const { workspaces } = await session.store();
  const sourceWorkspace = workspace === null ? undefined : await workspaces.get(workspace).catch(() => undefined);
  const sources = [sourceWorkspace, await session.workspaceIfAny()].filter((each) => each !== undefined);
  return makeRepositories(session, fork, { repositories, sources, isLive: false, noun });
}
