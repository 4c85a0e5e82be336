/** Which lines of a text another one replaces, with each run of changes where git would put it. */
import { type ChangeObject, diffArrays } from "diff";

/** Edits times lines. They take about a millisecond. */
const STEPS_AT_ONCE = 200_000;

/** The old lines from `start` up to `end` become `lines`. */
export interface Hunk {
  start: number;
  end: number;
  lines: string[];
}

/** For each run of changed lines, how many unchanged ones come before it. */
function placesOf(changed: Uint8Array): Set<number> {
  const places = new Set<number>();
  let unchanged = 0;
  for (const flag of changed) {
    if (flag) places.add(unchanged);
    else unchanged++;
  }
  return places;
}

/**
 * Among repeated lines, a run of changes can stand in several places, and a merge depends on which. It joins the runs
 * that it can reach, and then goes to the last place that faces a change in the other text, or else to the last of all.
 */
function slide(lines: readonly string[], changed: Uint8Array, facing: ReadonlySet<number>): void {
  let [start, end, place] = [0, 0, 0];
  const up = (): void => {
    changed[--start] = 1;
    changed[--end] = 0;
    place--;
    while (changed[start - 1]) start--;
  };
  for (; start < lines.length; start = end + 1, place++) {
    for (end = start; changed[end]; ) end++;
    if (end === start) continue;
    let best: number | undefined;
    for (let size = 0; size !== end - start; ) {
      size = end - start;
      while (start > 0 && lines[start - 1] === lines[end - 1]) up();
      best = facing.has(place) ? end : undefined;
      while (end < lines.length && lines[start] === lines[end]) {
        changed[start++] = 0;
        changed[end] = 1;
        while (changed[end]) end++;
        if (facing.has(++place)) best = end;
      }
    }
    while (best !== undefined && end > best) up();
  }
}

/** Undefined if it takes more than `maxEdits` lines that both texts have somewhere. */
export async function diffLines(old: string[], now: string[], maxEdits: number): Promise<Hunk[] | undefined> {
  const [removed, added] = [new Uint8Array(old.length).fill(1), new Uint8Array(now.length).fill(1)];
  // The other lines are changes whatever the search finds, and must not count against its limit.
  const sharedWith = (lines: string[], other: Set<string>): number[] =>
    [...lines.keys()].filter((at) => other.has(lines[at] as string));
  const [left, right] = [sharedWith(old, new Set(now)), sharedWith(now, new Set(old))];
  const [a, b] = [left.map((at) => old[at]), right.map((at) => now[at])];
  const atOnce = Math.min(maxEdits, Math.floor(STEPS_AT_ONCE / (1 + a.length + b.length)));
  // With a callback, it gives the event loop a turn after each edit, which costs more than most diffs do.
  const parts =
    diffArrays(a, b, { maxEditLength: atOnce }) ??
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
  slide(old, removed, placesOf(added));
  slide(now, added, placesOf(removed));

  const hunks: Hunk[] = [];
  for (i = 0, j = 0; i < old.length || j < now.length; i++, j++) {
    const [start, from] = [i, j];
    while (removed[i]) i++;
    while (added[j]) j++;
    if (i > start || j > from) hunks.push({ start, end: i, lines: now.slice(from, j) });
  }
  return hunks;
}
