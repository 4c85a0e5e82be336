/** log and show: the snapshots of a chain, and what each changed. */

import type { Command } from "commander";
import { stepOf, turnsOf } from "../../display/conversation.js";
import { localTime, toJson } from "../../display/text.js";
import type { Area, PathOptions, Snapshot } from "../../index.js";
import { count } from "../arguments.js";
import { define } from "../define.js";
import { describeSnapshot, layerCounts, snapshotNotes, snapshotTitle } from "../describe.js";
import { between, detailed, type FormatFlags, printComparison, withFormatFlags } from "../diff/print.js";
import { UsageError } from "../failure.js";
import { warnOfFailures } from "../hooks/project.js";
import { hasUnsavedSince, timeline } from "../hooks/timeline.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";

interface LogFlags extends FormatFlags {
  maxCount?: number;
}

function operandsOf(
  session: Session,
  command: string,
  operands: string[],
): [ref: string | undefined, typed: string[]] {
  const [[ref, ...others], typed] = session.splitOperands(operands);
  if (others.length > 0) throw new UsageError(`${command} takes one snapshot. Put paths after "--".`);
  return [ref, typed];
}

/** Resolves the ref, by default to the active snapshot. Returns undefined if there is no active snapshot yet. */
async function tipOf(session: Session, ref: string | undefined): Promise<Snapshot | undefined> {
  const source = await session.source();
  if (ref === undefined) {
    if (!source.workspace)
      throw new UsageError("Name a snapshot: only a workspace has an active one.", '"varve tree" lists them.');
    const { active } = await source.workspace.info();
    return active === null ? undefined : source.lookup(active);
  }
  return source.lookup(ref);
}

const areaOf = ({ state }: FormatFlags): Area => (state ? "state" : "files");

function cells(snapshot: Snapshot): string[] {
  const { createdAt, stats } = snapshot;
  return [snapshotTitle(snapshot), style.dim(localTime(createdAt)), layerCounts(stats), snapshotNotes(snapshot)];
}

/** Prints the snapshot as JSON, with `changes` if the flags ask for them. */
async function printJson(
  session: Session,
  snapshot: Snapshot,
  which: PathOptions,
  flags: FormatFlags,
): Promise<void> {
  const { out } = session;
  if (!flags.stat && !flags.patch) return out.write(toJson(snapshot));
  const { snapshots } = await session.source();
  out.openJson(snapshot, "changes");
  await out.jsonArray(detailed(between(snapshots, snapshot.parent, snapshot.id, which), flags), "}");
}

async function log(session: Session, operands: string[], flags: LogFlags): Promise<void> {
  const { out } = session;
  const [ref, typed] = operandsOf(session, "log", operands);
  const { snapshots, workspace } = await session.source();
  if (workspace) await warnOfFailures(session, workspace);
  const tip = await tipOf(session, ref);
  if (!tip) return out.result([], ['No snapshots yet. "varve snapshot" takes one.']);
  const area = areaOf(flags);
  const selected = await session.select(typed, { snapshots: [tip.id], history: true, area });
  const which = { ...session.call, ...selected, area, exclude: flags.exclude };
  // With --state and no path, list the snapshots that changed the state.
  const paths = which.paths ?? (flags.state ? [""] : undefined);
  const found = await snapshots.log(tip.id, { ...which, paths, limit: flags.maxCount });
  const isWholeChain = typed.length === 0 && !flags.state && !flags.exclude;
  if (!flags.stat && !flags.patch && !out.wantsJson && isWholeChain && found.some(stepOf)) {
    const isNumbered = workspace !== undefined && (await workspace.info()).active === tip.id;
    const turns = turnsOf(found, isNumbered && (await hasUnsavedSince(session, workspace, tip)));
    return out.lines(
      timeline(snapshots, turns, { isNumbered, isWhole: found.length !== flags.maxCount, row: cells }),
    );
  }
  if (!flags.stat && !flags.patch) return out.wantsJson ? out.jsonArray(found) : out.lines(table(found.map(cells)));
  if (out.wantsJson) out.write("[");
  for (const [index, snapshot] of found.entries()) {
    if (out.wantsJson) {
      out.write(index > 0 ? ",\n" : "\n");
      await printJson(session, snapshot, which, flags);
    } else {
      await out.lines([...(index > 0 ? [""] : []), ...table([cells(snapshot)])]);
      await printComparison(out, between(snapshots, snapshot.parent, snapshot.id, which), flags);
    }
  }
  if (out.wantsJson) out.line("]");
}

async function show(session: Session, operands: string[], flags: FormatFlags): Promise<void> {
  const { out } = session;
  const [ref, typed] = operandsOf(session, "show", operands);
  const snapshot = (await tipOf(session, ref)) ?? (await session.lookup("@"));
  const { id, parent } = snapshot;
  const { snapshots } = await session.source();
  const area = areaOf(flags);
  const selected = await session.select(typed, { snapshots: [id, parent], area });
  const which = { ...session.call, ...selected, area, exclude: flags.exclude };
  if (out.wantsJson) {
    await printJson(session, snapshot, which, flags);
    return out.line();
  }
  await out.lines([...(await describeSnapshot(snapshots, snapshot)), ""]);
  await printComparison(out, between(snapshots, parent, id, which), { ...flags, fold: typed.length === 0 });
}

export function addLog(program: Command, session: Session): void {
  const logCommand = define(
    program,
    "log [operands...]",
    `list a snapshot and its ancestors, newest first
    With paths, lists only snapshots that added, deleted or changed the content of one.
    REF defaults to the active snapshot.`,
    {
      "log -n 10": "",
      "log -p -- src/app.ts": "each change to this file",
      "log worker@ --stat -- '*.json'": "in another workspace's history",
    },
  )
    .usage("[options] [REF] [-- <path>...]")
    .option("-n, --max-count <n>", "list at most N snapshots", count);
  withFormatFlags(logCommand).action((operands: string[], flags: LogFlags) => log(session, operands, flags));

  const showCommand = define(
    program,
    "show [operands...]",
    "show a snapshot, and what it changed\nREF defaults to the active snapshot.",
    {
      "show try-1": "",
      "show @~2 --patch -- src": "",
    },
  ).usage("[options] [REF] [-- <path>...]");
  withFormatFlags(showCommand).action((operands: string[], flags: FormatFlags) => show(session, operands, flags));
}
