/** init and fork: the usual ways to create a workspace. */

import type { Command } from "commander";
import { bytes, quoted, shown } from "../../display/text.js";
import type { DriverName, Pairs, WorkspaceInfo } from "../../index.js";
import { define, unstableOption } from "../define.js";
import { UsageError } from "../failure.js";
import { EVERY_GIT } from "../git/excludes.js";
import { repositoriesFromLive } from "../git/fork.js";
import {
  createWorkspace,
  finishFork,
  forkSnapshot,
  IGNORE_FILE,
  type InitFlags,
  ignoreFileAdvice,
  reportCreated,
  warnIfCovered,
} from "../new-workspace.js";
import { within } from "../paths.js";
import type { Session } from "../session.js";
import {
  compatOption,
  driverOption,
  labelOption,
  NO_RELOCATE,
  nameFor,
  settingsFrom,
  withSettingsFlags,
} from "../settings.js";

interface ForkFlags {
  to: string;
  driver?: DriverName;
  name?: string;
  label?: Pairs;
  compat?: Pairs;
  state: boolean;
  relocate: boolean;
  allowUnstable?: boolean;
}

function* coverage({ exclude, ignoreFile, maxFileSize, mounted }: WorkspaceInfo): Generator<string> {
  if (mounted) {
    yield "Its files are now kept in the store and mounted here. After a reboot, any command mounts them again.";
    yield '"varve workspace destroy" makes it a plain directory again.';
  }
  const others = exclude.filter((rule) => rule !== EVERY_GIT);
  if (exclude.includes(EVERY_GIT))
    yield "Snapshots leave out .git at every depth, so that a revert drops no commit (--with-git keeps it).";
  if (others.length > 0) yield `Excluded: ${others.map(shown).join("  ")}`;
  if (maxFileSize !== null) yield `Files over ${bytes(maxFileSize)} are skipped.`;
  if (ignoreFile !== null) yield ignoreFileAdvice(ignoreFile);
}

async function init(session: Session, directory: string, flags: InitFlags): Promise<void> {
  const { out } = session;
  const path = session.hostPath(directory);
  const store = await session.store({ create: true });
  const existing = await store.workspaces.find(path);
  if (existing && within(existing.path, path) === "") {
    const line = `${shown(existing.path)} is the workspace ${quoted(existing.name)} already. Nothing was changed.`;
    out.result(await existing.info(), [line]);
    if (
      [flags.name, flags.withGit, flags.driver, ...Object.values(settingsFrom(flags))].some(
        (value) => value !== undefined,
      )
    )
      out.warn('The options were not applied. "varve workspace edit" changes settings.');
    return;
  }
  const workspace = await createWorkspace(session, path, flags);
  const info = await workspace.info();
  out.result(info, [
    `Created the workspace ${quoted(info.name)} at ${shown(info.path)}.`,
    `Its snapshots go to the store at ${shown(store.path)}.`,
    ...coverage(info),
    'Next: "varve snapshot NAME" saves the files as they are.',
  ]);
  warnIfCovered(session, info);
}

async function fork(session: Session, ref: string | undefined, flags: ForkFlags): Promise<void> {
  const { compat, state, driver } = flags;
  if (ref === undefined && driver)
    throw new UsageError("--driver needs a REF: a copy of the live files has the driver of its source.");
  if (ref === undefined && compat)
    throw new UsageError("--compat needs a REF: a copy of the live files has no state.");
  if (ref !== undefined && flags.allowUnstable)
    throw new UsageError("--allow-unstable takes no REF: a snapshot does not change.");
  const path = session.hostPath(flags.to);
  const store = await session.store();
  const options = {
    ...session.call,
    path,
    name: flags.name ?? (await nameFor(store, path)),
    labels: flags.label,
    relocate: flags.relocate ? undefined : false,
  };
  if (ref === undefined) {
    const source = await session.workspace();
    const copy = await source.fork({ ...options, allowUnstable: flags.allowUnstable });
    const how = `a copy of ${quoted(source.name)} as it is now`;
    return reportCreated(session, copy, how, await repositoriesFromLive(session, copy, source));
  }
  const snapshot = await session.lookup(ref);
  await finishFork(session, await forkSnapshot(session, snapshot, { ...options, compat, state, driver }), snapshot);
}

export function addCreate(program: Command, session: Session): void {
  const initCommand = define(
    program,
    "init [dir]",
    `start tracking a directory as a workspace
    Writes nothing in the directory, unless the driver is overlay.
    Snapshots exclude every .git, and the patterns in ${IGNORE_FILE}.`,
    {
      init: "the current directory",
      "init app -x '*.log' --max-file-size 100MB": "without logs and large files",
      "init --agent-excludes": "for checkpoints of an agent's edits",
    },
  )
    .option("--name <name>", "the workspace's name (default: the directory's)")
    .option("--with-git", "include .git in snapshots, so that a revert also rewinds the repository")
    .addOption(driverOption());
  withSettingsFlags(initCommand).action((directory: string | undefined, flags: InitFlags) =>
    init(session, directory ?? ".", flags),
  );

  define(
    program,
    "fork [ref]",
    `create a new workspace from a snapshot or from the current files
    Without a REF, copies all current files, including excluded ones, but not the state directory.
    The fork gets its own copy of each git repository in the source.`,
    {
      "fork try-1 --to ../worker": "from a snapshot",
      "fork --to ../copy": "with the unsaved changes",
      "fork try-1 --to ../worker --driver overlay": "as a mount, in milliseconds",
    },
  )
    .requiredOption("--to <dir>", "where to create it; the directory must be new or empty")
    .option("--name <name>", "the new workspace's name (default: the directory's)")
    .addOption(labelOption())
    .addOption(compatOption())
    .addOption(driverOption())
    .option("--no-state", "restore the files without the snapshot's state")
    .option("--no-relocate", NO_RELOCATE)
    .addOption(unstableOption())
    .action((ref: string | undefined, flags: ForkFlags) => fork(session, ref, flags));
}
