/** revert, undo and cleanup: the commands that rewrite a workspace's files. */

import { type Command, Option } from "commander";
import { counted, localTime, mention, quoted, shortId, shown } from "../../display/text.js";
import type { UndoPoint } from "../../index.js";
import { define, yesOption } from "../define.js";
import { mentionId } from "../describe.js";
import { UsageError } from "../failure.js";
import { gitOption } from "../git/revert.js";
import { installedAgents, warnOfChangedHooks } from "../hooks/project.js";
import { REVERT_PATH_HINT } from "../mistaken-names.js";
import {
  NO_STATE,
  type RestoreFlags,
  reportRestore,
  restoreOptions,
  UNDO_HINT,
  withGit,
  withRestoreFlags,
  withWriteFlags,
} from "../restoring.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";
import { warnOfRetained } from "../warnings.js";

const EMPTY = "the empty state";
const NO_UNDO = "do not create an undo point; unsaved changes are lost permanently";

interface RevertFlags extends RestoreFlags {
  empty?: boolean;
  undo: boolean;
  yes?: boolean;
}

interface CleanupFlags {
  to: "default" | "active";
  empty?: boolean;
  dryRun?: boolean;
  git?: boolean;
  deleteSnapshots?: boolean;
  force?: boolean;
  touch?: boolean;
  state: boolean;
  undo: boolean;
  yes?: boolean;
}

async function revert(session: Session, operands: string[], flags: RevertFlags): Promise<void> {
  const [before, after] = session.splitOperands(operands);
  const ref = flags.empty ? null : before.shift();
  if (ref === undefined)
    throw new UsageError(
      "Name a snapshot, or pass --empty.",
      after.length > 0 ? REVERT_PATH_HINT : '"varve revert @" drops unsaved changes.',
    );
  if (ref === null && before.length > 0) throw new UsageError('--empty takes no REF. Put paths after "--".');
  const typed = [...before, ...after];
  // A script whose list of paths is empty must not revert everything.
  if (typed.length === 0 && session.argv.at(-1) === "--") throw new UsageError('No path follows "--".');
  if (typed.length > 0 && flags.git) throw new UsageError("--git takes no paths: it moves whole repositories.");

  const workspace = await session.workspace();
  const source = await session.source();
  const target = ref === null ? null : await source.lookup(ref);
  const paths = typed.length > 0 ? await session.paths(typed, { snapshots: [target?.id], live: true }) : undefined;
  const what = `${paths ? `${counted(paths.length, "path")} ` : ""}to ${target ? mention(target) : EMPTY}`;
  const isSafe = flags.undo || flags.dryRun;
  await session.confirm(isSafe || flags.yes, () => `Revert ${what}, and lose the unsaved changes for good?`);
  const options = { ...restoreOptions(session, flags), paths, undo: flags.undo };
  const hooked = installedAgents(workspace);
  const [result, moved] = await withGit(session, workspace, paths ? [] : target?.repositories, flags, (dryRun) =>
    workspace.revert(target?.id ?? null, { ...options, dryRun }),
  );
  const headline = `${result.dryRun ? "Would revert" : "Reverted"} ${what}`;
  reportRestore(session, result, headline, ...moved, result.undoPoint && style.dim(UNDO_HINT));
  warnOfChangedHooks(session, workspace, hooked);
}

function pointRow({ id, createdAt, active, unsaved, restored, paths, applied }: UndoPoint): string[] {
  const notes = [
    unsaved && "unsaved changes",
    applied && `before applying ${shortId(applied)}`,
    restored && "restored",
    paths && `only ${paths.length > 5 || applied ? counted(paths.length, "path") : paths.map(shown).join(" ")}`,
  ];
  return [shortId(id), localTime(createdAt), active ? shortId(active) : "none", notes.filter(Boolean).join(", ")];
}

/** An undo point does not record whether a revert, a rewind, a cleanup or another undo made it. */
function undoHeadline(point: UndoPoint | undefined, dryRun: boolean): string {
  if (point?.applied) return `${dryRun ? "Would undo" : "Undid"} the apply`;
  const what = point?.paths ? counted(point.paths.length, "path") : "the files";
  const when = point ? ` at ${localTime(point.createdAt)}` : "";
  return `${dryRun ? "Would restore" : "Restored"} ${what} as ${point?.paths?.length === 1 ? "it was" : "they were"}${when}`;
}

async function undo(
  session: Session,
  id: string | undefined,
  flags: RestoreFlags & { list?: boolean },
): Promise<void> {
  if (flags.list && id !== undefined) throw new UsageError("--list takes no id.");
  const workspace = await session.workspace();
  const points = await workspace.undoPoints();
  if (flags.list) {
    const rows = [["ID", "REVERTED AT", "WAS ACTIVE", "NOTES"].map(style.dim), ...points.map(pointRow)];
    return session.out.result(points, points.length > 0 ? table(rows) : ["There are no undo points."]);
  }
  const point = points.find((each) => (id === undefined ? !each.restored : each.id.startsWith(id)));
  const hooked = installedAgents(workspace);
  const [result, moved] = await withGit(
    session,
    workspace,
    point?.paths ? [] : point?.repositories,
    flags,
    (dryRun) => workspace.undo({ ...restoreOptions(session, flags), id, dryRun }),
  );
  const active = await mentionId((await session.store()).snapshots, result.active, "no snapshot");
  const redo = result.undoPoint && style.dim(`"varve undo ${shortId(result.undoPoint)}" takes this back.`);
  reportRestore(session, result, `${undoHeadline(point, result.dryRun)}, with ${active} active`, ...moved, redo);
  warnOfChangedHooks(session, workspace, hooked);
}

async function cleanup(session: Session, flags: CleanupFlags): Promise<void> {
  const { to, deleteSnapshots, force, touch, state, undo } = flags;
  const workspace = await session.workspace();
  const { [to]: id, status } = await workspace.info();
  // If the workspace is not stopped, let the library report that instead.
  if (id === null && !flags.empty && status === "stopped") {
    const message = `The workspace has no ${to} snapshot, so cleanup would empty it.`;
    if (!flags.dryRun) throw new UsageError(message, 'Select one with "varve default REF", or pass --empty.');
    session.out.warn(`${message} That needs --empty.`);
  }
  const snapshot = id === null ? undefined : await workspace.lookup(id);
  const target = snapshot ? mention(snapshot) : EMPTY;
  const also = deleteSnapshots ? ", and remove the snapshots that it took" : "";
  await session.confirm(flags.yes || flags.dryRun, () => `Revert ${quoted(workspace.name)} to ${target}${also}?`);
  const hooked = installedAgents(workspace);
  const [result, moved] = await withGit(session, workspace, snapshot?.repositories, flags, (dryRun) =>
    workspace.cleanup({ ...session.call, to, deleteSnapshots, force, touch, state, undo, dryRun }),
  );
  const removed = result.dryRun
    ? "Would remove the snapshots that it took, except those that are still needed."
    : `Removed ${counted(result.removed.length, "snapshot")}.`;
  const outcome = deleteSnapshots ? removed : result.undoPoint && style.dim(UNDO_HINT);
  reportRestore(session, result, `${result.dryRun ? "Would revert" : "Reverted"} to ${target}`, ...moved, outcome);
  warnOfRetained(session.out, result);
  warnOfChangedHooks(session, workspace, hooked);
}

export function addRestore(program: Command, session: Session): void {
  const revertCommand = define(
    program,
    "revert [operands...]",
    `restore the files to a snapshot
    Unsaved changes are kept in an undo point. No snapshot is removed, and excluded files are left alone.`,
    {
      "revert after-setup": "",
      "revert @": "drop the unsaved changes",
      "revert try-1 -- src/a.ts": "only this file; the active snapshot stays",
      "revert --empty --dry-run": "what emptying it would delete",
    },
  ).usage("[options] <ref>|--empty [-- <path>...]");
  withRestoreFlags(revertCommand.option("--empty", "revert to an empty workspace"))
    .option("--no-undo", NO_UNDO)
    .addOption(yesOption())
    .action((operands: string[], flags: RevertFlags) => revert(session, operands, flags));

  const undoCommand = define(
    program,
    "undo [id]",
    "undo a revert, rewind, cleanup or apply, and restore the unsaved changes",
    {
      undo: "undo the last one; repeat to go further back",
      "undo --list": "",
      "undo 3f9a": "restore an undo point from that list",
    },
  );
  withRestoreFlags(undoCommand.option("--list", "show the undo points, newest first")).action(
    (id: string | undefined, flags: RestoreFlags) => undo(session, id, flags),
  );

  const cleanupCommand = define(
    program,
    "cleanup",
    "revert to the default snapshot\nIf there is no default snapshot, pass --empty.",
    {
      cleanup: "",
      "cleanup --to active": "only drop the unsaved changes",
      "cleanup --delete-snapshots --yes": "and remove what this workspace saved",
    },
  )
    .addOption(
      new Option("--to <selection>", "the snapshot to revert to").choices(["default", "active"]).default("default"),
    )
    .option("--empty", "empty the workspace if it has no snapshot to revert to")
    .option("-n, --dry-run", "show what would change")
    .addOption(gitOption())
    .option("--delete-snapshots", "also remove the snapshots that this workspace took")
    .option("--no-state", NO_STATE)
    .option("--no-undo", NO_UNDO)
    .addOption(yesOption());
  withWriteFlags(cleanupCommand).action((flags: CleanupFlags) => cleanup(session, flags));
}
