/** Prints a chain of snapshots as a conversation: each prompt, and what each step changed. */

import type { Turn } from "../../display/conversation.js";
import { stepOf, stepTitle } from "../../display/conversation.js";
import { counted, escaped, localTime, quoted, shortened, shown } from "../../display/text.js";
import type { Snapshot, SnapshotReader, VarveError, Workspace } from "../../index.js";
import { layerCounts, snapshotTitle } from "../describe.js";
import { isDirectory, LETTERS } from "../diff/listing.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";
import { AGENT_NAMES, AGENTS } from "./agents.js";

const MAX_PATHS = 3;
const MAX_PROMPT = 100;

/** Whether a prompt that was rewound has been brought back as unsaved changes. Only then is a scan needed. */
export async function hasUnsavedSince(
  session: Session,
  workspace: Workspace,
  tip: Snapshot | undefined,
): Promise<boolean> {
  if (tip?.labels.rewound === undefined) return false;
  const settings = AGENT_NAMES.map((agent) => `${AGENTS[agent].file}/`);
  try {
    // The rewind itself may have put the hooks back.
    for await (const { path } of workspace.changes(session.call))
      if (!settings.some((file) => file.startsWith(`${path}/`))) return true;
    return false;
  } catch (error) {
    if ((error as VarveError).code === "ABORTED") throw error;
    // The rewind left files that could be scanned. If they no longer can, the user needs another all the more.
    return true;
  }
}

export function promptText({ description }: Snapshot): string {
  return description ? quoted(shortened(description, MAX_PROMPT)) : "a prompt";
}

/** A directory that was added or deleted whole is named once. */
async function changedPaths(snapshots: SnapshotReader, { id }: Snapshot): Promise<string> {
  const paths: string[] = [];
  let whole: string | undefined;
  for await (const change of snapshots.layer(id)) {
    const { path, kind } = change;
    if (whole !== undefined && path.startsWith(whole)) continue;
    whole = isDirectory(change) && kind !== "modified" ? `${path}/` : undefined;
    if (paths.length === MAX_PATHS) return `${paths.join(", ")}, …`;
    paths.push(`${LETTERS[kind]} ${shown(whole ?? path)}`);
  }
  return paths.join(", ");
}

export async function* timeline(
  snapshots: SnapshotReader,
  turns: readonly Turn[],
  { isNumbered, isWhole, row }: { isNumbered: boolean; isWhole: boolean; row: (snapshot: Snapshot) => string[] },
): AsyncGenerator<string> {
  const marks = { rewound: "rewound", continued: "continued", pruned: isWhole ? "partly pruned" : "continued" };
  for (const [index, turn] of turns.entries()) {
    const first = turn.snapshots[0] as Snapshot;
    const isAgents = stepOf(first) !== undefined;
    if (index > 0 && (isAgents || stepOf(turns[index - 1]?.snapshots[0] as Snapshot))) yield "";
    if (!isAgents) {
      yield* table([row(first)]);
      continue;
    }
    const mark = turn.number ? isNumbered && `rewind ${turn.number}` : turn.state && marks[turn.state];
    const title = `${shown(first.labels.agent as string)}: ${style.bold(promptText(first))}`;
    yield `${title}${mark ? style.dim(`  [${mark}]`) : ""}`;
    const rows: string[][] = [];
    for (const snapshot of turn.snapshots) {
      const { createdAt, stats, unstable } = snapshot;
      const counts = layerCounts(stats);
      const notes = [
        counts && (await changedPaths(snapshots, snapshot)),
        unstable.length > 0 && style.yellow(`(${counted(unstable.length, "file")} kept changing)`),
      ];
      const step = escaped(stepTitle(snapshot) as string);
      rows.push([
        `  ${snapshotTitle(snapshot)}`,
        style.dim(localTime(createdAt)),
        step,
        counts,
        notes.filter(Boolean).join(" "),
      ]);
    }
    yield* table(rows);
  }
}
