/** Creates a workspace and reports it, for every command that makes one. */
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { mention, quoted, shown } from "../display/text.js";
import type {
  CreateWorkspaceOptions,
  DriverName,
  Snapshot,
  Store,
  Unapplied,
  Workspace,
  WorkspaceInfo,
} from "../index.js";
import { EVERY_GIT, excludeGitDirectories } from "./git/excludes.js";
import { repositoriesFromSnapshot } from "./git/fork.js";
import type { Session } from "./session.js";
import { nameFor, type SettingsFlags, settingsFrom } from "./settings.js";
import { warnOfUnapplied } from "./warnings.js";

export const IGNORE_FILE = ".varveignore";

export function ignoreFileAdvice(ignoreFile: string): string {
  return `To leave a path out, list it in ${shown(ignoreFile)}, as in a .gitignore.`;
}

export interface InitFlags extends SettingsFlags {
  name?: string;
  withGit?: boolean;
  driver?: DriverName;
}

/** Makes a workspace of a project's directory, which leaves git alone. */
export async function createWorkspace(session: Session, path: string, flags: InitFlags): Promise<Workspace> {
  const store = await session.store({ create: true });
  const {
    ignoreFile = IGNORE_FILE,
    exclude = [],
    ...settings
  } = settingsFrom(flags, flags.withGit ? [] : [EVERY_GIT]);
  const workspace = await store.workspaces.create({
    ...settings,
    ...session.call,
    name: flags.name ?? (await nameFor(store, path)),
    path,
    driver: flags.driver,
    ignoreFile,
    exclude: exclude.filter((rule) => !flags.withGit || rule !== EVERY_GIT),
  });
  if (!flags.withGit) await excludeGitDirectories(session, workspace);
  return workspace;
}

/** Returns the ignore file of the workspace that took the snapshot, or else that of the current workspace. */
async function ignoreFileFor(session: Session, store: Store, snapshot: Snapshot): Promise<string | null> {
  const sourceWorkspace = (await store.workspaces.list()).find(({ id }) => id === snapshot.workspace);
  return (sourceWorkspace ?? (await (await session.workspaceIfAny())?.info()))?.ignoreFile ?? null;
}

async function holds(store: Store, { id }: Snapshot, path: string): Promise<boolean> {
  return path.startsWith("/") || (await store.snapshots.resolve(id, path)) !== undefined;
}

/** Creates a workspace from a snapshot, with the source workspace's ignore file. It creates no git repositories. */
export async function forkSnapshot(
  session: Session,
  snapshot: Snapshot,
  options: CreateWorkspaceOptions,
): Promise<Workspace> {
  const store = await session.store();
  const ignoreFile = await ignoreFileFor(session, store, snapshot);
  // The ignore file may exclude itself, and so be missing from the snapshot. Its rules must then be inherited as
  // plain excludes.
  const holdsRules = ignoreFile !== null && (await holds(store, snapshot, ignoreFile));
  const from = { from: snapshot.id, ignoreFile: holdsRules ? ignoreFile : null };
  const workspace = await store.workspaces.create({ ...options, ...from });
  if (ignoreFile !== from.ignoreFile) await workspace.update({ ignoreFile });
  return workspace;
}

/**
 * Creates the fork's git repositories and prints the result. Every command that forks a snapshot ends with this.
 */
export async function finishFork(session: Session, workspace: Workspace, snapshot: Snapshot): Promise<void> {
  const made = await repositoriesFromSnapshot(session, workspace, snapshot);
  await reportCreated(session, workspace, `from ${mention(snapshot)}`, made);
}

export async function reportCreated(
  session: Session,
  workspace: Workspace,
  how?: string,
  more: string[] = [],
): Promise<void> {
  const info = await workspace.info();
  session.out.result(info, [
    `Created the workspace ${quoted(info.name)} at ${shown(info.path)}${how ? `, ${how}` : ""}.`,
    ...more,
  ]);
  await warnOfCreated(session, workspace, info);
}

/**
 * A process keeps its working directory when something is mounted over it, so the user's shell would not see the
 * mount.
 */
export function warnIfCovered({ out }: Session, { mounted, path }: WorkspaceInfo): void {
  if (mounted && process.cwd() === path)
    out.warn(`A mount now covers this directory. To see it: cd ${shown(path)}`);
}

export async function warnOfCreated(session: Session, workspace: Workspace, info: WorkspaceInfo): Promise<void> {
  warnIfCovered(session, info);
  // Do not warn about a `.git` file that was left out if the fork now has its own repository there.
  const isReplaced = ({ path, fields }: Unapplied): boolean =>
    fields.includes("entry") && basename(path) === ".git" && existsSync(join(info.path, path));
  warnOfUnapplied(
    session.out,
    (await workspace.unapplied()).filter((each) => !isReplaced(each)),
  );
}
