/** Uses a filesystem's own clock to tell whether a file has changed since it was read. */
import { type ByteWriter, MAX_INT } from "../layers/encoding/bytes.js";
import { type Stat, using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";
import type { Context } from "../store/context.js";
import type { DirectoryHandle } from "./directory.js";

/**
 * A time on the workspace's filesystem, taken before its files are read. A file that changed at or after this time
 * could change again within the same clock tick, so its stat is not cached and the next scan reads it again.
 */
export interface Timestamp {
  seconds: number;
  nanoseconds: number;
}

/** Whether an inode last changed before the timestamp. */
export function isBefore(
  { ctime, ctimeNs }: Pick<Stat, "ctime" | "ctimeNs">,
  { seconds, nanoseconds }: Timestamp,
): boolean {
  return ctime < seconds || (ctime === seconds && ctimeNs < nanoseconds);
}

/**
 * Checks the mtime as well as the ctime, so a file that was only renamed or lost a hard link does not count as
 * written.
 */
export function isWrittenSince(stat: Stat, timestamp: Timestamp): boolean {
  return !isBefore(stat, timestamp) && !isBefore({ ctime: stat.mtime, ctimeNs: stat.mtimeNs }, timestamp);
}

/**
 * Whether a file may have been written since the timestamp. A change in the same clock tick counts only if the file
 * may still have writers.
 */
export function isRecent(stat: Stat, timestamp: Timestamp, hasNoWriters: boolean): boolean {
  const isSameTick = stat.ctime === timestamp.seconds && stat.ctimeNs === timestamp.nanoseconds;
  return isSameTick ? !hasNoWriters : !isBefore(stat, timestamp);
}

/** Used if only the system clock is available. The margin covers FAT's two-second resolution. */
const CLOCK_MARGIN_SECONDS = 3;

export function takeTimestamp({ layout }: Context, handle: DirectoryHandle): Timestamp {
  const probe = (path: string): Stat | undefined =>
    using(openDirectory(path), (directory) => directory.probeClock());
  // Probe in the store if it is on the same filesystem, so that nothing is written in the workspace.
  const inStore = probe(layout.root);
  const stat = inStore?.device === handle.device ? inStore : probe(handle.path);
  if (stat) return { seconds: stat.ctime, nanoseconds: stat.ctimeNs };
  return { seconds: Math.floor(Date.now() / 1000) - CLOCK_MARGIN_SECONDS, nanoseconds: 0 };
}

export function writeTimestamp(writer: ByteWriter, { seconds, nanoseconds }: Timestamp): void {
  writer.int(Math.min(seconds, MAX_INT)).uint(nanoseconds);
}
