/** Changes line by line. Content is held as latin1 strings, a character a byte, so any encoding passes unharmed. */
import { structuredPatch } from "diff";
import { commonEnds } from "../../display/common-ends.js";
import { type Change, type EntryInfo, textToBytes } from "../../index.js";

/** Larger files count as binary, so that memory stays bounded. */
export const MAX_TEXT_BYTES = 16 * 1024 * 1024;
/** Like git, a file is binary if it has a NUL this early. */
const SNIFFED_BYTES = 8000;
/** The search takes the square of this. Beyond it, the part that differs is shown as replaced whole. */
const MAX_EDITS = 3000;
const CONTEXT_LINES = 3;
const NO_NEWLINE = "\\ No newline at end of file";

export type ReadFile = (path: string) => Promise<Buffer>;

interface Hunk {
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  lines: string[];
}

/** One file or symlink, as git sees it. A mode is null on the side that lacks it. */
export interface FileDiff {
  path: string;
  oldMode: string | null;
  newMode: string | null;
  hunks: Hunk[] | "binary";
}

function gitMode(entry: EntryInfo | null): string | null {
  if (entry?.type === "symlink") return "120000";
  if (entry?.type !== "file") return null;
  return entry.mode & 0o100 ? "100755" : "100644";
}

/** Undefined if it is not text. */
async function textOf(entry: EntryInfo | null, read: ReadFile): Promise<string | undefined> {
  if (entry?.target !== undefined) return textToBytes(entry.target).toString("latin1");
  if (entry?.type !== "file") return "";
  if (entry.size > MAX_TEXT_BYTES) return undefined;
  const content = await read(entry.path);
  return content.subarray(0, SNIFFED_BYTES).includes(0) ? undefined : content.toString("latin1");
}

/** One hunk from the first line that differs to the last. */
function replacement(oldText: string, newText: string): Hunk {
  const [old = [], fresh = []] = [oldText, newText].map((text): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? []);
  const [head, tail] = commonEnds(old, fresh);
  const [start, cut] = [Math.max(0, head - CONTEXT_LINES), Math.max(0, tail - CONTEXT_LINES)];
  const marked = (sign: string, lines: string[]): string[] =>
    lines.flatMap((line) => (line.endsWith("\n") ? sign + line.slice(0, -1) : [sign + line, NO_NEWLINE]));
  return {
    oldStart: start + 1,
    oldLines: old.length - cut - start,
    newStart: start + 1,
    newLines: fresh.length - cut - start,
    lines: marked(" ", old.slice(start, head)).concat(
      marked("-", old.slice(head, old.length - tail)),
      marked("+", fresh.slice(head, fresh.length - tail)),
      marked(" ", old.slice(old.length - tail, old.length - cut)),
    ),
  };
}

function hunksBetween(oldText: string, newText: string): Hunk[] {
  if (oldText === newText) return [];
  const options = { context: CONTEXT_LINES, maxEditLength: MAX_EDITS };
  const patch = oldText && newText ? structuredPatch("", "", oldText, newText, "", "", options) : undefined;
  return patch?.hunks ?? [replacement(oldText, newText)];
}

/** None for what git does not record, such as a directory or an mtime; two where a file and a symlink swap. */
export async function compare(change: Change, readOld: ReadFile, readNew: ReadFile): Promise<FileDiff[]> {
  const { path, kind, fields, before, after } = change;
  const isRewritten = kind !== "modified" || fields.includes("type") || fields.includes("content");
  const between = async (old: EntryInfo | null, fresh: EntryInfo | null): Promise<FileDiff[]> => {
    const [oldMode, newMode] = [gitMode(old), gitMode(fresh)];
    const oldText = isRewritten ? await textOf(old, readOld) : "";
    const newText = isRewritten && oldText !== undefined ? await textOf(fresh, readNew) : "";
    const hunks = oldText === undefined || newText === undefined ? "binary" : hunksBetween(oldText, newText);
    return oldMode === newMode && hunks !== "binary" && hunks.length === 0
      ? []
      : [{ path, oldMode, newMode, hunks }];
  };
  if (!fields.includes("type")) return between(before, after);
  return [...(await between(before, null)), ...(await between(null, after))];
}
