import type { Time } from "../../layers/entry.js";
import type { StageItem } from "./items.js";

const keyOf = ({ mtime, mtimeNs }: Time): string => `${mtime}.${mtimeNs}`;

/**
 * Gives regular files the current time, a microsecond apart in the order of their saved times. A build tool then
 * sees them as newer than all other files, and in their original order among themselves.
 */
export async function* withPresentTime(items: () => AsyncIterable<StageItem>): AsyncGenerator<StageItem> {
  const times = new Map<string, Time>();
  for await (const { entry } of items())
    if (entry.type === "file") times.set(keyOf(entry), { mtime: entry.mtime, mtimeNs: entry.mtimeNs });
  const sorted = [...times].sort(([, a], [, b]) => a.mtime - b.mtime || a.mtimeNs - b.mtimeNs);
  const now = 1000 * Date.now();
  for (const [rank, [key]] of sorted.entries())
    times.set(key, { mtime: Math.floor((now + rank) / 1e6), mtimeNs: ((now + rank) % 1e6) * 1000 });
  for await (const item of items())
    yield item.entry.type === "file" ? { ...item, touchedAt: times.get(keyOf(item.entry)) } : item;
}
