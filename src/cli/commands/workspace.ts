import type { Command } from "commander";
import { counted, quoted, shown } from "../../display/text.js";
import type { DriverName, Pairs, Workspace, WorkspaceInfo } from "../../index.js";
import { editPairs, list } from "../arguments.js";
import { byDefault, define, unstableOption, yesOption } from "../define.js";
import { describeWorkspace, mentionId } from "../describe.js";
import { CliError, UsageError } from "../failure.js";
import { forEachArgument, type Outcome } from "../for-each-argument.js";
import { finishFork, reportCreated } from "../new-workspace.js";
import { within } from "../paths.js";
import type { Session } from "../session.js";
import {
  driverOption,
  labelOption,
  NO_RELOCATE,
  nameFor,
  type SettingsFlags,
  settingsFrom,
  withSettingsFlags,
} from "../settings.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";
import { located, warnOfRetained, warnOfUnapplied } from "../warnings.js";

type Name = string | undefined;

interface CreateFlags extends SettingsFlags {
  relocate: boolean;
  path?: string;
  from?: string;
  driver?: DriverName;
  state: boolean;
}

interface EditFlags extends SettingsFlags {
  name?: string;
  path?: string;
  dropExclude?: string[];
  dropLabel?: string[];
  dropCompat?: string[];
  dropRetention?: boolean;
}

interface DestroyFlags {
  deleteFiles?: boolean;
  deleteSnapshots?: boolean;
  discard?: boolean;
  yes?: boolean;
}

async function listAll(session: Session, labels?: Pairs): Promise<void> {
  const { workspaces, snapshots } = await session.store();
  const all = await workspaces.list({ labels });
  const here = await session.workspaceIfAny();
  const rows = [["", "NAME", "STATUS", "ACTIVE", "PATH"].map(style.dim)];
  for (const { id, name, status, active, path } of all)
    rows.push([id === here?.id ? "*" : "", shown(name), status, await mentionId(snapshots, active), shown(path)]);
  const none = labels ? "No workspace has those labels." : 'There are no workspaces. "varve init" makes one.';
  session.out.result(all, all.length > 0 ? table(rows) : [none]);
}

async function show(session: Session, workspace: Workspace, info: WorkspaceInfo): Promise<void> {
  const { snapshots } = await session.store();
  session.out.result(info, await describeWorkspace(snapshots, info, await workspace.runs()));
}

async function create(session: Session, given: Name, flags: CreateFlags): Promise<void> {
  const path = flags.path === undefined ? undefined : session.hostPath(flags.path);
  const store = await session.store({ create: flags.from === undefined });
  const origin = flags.from === undefined ? undefined : await session.lookup(flags.from);
  const name = given ?? (path && (await nameFor(store, path)));
  // Excludes from flags are added to the snapshot's. If there are none, the library inherits the snapshot's itself.
  const settings = settingsFrom(flags, flags.exclude || flags.agentExcludes ? origin?.exclude : undefined);
  const options = {
    ...settings,
    ...session.call,
    name,
    path,
    state: flags.state,
    relocate: flags.relocate,
    driver: flags.driver,
  };
  if (!origin) return reportCreated(session, await store.workspaces.create(options));
  // Unlike a fork, it gets no ignore file unless asked, or a job could hide files from its reset by writing there.
  await finishFork(session, await store.workspaces.create({ ...options, from: origin.id }), origin);
}

async function edit(session: Session, name: Name, flags: EditFlags): Promise<void> {
  const { dropExclude, dropLabel, dropCompat, dropRetention } = flags;
  if (
    [
      flags.name,
      flags.path,
      dropExclude,
      dropLabel,
      dropCompat,
      dropRetention,
      ...Object.values(settingsFrom(flags)),
    ].every((value) => value === undefined)
  )
    throw new UsageError("No change was given.", 'See "varve workspace edit --help".');
  const workspace = await session.workspace(name);
  const old = await workspace.info();
  const unknown = dropExclude?.find((rule) => !old.exclude.includes(rule));
  if (unknown !== undefined) {
    throw new CliError("INVALID_ARGUMENT", `The workspace has no exclude "${unknown}".`, {
      hint: '"varve workspace show" lists them.',
    });
  }
  const excluded = old.exclude.filter((rule) => !dropExclude?.includes(rule));
  const settings = {
    ...settingsFrom(flags, excluded),
    name: flags.name,
    path: flags.path === undefined ? undefined : session.hostPath(flags.path),
    labels: editPairs(old.labels, flags.label, dropLabel),
    retention: dropRetention ? null : undefined,
    compat: editPairs(old.compat, flags.compat, dropCompat),
  };
  await show(session, workspace, await workspace.update(settings, session.call));
}

async function destroy(session: Session, names: string[], flags: DestroyFlags): Promise<void> {
  const { deleteFiles, deleteSnapshots, discard, yes } = flags;
  const store = await session.store();
  // Look up all workspaces first, so that a mistyped name destroys none.
  const named = await Promise.all(
    names.length > 1 ? names.map((name) => session.namedWorkspace(name)) : [session.workspace(names[0])],
  );
  const workspaces = [...new Map(named.map((workspace) => [workspace.id, workspace])).values()];
  await session.confirm(yes, () => {
    const questions = workspaces.map(({ name, path }) => {
      const losses = [
        "its state and undo points",
        (deleteFiles || within(store.path, path) !== undefined) && `all of ${shown(path)}`,
        deleteSnapshots && "the snapshots that it took",
      ];
      return `the workspace ${quoted(name)}, with ${losses.filter(Boolean).join(", and ")}`;
    });
    return `Destroy ${questions.join("; ")}?`;
  });
  const destroyOne = async ({ id }: Workspace): Promise<Outcome> => {
    const result = await store.workspaces.destroy(id, { ...session.call, deleteFiles, deleteSnapshots, discard });
    warnOfRetained(session.out, result);
    const lines = [
      `Destroyed the workspace ${quoted(result.name)}.`,
      result.deletedFiles ? `Deleted ${shown(result.path)}.` : `Left ${shown(result.path)} as it is.`,
      deleteSnapshots
        ? `Removed ${counted(result.removed.length, "snapshot")}.`
        : "Its snapshots stay in the store.",
    ];
    return [result, lines];
  };
  const [record, lines] = await (names.length > 1
    ? forEachArgument(session, workspaces, destroyOne)
    : destroyOne(workspaces[0] as Workspace));
  session.out.result(record, lines);
}

function addSettingCommands(group: Command, session: Session): void {
  const createCommand = define(
    group,
    "create [name]",
    "create a workspace, optionally from a snapshot\nUnlike init, it excludes nothing by default, not even .git. With --from, it takes over the snapshot's excludes, and its ignore file if it holds one.",
    {
      "workspace create job-7 --from node-20": "in a directory that the store chooses",
      "workspace create --path /srv/box --auto-delete active": "",
    },
  )
    .option("--path <dir>", "the workspace's directory (default: one in the store)")
    .option("--from <ref>", "start from this snapshot or template")
    .addOption(driverOption())
    .option("--no-state", "restore the files without the snapshot's state")
    .option("--no-relocate", NO_RELOCATE);
  withSettingsFlags(createCommand).action((name: Name, flags: CreateFlags) => create(session, name, flags));

  const editCommand = define(
    group,
    "edit [name]",
    "change a workspace's settings, name or path\nNew excludes, labels and compat pairs add to the old ones.",
    {
      "workspace edit -x dist/ --max-file-size 1GB": "",
      "workspace edit --drop-exclude .git": "save .git from now on",
      "workspace edit app --path ~/new/app": "after moving the directory there",
    },
  )
    .option("--name <name>", "rename the workspace")
    .option("--path <dir>", "the new location, after you have moved the directory");
  withSettingsFlags(editCommand)
    .option("--no-require-stopped", "allow snapshot, revert and fork while the workspace is running")
    .option("--drop-exclude <pattern>", "remove an exclude (repeatable)", list)
    .option("--drop-label <key>", "remove a label (repeatable)", list)
    .option("--drop-retention", "remove the retention policy")
    .option("--drop-compat <key>", "remove a compat pair (repeatable)", list)
    .action((name: Name, flags: EditFlags) => edit(session, name, flags));
}

function addLifecycleCommands(group: Command, session: Session): void {
  define(group, "pause [name]", "save files and state for resume, without a snapshot\nNo process is stopped.", {
    "workspace pause job-7": "",
  })
    .addOption(unstableOption())
    .action(async (name: Name, { allowUnstable }: { allowUnstable?: boolean }) => {
      const info = await (await session.workspace(name)).pause({ ...session.call, allowUnstable });
      session.out.result(info, [`${quoted(info.name)} is paused.`]);
    });

  define(group, "resume [name]", "resume a paused workspace, restoring its directory if it is gone", {
    "workspace resume job-7": "",
  })
    .option("--no-state", "restore the files without the state")
    .action(async (name: Name, { state }: { state: boolean }) => {
      const workspace = await session.workspace(name);
      const known = new Set((await workspace.unapplied()).map(located));
      const info = await workspace.resume({ ...session.call, state });
      session.out.result(info, [`${quoted(info.name)} is resumed, at ${shown(info.path)}.`]);
      warnOfUnapplied(
        session.out,
        (await workspace.unapplied()).filter((each) => !known.has(located(each))),
      );
    });

  define(
    group,
    "destroy [names...]",
    "remove workspaces from the store\nSnapshots are kept. So is the directory, unless it is inside the store.",
    {
      "workspace destroy try-1 try-2": "",
      "workspace destroy worker --delete-files --discard --yes": "leave nothing",
    },
  )
    .option("--delete-files", "also delete the directory, including excluded files")
    .option("--delete-snapshots", "also remove the snapshots that the workspace took")
    .option("--discard", "continue even if unsaved changes, commits, excluded files or paused state are lost")
    .addOption(yesOption())
    .action((names: string[], flags: DestroyFlags) => destroy(session, names, flags));
}

export function addWorkspace(program: Command, session: Session): void {
  const group = define(
    program,
    "workspace",
    "list, create, edit, pause and destroy workspaces\nWithout a name, these commands use the current workspace.",
    { workspace: "list them", "workspace show": "", "workspace edit --help": "" },
  );
  define(group, "list", "list the workspaces", { "workspace list --json": "" })
    .alias("ls")
    .addOption(labelOption("only those with this label"))
    .action(({ label }: { label?: Pairs }) => listAll(session, label));
  define(group, "show [name]", "show a workspace's status, running processes and settings", {
    "workspace show job-7": "",
  }).action(async (name: Name) => {
    const workspace = await session.workspace(name);
    await show(session, workspace, await workspace.info());
  });
  addSettingCommands(group, session);
  addLifecycleCommands(group, session);
  byDefault(group, () => listAll(session));
}
