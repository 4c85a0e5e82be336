/** The three-way merge of a text. It works on bytes, so line endings and encodings come out as they went in. */
import type { OnConflict } from "../../api/apply.js";
import type { ByteString } from "../encoding/bytes.js";
import { diffLines, type Hunk } from "../line-diff.js";

/** A larger file is not merged by lines. */
export const MAX_TEXT_BYTES = 8 * 1024 * 1024;
/** A diff costs up to its edits times its lines, and keeps the square of its edits in memory. */
const MAX_EDITS = 4000;
const MAX_STEPS = 1e9;

export interface Texts {
  base: ByteString;
  ours: ByteString;
  theirs: ByteString;
  onConflict: OnConflict;
  /** The label for "theirs" in conflict markers. */
  label: ByteString;
  /** Overrides `MAX_EDITS`, to give up sooner. */
  maxEdits?: number;
}

export type MergedText = { text: ByteString; conflicts: number } | "binary" | "too-large";

function linesOf(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/** The lines from `start` up to `end`, as one side has them. */
function withHunks(base: string[], start: number, end: number, hunks: Hunk[]): string[] {
  const parts: string[][] = [];
  let at = start;
  for (const hunk of hunks) {
    parts.push(base.slice(at, hunk.start), hunk.lines);
    at = hunk.end;
  }
  return [...parts, base.slice(at, end)].flat();
}

function withMarkers(ours: string[], theirs: string[], label: string, newline: string): string {
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (tail < most - head && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const own = (lines: string[]): string => {
    const text = lines.slice(head, lines.length - tail).join("");
    return text === "" || text.endsWith("\n") ? text : text + newline;
  };
  return [
    ours.slice(0, head).join(""),
    `<<<<<<< workspace${newline}${own(ours)}=======${newline}${own(theirs)}>>>>>>> ${label}${newline}`,
    ours.slice(ours.length - tail).join(""),
  ].join("");
}

/** As in git, changes conflict unless an unchanged line lies between them, or they are the same. */
export async function mergeLines(texts: Texts): Promise<MergedText> {
  const { onConflict, label, maxEdits = MAX_EDITS } = texts;
  if ([texts.base, texts.ours, texts.theirs].some((text) => text.includes("\0"))) return "binary";
  const base = linesOf(texts.base);
  const sides: Hunk[][] = [];
  for (const lines of [linesOf(texts.ours), linesOf(texts.theirs)]) {
    const limit = Math.min(maxEdits, Math.ceil(MAX_STEPS / (base.length + lines.length)));
    const hunks = await diffLines(base, lines, limit);
    if (!hunks) return "too-large";
    sides.push(hunks.reverse());
  }
  const sample = texts.ours.includes("\n") ? texts.ours : texts.theirs;
  const newline = sample[sample.indexOf("\n") - 1] === "\r" ? "\r\n" : "\n";
  const nextOf = (hunks: Hunk[]): number => hunks.at(-1)?.start ?? Number.POSITIVE_INFINITY;

  const parts: string[] = [];
  let [end, conflicts] = [0, 0];
  while (sides.some((hunks) => hunks.length > 0)) {
    const start = Math.min(...sides.map(nextOf));
    parts.push(base.slice(end, start).join(""));
    const touching: [Hunk[], Hunk[]] = [[], []];
    end = start;
    for (let side = 0; side >= 0; side = sides.findIndex((hunks) => nextOf(hunks) <= end)) {
      if (nextOf(sides[side] as Hunk[]) > end) continue;
      const hunk = sides[side]?.pop() as Hunk;
      touching[side]?.push(hunk);
      end = Math.max(end, hunk.end);
    }
    const [ours, theirs] = touching.map((hunks) => withHunks(base, start, end, hunks)) as [string[], string[]];
    if (touching[0].length === 0) parts.push(theirs.join(""));
    else if (touching[1].length === 0 || ours.join("") === theirs.join("")) parts.push(ours.join(""));
    else {
      conflicts++;
      if (onConflict === "markers") parts.push(withMarkers(ours, theirs, label, newline));
      else parts.push((onConflict === "theirs" ? theirs : ours).join(""));
    }
  }
  return { text: (parts.join("") + base.slice(end).join("")) as ByteString, conflicts };
}
