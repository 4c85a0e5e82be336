/** Line diffs. Content is held as latin1 strings, one character for each byte, so any encoding is preserved. */
import { structuredPatch } from "diff";
import { commonEnds } from "../../layers/encoding/common-ends.js";

/** The diff's cost is quadratic in the edits. Beyond this many, the differing part is shown as one replacement. */
const MAX_EDITS = 3000;
const CONTEXT_LINES = 3;
const NO_NEWLINE = "\\ No newline at end of file";

interface Hunk {
  oldStart: number;
  oldLines: number;
  newStart: number;
  newLines: number;
  lines: string[];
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

export function hunksBetween(oldText: string, newText: string): Hunk[] {
  if (oldText === newText) return [];
  const options = { context: CONTEXT_LINES, maxEditLength: MAX_EDITS };
  const patch = oldText && newText ? structuredPatch("", "", oldText, newText, "", "", options) : undefined;
  return patch?.hunks ?? [replacement(oldText, newText)];
}

function range(start: number, length: number): string {
  return length === 1 ? `${start}` : `${length === 0 ? start - 1 : start},${length}`;
}

export function hunkText({ oldStart, oldLines, newStart, newLines, lines }: Hunk): string {
  return `@@ -${range(oldStart, oldLines)} +${range(newStart, newLines)} @@\n${lines.join("\n")}\n`;
}
