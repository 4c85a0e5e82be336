/** snapshot and status: saving and listing a workspace's unsaved changes. */

import type { Command } from "commander";
import { bytes, mention, quoted, shown } from "../../display/text.js";
import type { Pairs } from "../../index.js";
import { define, rescanOption, stateOption, unstableOption } from "../define.js";
import { contentOf, mentionId } from "../describe.js";
import { changeLines, summarise, Tally } from "../diff/listing.js";
import { warnOfFailures } from "../hooks/project.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { style } from "../terminal/style.js";
import { fields } from "../terminal/table.js";
import { warnOfGaps, warnOfSharedName } from "../warnings.js";

interface SnapshotFlags {
  description?: string;
  label?: Pairs;
  allowEmpty?: boolean;
  ifChanged?: boolean;
  allowUnstable?: boolean;
  fromPause?: boolean;
  rescan?: boolean;
}

interface StatusFlags {
  all?: boolean;
  state?: boolean;
  rescan?: boolean;
}

async function snapshot(session: Session, name: string | undefined, flags: SnapshotFlags): Promise<void> {
  const { description, label: labels, allowEmpty, ifChanged, allowUnstable, fromPause, rescan } = flags;
  const workspace = await session.workspace();
  const saved = await workspace.snapshot({
    ...session.call,
    name,
    description,
    labels,
    allowEmpty,
    ifChanged,
    allowUnstable,
    fromPause,
    rescan,
  });
  if (saved.unchanged) {
    session.out.result(saved, [`Nothing has changed since ${mention(saved)}. No snapshot was taken.`]);
    if (name !== undefined && name !== saved.name)
      session.out.warn(
        `The name ${quoted(name)} was not set. "varve edit @ --name NAME" renames the active snapshot.`,
      );
    return;
  }
  session.out.result(saved, [
    `Saved ${style.bold(mention(saved))}: ${summarise(saved.stats) || "no changes to files"}.`,
    style.dim(`It holds ${contentOf(saved)}. The store grew by ${bytes(saved.storedBytes)}.`),
  ]);
  warnOfGaps(session.out, saved);
  if (name !== undefined) await warnOfSharedName(session, name);
}

async function status(session: Session, { all, state, rescan }: StatusFlags): Promise<void> {
  const { out } = session;
  const workspace = await session.workspace();
  const { snapshots } = await session.store();
  const info = await workspace.info();
  const failedCheckpoints = await warnOfFailures(session, workspace);
  const changes = workspace.changes({ ...session.call, area: state ? "state" : "files", rescan });
  if (out.wantsJson) {
    out.openJson({ ...info, ...(failedCheckpoints.length > 0 && { failedCheckpoints }) }, "changes");
    return out.jsonArray(changes, "}\n");
  }
  await out.lines(
    fields({
      Workspace: `${style.bold(shown(info.name))} at ${shown(info.path)}`,
      Status: info.status !== "stopped" && info.status,
      Active: await mentionId(snapshots, info.active, "no snapshot"),
      Default: await mentionId(snapshots, info.default, ""),
    }),
  );
  out.line();
  const tally = new Tally();
  await out.lines(changeLines(changes, tally, !all));
  const what = state ? " to the state" : "";
  out.line(tally.total ? `\nUnsaved changes${what}: ${summarise(tally)}.` : `No unsaved changes${what}.`);
}

export function addSnapshot(program: Command, session: Session): void {
  define(
    program,
    "snapshot [name]",
    "save the files and state as a snapshot\nThe new snapshot becomes the active one.",
    {
      "snapshot after-setup": "",
      "snapshot -m 'tests pass' -l run=42": "unnamed, so that prune can remove it",
      "snapshot --if-changed -q": "for a hook or a timer",
    },
  )
    .option("-m, --description <text>", "describe the snapshot")
    .addOption(labelOption())
    .option("--if-changed", "do nothing if there are no unsaved changes to the files or state")
    .option("--allow-empty", "allow a snapshot of an empty workspace")
    .addOption(unstableOption())
    .option("--from-pause", "save a paused workspace as it was when it was paused")
    .addOption(rescanOption())
    .action((name: string | undefined, flags: SnapshotFlags) => snapshot(session, name, flags));

  define(program, "status", "show what has changed since the active snapshot", {
    status: "",
    "status --json": "the workspace and every change",
  })
    .option("-a, --all", "also list the contents of added and deleted directories")
    .addOption(stateOption())
    .addOption(rescanOption())
    .action((flags: StatusFlags) => status(session, flags));
}
