/**
 * Closing any descriptor of a file drops all POSIX locks that the process holds on that file, such as those of a
 * SQLite database that the host has open in a workspace. So varve keeps its descriptor of a possibly locked file
 * open until the host has closed its own.
 */

import { type BigIntStats, closeSync, fstatSync, openSync, readdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { ByteReader } from "../layers/encoding/bytes.js";
import type { Name } from "../layers/encoding/paths.js";
import { fromText } from "../layers/encoding/paths.js";
import { type File, inodeKey, using, type WriteState } from "./files.js";
import { borrowFile, openDirectory } from "./native-files.js";

const CHECK_INTERVAL_MS = 1000;

interface Kept {
  descriptors: number[];
  readers: number;
  /** The host's own descriptor of the file, as of the last check. */
  hostDescriptor?: number;
}

const kept = new Map<string, Kept>();
let timer: NodeJS.Timeout | undefined;

/** Keeps a descriptor open, and returns its `inodeKey`. */
function keep(descriptor: number): string {
  const inode = inodeKey(borrowFile(descriptor).stat());
  const entry = kept.get(inode) ?? { descriptors: [], readers: 0 };
  entry.descriptors.push(descriptor);
  kept.set(inode, entry);
  timer ??= setInterval(closeUnlocked, CHECK_INTERVAL_MS).unref();
  return inode;
}

/**
 * Closes a file that was opened for reading, unless closing could drop a lock. A file with writers is always kept
 * open, because it may be locked at any moment.
 */
export function closeKeepingLocks(file: File, writers: WriteState): void {
  if (writers === "some" || file.isLocked()) {
    file.admitWriters();
    keep(file.descriptor);
  } else file.close();
}

/** Keeps the descriptors that are listed at the start of a job's answer, and returns the rest of the answer. */
export function keepFrom(answer: ByteReader): ByteReader {
  for (let left = answer.uint(); left > 0; left--) keep(answer.uint());
  return answer;
}

/** The inodes that have a kept descriptor. Do not open them again, since each new descriptor would be kept too. */
export function keptInodes(): string[] {
  return [...kept.keys()];
}

/** A kept descriptor, which stays open until it is given back. */
interface Borrowed {
  descriptor: number;
  giveBack(): void;
}

export function borrowKept(inode: string): Borrowed | undefined {
  const entry = kept.get(inode);
  if (!entry) return undefined;
  entry.readers++;
  return { descriptor: entry.descriptors[0] as number, giveBack: () => void entry.readers-- };
}

/** Opens a file that the host may have locked, reusing a kept descriptor if there is one. */
export function borrowKeptFile(path: string): Borrowed {
  const stat = using(openDirectory(dirname(path)), (directory) =>
    directory.statOf(fromText(basename(path)) as Name),
  );
  return (stat && borrowKept(inodeKey(stat))) ?? (borrowKept(keep(openSync(path, "r"))) as Borrowed);
}

function identityOf(descriptor: number): string | undefined {
  let stat: BigIntStats;
  try {
    stat = fstatSync(descriptor, { bigint: true });
  } catch {
    return undefined;
  }
  return `${stat.dev}:${stat.ino}`;
}

function hostDescriptors(): Map<string | undefined, number> | undefined {
  const ours = new Set([...kept.values()].flatMap(({ descriptors }) => descriptors));
  try {
    const all = readdirSync("/dev/fd").map(Number);
    return new Map(all.filter((each) => !ours.has(each)).map((each) => [identityOf(each), each]));
  } catch {
    // Descriptors may have run out. The timer tries again.
    return undefined;
  }
}

/** Closes the kept descriptors of files that the host does not have open, and so cannot have locked. */
export function closeUnlocked(): void {
  let open: ReturnType<typeof hostDescriptors>;
  for (const [inode, entry] of kept) {
    const identity = identityOf(entry.descriptors[0] as number);
    if (entry.readers > 0 || (entry.hostDescriptor !== undefined && identityOf(entry.hostDescriptor) === identity))
      continue;
    open ??= hostDescriptors();
    entry.hostDescriptor = open?.get(identity);
    if (!open || entry.hostDescriptor !== undefined) continue;
    kept.delete(inode);
    for (const descriptor of entry.descriptors) closeSync(descriptor);
  }
  if (kept.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}
