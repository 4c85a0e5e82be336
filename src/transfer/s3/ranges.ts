import { TaskGroup } from "../../platform/task-group.js";
import type { Span } from "./bucket.js";
import type { Client } from "./client.js";

/** A gap of up to this size between two spans is cheaper to fetch than another request. */
const MAX_GAP_BYTES = 64 * 1024;
const MAX_RANGE_BYTES = 4 * 1024 * 1024;
const RANGES_AT_ONCE = 6;

export interface KeyedSpan extends Span {
  key: string;
}

interface Range<Part> extends KeyedSpan {
  parts: Part[];
}

function coalesce<Part extends KeyedSpan>(parts: readonly Part[]): Range<Part>[] {
  const ranges: Range<Part>[] = [];
  for (const part of parts.toSorted((a, b) => (a.key === b.key ? a.offset - b.offset : a.key < b.key ? -1 : 1))) {
    const { key, offset, length } = part;
    const last = ranges.at(-1);
    const gap = last?.key === key ? offset - (last.offset + last.length) : -1;
    if (last && gap >= 0 && gap <= MAX_GAP_BYTES && last.length + gap + length <= MAX_RANGE_BYTES) {
      last.length += gap + length;
      last.parts.push(part);
    } else ranges.push({ key, offset, length, parts: [part] });
  }
  return ranges;
}

/**
 * Fetches spans, joining neighbours into one request. `handle` gets each request's spans, as views of one buffer.
 * They are fetched in the order in which they are stored, or with `inOrder` in that of `parts`.
 */
export function readSpans<Part extends KeyedSpan>(
  client: Client,
  parts: readonly Part[],
  handle: (fetched: (Part & { bytes: Uint8Array })[]) => void | Promise<void>,
  inOrder = false,
): Promise<void> {
  const ranges = coalesce(parts);
  const rangeOf = new Map(
    inOrder ? ranges.flatMap((range) => range.parts.map((part) => [part, range] as const)) : [],
  );
  const ordered = inOrder ? new Set(parts.map((part) => rangeOf.get(part) as Range<Part>)) : ranges;
  return TaskGroup.each(RANGES_AT_ONCE, client.signal, ordered, async (range) => {
    const bytes = await client.read(range.key, range);
    const cut = ({ offset, length }: Span): Uint8Array =>
      bytes.subarray(offset - range.offset, offset - range.offset + length);
    await handle(range.parts.map((part) => ({ ...part, bytes: cut(part) })));
  });
}
