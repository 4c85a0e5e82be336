/**
 * Warnings about what a successful call left undone. Long lists are cut here, but are complete in the JSON result.
 */

import { bytes, counted, escaped, localTime, number, quoted, shortId, shown } from "../display/text.js";
import type {
  Area,
  ExportResult,
  ImportResult,
  KeptPath,
  Recovery,
  RevertResult,
  Snapshot,
  SnapshotSweep,
  Unapplied,
  VarveError,
} from "../index.js";
import { RENAME_HINT } from "./failure.js";
import type { Session } from "./session.js";
import type { Output } from "./terminal/output.js";

const MAX_LISTED = 10;

const REASONS: Record<KeptPath["reason"], string> = {
  excluded: "excluded",
  "holds-kept-paths": "holds excluded or skipped paths",
  mount: "another mount",
  "open-log": "a log that a process has open",
  socket: "a socket",
  store: "the store itself",
  "too-large": "over the size limit",
};

export function located({ path, area }: { path: string; area: Area }): string {
  return `${area === "state" ? "state:" : ""}${shown(path || ".")}`;
}

function warnOfEach<Item>(
  out: Output,
  items: Item[],
  noun: string,
  what: string,
  line: (item: Item) => string,
): void {
  if (items.length === 0) return;
  out.warn(`${counted(items.length, noun)} ${what}:`);
  for (const item of items.slice(0, MAX_LISTED)) out.note(`  ${line(item)}`);
  if (items.length > MAX_LISTED) out.note(`  and ${number(items.length - MAX_LISTED)} more`);
}

function withReason(item: KeptPath): string {
  return `${located(item)} (${REASONS[item.reason]})`;
}

export function warnOfGaps(out: Output, { skipped, unstable }: Snapshot): void {
  warnOfEach(out, skipped, "path", "skipped", withReason);
  warnOfEach(out, unstable, "file", "kept changing; saved as read", located);
}

export function warnOfKept(out: Output, kept: KeptPath[]): void {
  warnOfEach(out, kept, "path", "left alone", withReason);
}

export function warnOfUnapplied(out: Output, unapplied: Unapplied[]): void {
  const what = "not fully restored on this host; later snapshots keep what was saved";
  warnOfEach(out, unapplied, "path", what, (item) => `${located(item)} (${item.fields.join(", ")})`);
}

export function warnOfPrivileged(out: Output, { privileged }: Pick<ImportResult, "privileged">): void {
  if (!privileged) return;
  out.warn(
    `Without --trusted, workspaces will not get its setuid bits, file capabilities or devices. The first is at ${located(privileged)}.`,
  );
}

export function warnOfOmitted(out: Output, { format, omitted }: ExportResult): void {
  warnOfEach(out, omitted, "path", `left out, of a type that ${format} cannot hold`, shown);
}

export function warnOfRetained(out: Output, { retained }: SnapshotSweep): void {
  warnOfEach(out, retained, "snapshot", "still needed, and kept", ({ message }) => escaped(message));
}

export function warnOfQuota(out: Output, { overQuota }: RevertResult): void {
  if (!overQuota) return;
  out.warn(
    `The store holds ${bytes(overQuota.packBytes)}, which is over its quota of ${bytes(overQuota.quotaBytes)}.`,
  );
  out.note(
    '  Undo points do not count against it. "varve workspace edit --undo-limit 0" and "varve gc" drop them.',
  );
}

export function warnOfRecovery(out: Output, recovery: Recovery | null): void {
  if (!recovery) return;
  const { kind, at, undoPoint, suspect } = recovery;
  if (kind === "revert-finished") out.warn(`An interrupted revert was finished at ${localTime(at)}.`);
  if (kind === "revert-abandoned")
    out.warn("An interrupted revert could not be finished: only some paths are reverted.");
  if (undoPoint) out.note(`  "varve undo ${shortId(undoPoint)}" brings back what it discarded.`);
  warnOfEach(out, suspect, "path", "may have been cut short by a reboot; a revert restores them", located);
}

/** Names need not be unique, but one that is used twice no longer works as a ref. */
export async function warnOfSharedName(session: Session, name: string): Promise<void> {
  await session.lookup(name).catch(({ code }: VarveError) => {
    if (code !== "AMBIGUOUS_REF") return;
    session.out.warn(`${quoted(name)} now names several snapshots, so commands need their ids. ${RENAME_HINT}`);
  });
}
