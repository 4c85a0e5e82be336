/**
 * Closing any descriptor of a file drops all POSIX locks that the process holds on it, such as those of a SQLite
 * database that the host has open in a workspace. So a descriptor of a file that may be locked is kept until the host has
 * closed its own.
 */

import { type BigIntStats, closeSync, fstatSync, openSync, readdirSync } from "node:fs";
import { basename, dirname } from "node:path";
import type { ByteReader } from "../layers/encoding/bytes.js";
import type { Name } from "../layers/encoding/paths.js";
import { fromText } from "../layers/encoding/paths.js";
import { type File, inodeKey, using, type WriteState } from "./files.js";
import { borrowFile, openDirectory } from "./native-files.js";

const SWEEP_MS = 1000;

interface Kept {
  descriptors: number[];
  readers: number;
  /** The host's own descriptor, when it was last found. */
  twin?: number;
}

const kept = new Map<string, Kept>();
let timer: NodeJS.Timeout | undefined;

/** Returns the inode. */
function keep(descriptor: number): string {
  const inode = inodeKey(borrowFile(descriptor).stat());
  const entry = kept.get(inode) ?? { descriptors: [], readers: 0 };
  entry.descriptors.push(descriptor);
  kept.set(inode, entry);
  timer ??= setInterval(closeUnlocked, SWEEP_MS).unref();
  return inode;
}

/** Closes a file that was opened for reading, unless that could drop a lock. One that has writers may be locked any time. */
export function closeKeepingLocks(file: File, writers: WriteState): void {
  if (writers === "some" || file.isLocked()) {
    file.admitWriters();
    keep(file.descriptor);
  } else file.close();
}

/** Takes over the descriptors that begin a job's answer, and returns the rest of that. */
export function keepFrom(answer: ByteReader): ByteReader {
  for (let left = answer.uint(); left > 0; left--) keep(answer.uint());
  return answer;
}

/** The files that nobody should open again, since each descriptor would be kept too. */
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

/** Opens a file that the host may have locked, unless a descriptor of it is kept already. */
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

/** Closes what is kept of the files that the host does not have open, and so cannot have locked. */
export function closeUnlocked(): void {
  let open: ReturnType<typeof hostDescriptors>;
  for (const [inode, entry] of kept) {
    const identity = identityOf(entry.descriptors[0] as number);
    if (entry.readers > 0 || (entry.twin !== undefined && identityOf(entry.twin) === identity)) continue;
    open ??= hostDescriptors();
    entry.twin = open?.get(identity);
    if (!open || entry.twin !== undefined) continue;
    kept.delete(inode);
    for (const descriptor of entry.descriptors) closeSync(descriptor);
  }
  if (kept.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}
