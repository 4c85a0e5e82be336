/**
 * Workspace files, reached through open directories. No call follows a symlink, so a sandboxed process that swaps
 * a directory for a link cannot lead the host outside. All calls block.
 */
import type { ByteString } from "../layers/encoding/bytes.js";
import type { Name, Path } from "../layers/encoding/paths.js";

export type FileType = "file" | "directory" | "symlink" | "fifo" | "char-device" | "block-device" | "socket";

export interface Stat {
  type: FileType;
  mode: number;
  uid: number;
  gid: number;
  size: number;
  links: number;
  device: number;
  /** An inode number may need all 64 bits. */
  inodeHigh: number;
  inodeLow: number;
  mtime: number;
  mtimeNs: number;
  ctime: number;
  ctimeNs: number;
  /** Of a device node. */
  major: number;
  minor: number;
  /** Whether something is mounted here; undefined where the system does not say. */
  isMount: boolean | undefined;
}

/** The metadata of something that is open. */
export interface Inode {
  /** Valid in every thread of the process. */
  readonly descriptor: number;
  stat(): Stat;
  /** Sorted by name. */
  xattrs(): [ByteString, ByteString][];
  setXattr(name: ByteString, value: ByteString): void;
  removeXattr(name: ByteString): void;
  /** -1 leaves that id as it is. */
  chown(uid: number, gid: number): void;
  chmod(mode: number): void;
  setMtime(seconds: number, nanoseconds: number): void;
  close(): void;
}

/** Whether any process has a file open or mapped for writing. Only root and the file's owner can tell. */
export type WriteState = "none" | "some" | "unknown";

export interface File extends Inode {
  /** Where the next data at or after `offset` may start: Infinity if only a hole is left. */
  nextData(offset: number): number;
  /** Shares all blocks of `source`; false where the filesystem cannot. */
  cloneFrom(source: File): boolean;
  /** Into an empty file. It leaves holes for blocks of zeros. */
  copyFrom(source: File, size: number): void;
  /**
   * Takes the kernel's read lease, if there are no writers. Whoever then opens the file for writing waits until it is
   * closed or `admitWriters` is called. That may be the host's own thread, so neither may wait for the event loop.
   */
  lockOutWriters(): WriteState;
  admitWriters(): void;
  /** Makes the next write through any map change the file's times, which only the first write to a page does. */
  exposeMappedWrites(): void;
  /** Whether any process, this one included, has a lock on a part of it. */
  isLocked(): boolean;
}

export interface Listing {
  /** In the filesystem's order. */
  names: Name[];
  /** Whether each is known to be a directory without a `stat`. */
  isDirectory: boolean[];
}

export interface Directory extends Inode {
  /** Stops soon after `limit` names. */
  list(limit?: number): Listing;
  /** Undefined if there is no such name. */
  statOf(name: Name): Stat | undefined;
  readLink(name: Name): ByteString;
  /** The path may have any number of names, or none. */
  openDirectory(path: Path): Directory;
  /** Never waits for a FIFO's other end. */
  openFile(name: Name, access: "read" | "write" | "update"): File;
  /** Opens only the metadata, of anything. */
  openInode(name: Name): Inode;
  /** The creating calls fail with EEXIST rather than replace. */
  createFile(name: Name, mode: number): File;
  createDirectory(name: Name, mode: number): void;
  createSymlink(name: Name, target: ByteString): void;
  createNode(name: Name, type: "fifo" | "char-device" | "block-device", major: number, minor: number): void;
  createLink(name: Name, from: Directory, existing: Name): void;
  /** Fails with EEXIST rather than replace. */
  move(name: Name, to: Directory, newName: Name): void;
  /** Swaps two names in one step; false where the filesystem cannot. */
  exchange(name: Name, other: Directory, otherName: Name): boolean;
  remove(name: Name, isDirectory: boolean): void;
  /** The filesystem's idea of now, from a file that never gets a name; undefined where that cannot be had. */
  probeClock(): Stat | undefined;
}

/** By the top four bits of a mode. */
export const FILE_TYPES: Partial<Record<number, FileType>> = {
  1: "fifo",
  2: "char-device",
  4: "directory",
  6: "block-device",
  8: "file",
  10: "symlink",
};

export function isMountPoint(stat: Stat, rootDevice: number): boolean {
  // Where the system says, a btrfs subvolume is no mount although its device differs, and a bind mount is one.
  return stat.isMount ?? (stat.type === "directory" && stat.device !== rootDevice);
}

export function inodeKey(stat: Pick<Stat, "device" | "inodeHigh" | "inodeLow">): string {
  return `${stat.device}:${stat.inodeHigh}:${stat.inodeLow}`;
}

/** What two stats share exactly when they are of one inode, which did not change between them. */
export type Version = Pick<
  Stat,
  "device" | "inodeHigh" | "inodeLow" | "size" | "mtime" | "mtimeNs" | "ctime" | "ctimeNs"
>;

export function sameVersion(a: Version, b: Version): boolean {
  return (
    a.ctimeNs === b.ctimeNs &&
    a.ctime === b.ctime &&
    a.mtimeNs === b.mtimeNs &&
    a.mtime === b.mtime &&
    a.size === b.size &&
    a.inodeLow === b.inodeLow &&
    a.inodeHigh === b.inodeHigh &&
    a.device === b.device
  );
}

export function versionKey(stat: Version): string {
  return `${inodeKey(stat)}:${stat.size}:${stat.ctime}.${stat.ctimeNs}:${stat.mtime}.${stat.mtimeNs}`;
}

/** Lends something open to `work`, and closes it afterwards. */
export function using<Open extends { close(): void }, Result>(open: Open, work: (open: Open) => Result): Result {
  try {
    return work(open);
  } finally {
    open.close();
  }
}

/** The same for work that takes its time. */
export async function usingAsync<Open extends { close(): void }, Result>(
  open: Open,
  work: (open: Open) => Promise<Result>,
): Promise<Result> {
  try {
    return await work(open);
  } finally {
    open.close();
  }
}
