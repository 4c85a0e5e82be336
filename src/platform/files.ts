/**
 * Access to workspace files, relative to open directories. No call follows a symlink, so a sandboxed process cannot
 * redirect the host outside the workspace by replacing a directory with a link. All calls block.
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
  diskBytes: number;
  links: number;
  device: number;
  /** An inode number may need all 64 bits. */
  inodeHigh: number;
  inodeLow: number;
  mtime: number;
  mtimeNs: number;
  ctime: number;
  ctimeNs: number;
  /** The device numbers of a device node. */
  major: number;
  minor: number;
  /** Whether something is mounted here; undefined where the system does not say. */
  isMount: boolean | undefined;
}

/** Reads and sets the metadata of an open file of any type. */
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
  /** The next offset at or after `offset` that may hold data, or Infinity if only a hole remains. */
  nextData(offset: number): number;
  /** Makes this file a reflink of `source`. Returns false if the filesystem cannot. */
  cloneFrom(source: File): boolean;
  /** Copies `source` into this file, which must be empty. Blocks of zeros become holes. */
  copyFrom(source: File, size: number): void;
  /**
   * Takes a kernel read lease if the file has no writers. An open for writing then blocks until this file is closed
   * or `admitWriters` is called. The host's own thread may be the one blocked, so do either without waiting for the
   * event loop.
   */
  lockOutWriters(): WriteState;
  admitWriters(): void;
  /**
   * Makes the next write through any memory map update the file's times. Normally only the first write to a page
   * does.
   */
  exposeMappedWrites(): void;
  /** Whether any process, including this one, has a byte-range lock on the file. */
  isLocked(): boolean;
}

export interface Listing {
  /** In the filesystem's order. */
  names: Name[];
  /** For each name, whether the listing alone shows it to be a directory. */
  isDirectory: boolean[];
}

export interface Directory extends Inode {
  /** Stops soon after `limit` names. */
  list(limit?: number): Listing;
  /** Undefined if there is no such name. */
  statOf(name: Name): Stat | undefined;
  readLink(name: Name): ByteString;
  /** The path may have any number of components. An empty path opens this directory again. */
  openDirectory(path: Path): Directory;
  /** Never waits for a FIFO's other end. */
  openFile(name: Name, access: "read" | "write" | "update"): File;
  /** Opens a file of any type for access to its metadata only. */
  openInode(name: Name): Inode;
  /** The `create` calls fail with EEXIST if the name exists. */
  createFile(name: Name, mode: number): File;
  createDirectory(name: Name, mode: number): void;
  createSymlink(name: Name, target: ByteString): void;
  createNode(name: Name, type: "fifo" | "char-device" | "block-device", major: number, minor: number): void;
  createLink(name: Name, from: Directory, existing: Name): void;
  /** Fails with EEXIST if the new name exists. */
  move(name: Name, to: Directory, newName: Name): void;
  /** Swaps two names in one step; false where the filesystem cannot. */
  exchange(name: Name, other: Directory, otherName: Name): boolean;
  remove(name: Name, isDirectory: boolean): void;
  /** Reads the filesystem's clock from the stat of a new unnamed file. Undefined if no such file can be created. */
  probeClock(): Stat | undefined;
}

/** File types, indexed by the top four bits of a mode. */
export const FILE_TYPES: Partial<Record<number, FileType>> = {
  1: "fifo",
  2: "char-device",
  4: "directory",
  6: "block-device",
  8: "file",
  10: "symlink",
};

export function isMountPoint(stat: Stat, rootDevice: number): boolean {
  // Prefer the kernel's answer. Device numbers would report a btrfs subvolume as a mount, and miss a bind mount.
  return stat.isMount ?? (stat.type === "directory" && stat.device !== rootDevice);
}

export function inodeKey(stat: Pick<Stat, "device" | "inodeHigh" | "inodeLow">): string {
  return `${stat.device}:${stat.inodeHigh}:${stat.inodeLow}`;
}

/** The fields that are equal in two stats exactly when both describe the same, unchanged inode. */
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

/** Passes an open resource to `work`, and closes it afterwards. */
export function using<Open extends { close(): void }, Result>(open: Open, work: (open: Open) => Result): Result {
  try {
    return work(open);
  } finally {
    open.close();
  }
}

/** Like `using`, but the resource stays open if `work` succeeds. */
export function closingOnError<Open extends { close(): void }, Result>(
  open: Open,
  work: (open: Open) => Result,
): Result {
  try {
    return work(open);
  } catch (error) {
    open.close();
    throw error;
  }
}

/** Like `using`, for asynchronous work. */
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
