/** Lists changes by path. */

import { counted, number, shown } from "../../display/text.js";
import type { Change, RevertResult } from "../../index.js";
import { style } from "../terminal/style.js";

type Kind = Change["kind"];

export const LETTERS: Record<Kind, string> = {
  added: style.green("A"),
  modified: style.yellow("M"),
  deleted: style.red("D"),
};

/** Counts changes while they are streamed. */
export class Tally {
  added = 0;
  modified = 0;
  deleted = 0;

  get total(): number {
    return this.added + this.modified + this.deleted;
  }
}

/** Formats counts, as in "3 added, 1 deleted". */
export function summarise(counts: Record<Kind, number>): string {
  const kinds = (["added", "modified", "deleted"] as const).filter((kind) => counts[kind] > 0);
  return kinds.map((kind) => `${number(counts[kind])} ${kind}`).join(", ");
}

/** Changes to the state are counted separately, as in status and snapshot. */
export function summariseRevert({ totals }: RevertResult): string {
  const state = summarise(totals.state);
  return `${summarise(totals.files) || "no file differs"}${state && `; in the state, ${state}`}`;
}

export function isDirectory({ before, after }: Change): boolean {
  return (after ?? before)?.type === "directory";
}

export function pathOf(change: Change): string {
  return shown(isDirectory(change) ? `${change.path}/` : change.path);
}

/** Says what differs, or returns "" if it is only the content. */
export function detailOf({ fields, before, after, leftOut }: Change): string {
  if (leftOut) return leftOut === "excluded" ? "now excluded" : `now skipped: ${leftOut}`;
  if (!before || !after) return "";
  if (fields.includes("type")) return `${before.type} -> ${after.type}`;
  if (fields.length === 1 && fields[0] === "mtime") return "mtime";
  const notable = fields.filter((field) => field !== "mtime");
  if (notable.length === 1 && notable[0] === "content") return "";
  const mode = `mode ${before.mode.toString(8)} -> ${after.mode.toString(8)}`;
  return notable.map((field) => (field === "mode" ? mode : field === "hardLink" ? "hard link" : field)).join(", ");
}

function changeLine(change: Change, detail = detailOf(change)): string {
  return `${LETTERS[change.kind]} ${pathOf(change)}${detail && style.dim(`  (${detail})`)}`;
}

/** Yields a line for each change. With `fold`, an added or deleted directory is one line, without its contents. */
export async function* changeLines(
  changes: AsyncIterable<Change>,
  tally: Tally,
  fold: boolean,
): AsyncGenerator<string> {
  let folded: Change | undefined;
  let inside = 0;
  const close = (): string[] => {
    if (!folded) return [];
    const notes = [detailOf(folded), inside > 0 && `${counted(inside, "path")} inside`];
    return [changeLine(folded, notes.filter(Boolean).join(", "))];
  };
  for await (const change of changes) {
    tally[change.kind]++;
    if (folded && change.path.startsWith(`${folded.path}/`)) {
      inside++;
      continue;
    }
    yield* close();
    folded = fold && change.kind !== "modified" && isDirectory(change) ? change : undefined;
    inside = 0;
    if (!folded) yield changeLine(change);
  }
  yield* close();
}
