/** Telling, by the clock of a filesystem, whether a file has changed since it was looked at. */
import { type ByteWriter, MAX_INT } from "../layers/encoding/bytes.js";
import { type Stat, using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";
import type { Context } from "../store/context.js";
import type { DirectoryHandle } from "./directory.js";

/**
 * A time on the workspace's filesystem, taken before its files are read. One that changed at or after it may change
 * again within the same tick, unseen, so its stat is not recorded: it is in doubt until a later scan reads it again.
 */
export interface Timestamp {
  seconds: number;
  nanoseconds: number;
}

/** Whether the last change to an inode came before a stamp. */
export function isBefore(
  { ctime, ctimeNs }: Pick<Stat, "ctime" | "ctimeNs">,
  { seconds, nanoseconds }: Timestamp,
): boolean {
  return ctime < seconds || (ctime === seconds && ctimeNs < nanoseconds);
}

/** Unlike its ctime, this says nothing of a file that has only been renamed, or has lost another name. */
export function isWrittenSince(stat: Stat, timestamp: Timestamp): boolean {
  return !isBefore(stat, timestamp) && !isBefore({ ctime: stat.mtime, ctimeNs: stat.mtimeNs }, timestamp);
}

/** Whether a file may have been written since the stamp. In its very tick, that matters only if it still can be. */
export function isRecent(stat: Stat, timestamp: Timestamp, hasNoWriters: boolean): boolean {
  const isSameTick = stat.ctime === timestamp.seconds && stat.ctimeNs === timestamp.nanoseconds;
  return isSameTick ? !hasNoWriters : !isBefore(stat, timestamp);
}

/** Covers FAT's two-second ticks, where only the system's clock can be asked. */
const CLOCK_MARGIN_SECONDS = 3;

export function takeTimestamp({ layout }: Context, place: DirectoryHandle): Timestamp {
  const probe = (path: string): Stat | undefined =>
    using(openDirectory(path), (directory) => directory.probeClock());
  // The store's own directory, where it shares the filesystem, so that nothing at all happens in the workspace.
  const inStore = probe(layout.root);
  const stat = inStore?.device === place.device ? inStore : probe(place.path);
  if (stat) return { seconds: stat.ctime, nanoseconds: stat.ctimeNs };
  return { seconds: Math.floor(Date.now() / 1000) - CLOCK_MARGIN_SECONDS, nanoseconds: 0 };
}

export function writeTimestamp(writer: ByteWriter, { seconds, nanoseconds }: Timestamp): void {
  writer.int(Math.min(seconds, MAX_INT)).uint(nanoseconds);
}
