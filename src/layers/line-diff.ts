/** A line diff that positions each group of changed lines where git would. */
import { type ChangeObject, diffArrays } from "diff";

/** The most work (edits times lines) to do without yielding to the event loop. It takes about a millisecond. */
const MAX_SYNC_STEPS = 200_000;

/** The old lines from `start` up to `end` become `lines`. */
export interface Hunk {
  start: number;
  end: number;
  lines: string[];
}

/** For each group of changed lines, how many unchanged ones come before it. */
function positionsOf(changed: Uint8Array): Set<number> {
  const positions = new Set<number>();
  let unchanged = 0;
  for (const flag of changed) {
    if (flag) positions.add(unchanged);
    else unchanged++;
  }
  return positions;
}

/**
 * Among repeated lines, a group of changes has several valid positions, and the choice affects a merge. Each group
 * is joined with the groups that it can slide into. It then moves to the last position that lines up with a change
 * in the other text, or else as far down as possible.
 */
function slide(lines: readonly string[], changed: Uint8Array, otherPositions: ReadonlySet<number>): void {
  let [start, end, position] = [0, 0, 0];
  const up = (): void => {
    changed[--start] = 1;
    changed[--end] = 0;
    position--;
    while (changed[start - 1]) start--;
  };
  for (; start < lines.length; start = end + 1, position++) {
    for (end = start; changed[end]; ) end++;
    if (end === start) continue;
    let best: number | undefined;
    for (let size = 0; size !== end - start; ) {
      size = end - start;
      while (start > 0 && lines[start - 1] === lines[end - 1]) up();
      best = otherPositions.has(position) ? end : undefined;
      while (end < lines.length && lines[start] === lines[end]) {
        changed[start++] = 0;
        changed[end] = 1;
        while (changed[end]) end++;
        if (otherPositions.has(++position)) best = end;
      }
    }
    while (best !== undefined && end > best) up();
  }
}

/** Returns undefined if the diff needs more than `maxEdits` edits. Only lines that occur in both texts count. */
export async function diffLines(old: string[], now: string[], maxEdits: number): Promise<Hunk[] | undefined> {
  const [removed, added] = [new Uint8Array(old.length).fill(1), new Uint8Array(now.length).fill(1)];
  // A line that occurs in only one text is always a change, so it is left out of the search and its limit.
  const sharedWith = (lines: string[], other: Set<string>): number[] =>
    [...lines.keys()].filter((at) => other.has(lines[at] as string));
  const [left, right] = [sharedWith(old, new Set(now)), sharedWith(now, new Set(old))];
  const [a, b] = [left.map((at) => old[at]), right.map((at) => now[at])];
  const maxSyncEdits = Math.min(maxEdits, Math.floor(MAX_SYNC_STEPS / (1 + a.length + b.length)));
  // With a callback, `diffArrays` yields to the event loop after each edit, which costs more than most diffs do.
  const parts =
    diffArrays(a, b, { maxEditLength: maxSyncEdits }) ??
    (await new Promise<ChangeObject<unknown>[] | undefined>((callback) =>
      diffArrays(a, b, { maxEditLength: maxEdits, callback }),
    ));
  if (!parts) return undefined;
  let [i, j] = [0, 0];
  for (const part of parts) {
    for (let n = 0; !part.added && !part.removed && n < part.count; n++)
      removed[left[i + n] as number] = added[right[j + n] as number] = 0;
    if (!part.added) i += part.count;
    if (!part.removed) j += part.count;
  }
  slide(old, removed, positionsOf(added));
  slide(now, added, positionsOf(removed));

  const hunks: Hunk[] = [];
  for (i = 0, j = 0; i < old.length || j < now.length; i++, j++) {
    const [start, from] = [i, j];
    while (removed[i]) i++;
    while (added[j]) j++;
    if (i > start || j > from) hunks.push({ start, end: i, lines: now.slice(from, j) });
  }
  return hunks;
}
