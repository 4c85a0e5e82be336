/** Compares two texts line by line. */
import { diffArrays } from "diff";
import { commonEnds } from "../../../layers/encoding/common-ends.js";
import type { Comparison, DiffLine } from "./workers.js";

const TIMEOUT_MS = 5000;

function compare(texts: string[]): Comparison {
  const [before = [], after = []] = texts.map((text) => text.split(/(?<=\n)/).filter(Boolean));
  const marked = (sign: DiffLine["sign"], lines: string[]): DiffLine[] => lines.map((text) => ({ sign, text }));
  const parts = diffArrays(before, after, { timeout: TIMEOUT_MS });
  if (parts) {
    const lines = parts.flatMap(({ added, removed, value }) => marked(added ? "+" : removed ? "-" : " ", value));
    return { lines, isCoarse: false };
  }
  const [head, tail] = commonEnds(before, after);
  const lines = marked(" ", before.slice(0, head)).concat(
    marked("-", before.slice(head, before.length - tail)),
    marked("+", after.slice(head, after.length - tail)),
    marked(" ", before.slice(before.length - tail)),
  );
  return { lines, isCoarse: true };
}

self.onmessage = ({ data }: MessageEvent<string[]>) => self.postMessage(compare(data));
