/** Compares two texts line by line. */
import { diffArrays } from "diff";
import { commonEnds } from "../../../layers/encoding/common-ends.js";
import type { ComparedText, Comparison, DiffLine } from "./workers.js";

const TIMEOUT_MS = 5000;
/** Fewer equal lines in a row may be chance, such as blank lines and closing brackets. */
const ALIGNED_LINES = 8;

type Pair = [before: number, after: number];

/**
 * The indexes of the lines that are kept, or undefined if finding them takes too long. Lines that the other side
 * lacks are set aside first, since the search takes time with the square of the differences.
 */
function keptLines(before: string[], after: string[]): Pair[] | undefined {
  const sharedIn = (lines: string[], others: Set<string>): number[] =>
    [...lines.keys()].filter((at) => others.has(lines[at] as string));
  const [old, fresh] = [sharedIn(before, new Set(after)), sharedIn(after, new Set(before))];
  const parts = diffArrays(
    old.map((at) => before[at]),
    fresh.map((at) => after[at]),
    { timeout: TIMEOUT_MS },
  );
  if (!parts) return undefined;
  const pairs: Pair[] = [];
  let [a, b] = [0, 0];
  for (const { added, removed, count } of parts) {
    if (added) b += count;
    else if (removed) a += count;
    else for (let left = count; left > 0; left--) pairs.push([old[a++] as number, fresh[b++] as number]);
  }
  return pairs;
}

function keptEnds(before: string[], after: string[]): Pair[] {
  const [head, tail] = commonEnds(before, after);
  const run = (length: number, a: number, b: number): Pair[] => Array.from({ length }, (_, at) => [a + at, b + at]);
  return run(head, 0, 0).concat(run(tail, before.length - tail, after.length - tail));
}

function linesOf(before: string[], after: string[], kept: Pair[]): DiffLine[] {
  const lines: DiffLine[] = [];
  let [a, b] = [0, 0];
  for (const [nextA, nextB] of kept.concat([[before.length, after.length]])) {
    while (a < nextA) lines.push({ sign: "-", text: before[a++] as string });
    while (b < nextB) lines.push({ sign: "+", text: after[b++] as string });
    if (a < before.length) lines.push({ sign: " ", text: before[a] as string });
    [a, b] = [a + 1, b + 1];
  }
  return lines;
}

/** After the last place where the sides line up, a line may only seem changed because its match is beyond the cut. */
function certainIn(lines: DiffLine[], before: ComparedText, after: ComparedText): number {
  if (!before.isCut && !after.isCut) return lines.length;
  let [certain, run] = [0, 0];
  for (const [at, { sign, text }] of lines.entries()) {
    run = sign === " " && text.endsWith("\n") ? run + 1 : 0;
    if (run >= ALIGNED_LINES || run === at + 1) certain = at + 1;
  }
  // If one side is whole and all of it was found, the rest of the other is a true change.
  const rest = lines.slice(certain);
  const isOneSided =
    (!before.isCut && rest.every(({ sign }) => sign !== "-")) ||
    (!after.isCut && rest.every(({ sign }) => sign !== "+"));
  return isOneSided ? lines.findLastIndex(({ text }) => text.endsWith("\n")) + 1 : certain;
}

function compare(old: ComparedText, fresh: ComparedText): Comparison {
  const [before = [], after = []] = [old, fresh].map(({ text }) => text.split(/(?<=\n)/).filter(Boolean));
  const kept = keptLines(before, after);
  const lines = linesOf(before, after, kept ?? keptEnds(before, after));
  return { lines, certain: certainIn(lines, old, fresh), isCoarse: !kept };
}

self.onmessage = ({ data }: MessageEvent<[ComparedText, ComparedText]>) => self.postMessage(compare(...data));
