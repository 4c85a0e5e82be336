/** `files.ts` on Linux: every call is relative to a descriptor. */
import { constants, fchmodSync, fchownSync } from "node:fs";
import { type ByteString, copyByteString } from "../encoding/bytes.js";
import { type Name, namesOf, type Path } from "../encoding/paths.js";
import {
  type Directory,
  type File,
  type FileSystem,
  type Inode,
  type Listing,
  type Stat,
  typeOfMode,
  type Writers,
} from "./files.js";
import { checked, errno, systemError } from "./libc.js";
import * as c from "./linux-calls.js";
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, O_CLOEXEC } from "./linux-calls.js";

const { O_RDONLY, O_WRONLY, O_CREAT, O_EXCL, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_NOCTTY, O_NOATIME } = constants;
const ACCESS = { read: O_RDONLY, write: O_WRONLY, update: constants.O_RDWR };
const O_PATH = 0o10000000;
const O_TMPFILE = 0o20000000 | O_DIRECTORY;
const OPEN_DIRECTORY = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
const AT_REMOVEDIR = 0x200;
const AT_NO_AUTOMOUNT = 0x800;
const AT_EMPTY_PATH = 0x1000;
const STATX_BASIC_STATS = 0x7ff;
const STATX_ATTR_MOUNT_ROOT = 0x2000;
const RESOLVE_NO_SYMLINKS = 4;
const RESOLVE_BENEATH = 8;
const RENAME_NOREPLACE = 1;
const RENAME_EXCHANGE = 2;
const UTIME_OMIT = (1n << 30n) - 2n;
const SEEK_DATA = 3;
const SEEK_HOLE = 4;
const FICLONE = 0x40049409;
const F_SETSIG = 10;
const F_OFD_GETLK = 36;
const F_SETLEASE = 1024;
const [F_RDLCK, F_WRLCK, F_UNLCK] = [0, 1, 2];
const SIGURG = 23;
const START_WRITEBACK = 1 | 2;
const AT_STATX_DONT_SYNC = 0x4000;
const DT_DIR = 4;
const PATH_MAX = 4096;
const NETWORK_FILESYSTEMS = new Set([0x6969, 0xff534d42, 0xfe534d42]);
const NODE_TYPES = { fifo: constants.S_IFIFO, "char-device": constants.S_IFCHR, "block-device": constants.S_IFBLK };

// Every call is synchronous and copies its result out, so one set of buffers serves the thread.
const firstString = new Uint8Array(PATH_MAX);
const secondString = new Uint8Array(PATH_MAX);
const EMPTY = new Uint8Array(1);
const output = Buffer.allocUnsafeSlow(65536);
const statWords = new Uint32Array(64);
const statBytes = new Uint8Array(statWords.buffer);
const flock = new Uint8Array(32);
const times = new BigInt64Array([0n, UTIME_OMIT, 0n, 0n]);
const timesBytes = new Uint8Array(times.buffer);
const OPEN_HOW = new Uint8Array(
  BigUint64Array.from([OPEN_DIRECTORY, 0, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH], BigInt).buffer,
);

function cString(text: string, buffer = firstString): Uint8Array {
  if (text.length >= PATH_MAX) throw systemError("ENAMETOOLONG", "open");
  copyByteString(text, buffer, 0);
  buffer[text.length] = 0;
  return buffer;
}

function outputText(start: number, end: number): ByteString {
  return output.toString("latin1", start, end) as ByteString;
}

function word(offset: number): number {
  return statWords[offset >> 2] as number;
}

function seconds(offset: number): number {
  return (word(offset + 4) | 0) * 2 ** 32 + word(offset);
}

/** Reads `struct statx`, whose layout is the same on every architecture. */
function parseStat(): Stat {
  const mode = word(28) & 0xffff;
  return {
    type: typeOfMode(mode),
    mode: mode & 0o7777,
    uid: word(20),
    gid: word(24),
    size: word(44) * 2 ** 32 + word(40),
    links: word(16),
    device: word(136) * 2 ** 20 + word(140),
    inodeHigh: word(36),
    inodeLow: word(32),
    mtime: seconds(112),
    mtimeNs: word(120),
    ctime: seconds(96),
    ctimeNs: word(104),
    major: word(128),
    minor: word(132),
    isMount: word(56) & STATX_ATTR_MOUNT_ROOT ? (word(8) & STATX_ATTR_MOUNT_ROOT) !== 0 : undefined,
  };
}

function mtimeOnly(wholeSeconds: number, nanoseconds: number): Uint8Array {
  times[2] = BigInt(wholeSeconds);
  times[3] = BigInt(nanoseconds);
  return timesBytes;
}

class OpenInode implements Inode {
  readonly descriptor: number;

  constructor(descriptor: number) {
    this.descriptor = descriptor;
  }

  stat(): Stat {
    checked(c.statx(c.SYS.statx, this.descriptor, EMPTY, AT_EMPTY_PATH, STATX_BASIC_STATS, statBytes), "statx");
    return parseStat();
  }

  protected listXattrs(size: number): number {
    return c.flistxattr(this.descriptor, output, size);
  }

  protected getXattr(name: ByteString): number {
    return c.fgetxattr(this.descriptor, cString(name), output, output.length);
  }

  xattrs(): [ByteString, ByteString][] {
    // Asking for the size first spares the kernel a 64 KiB allocation for each of the many files that have none.
    const size = this.listXattrs(0);
    if (size === 0 || (size < 0 && errno() === "ENOTSUP")) return [];
    const names = outputText(0, checked(this.listXattrs(output.length), "listxattr")).split("\0") as ByteString[];
    const xattrs: [ByteString, ByteString][] = [];
    for (const name of names.slice(0, -1).sort()) {
      const length = this.getXattr(name);
      if (length >= 0 || errno() !== "ENODATA") xattrs.push([name, outputText(0, checked(length, "getxattr"))]);
    }
    return xattrs;
  }

  setXattr(name: ByteString, value: ByteString): void {
    checked(c.fsetxattr(this.descriptor, cString(name), output, output.write(value, "latin1"), 0), "setxattr");
  }

  removeXattr(name: ByteString): void {
    checked(c.fremovexattr(this.descriptor, cString(name)), "removexattr");
  }

  chown(uid: number, gid: number): void {
    fchownSync(this.descriptor, uid, gid);
  }

  chmod(mode: number): void {
    fchmodSync(this.descriptor, mode);
  }

  setMtime(wholeSeconds: number, nanoseconds: number): void {
    checked(c.futimens(this.descriptor, mtimeOnly(wholeSeconds, nanoseconds)), "futimens");
  }

  close(): void {
    // A network filesystem may report a failed write only now.
    if (c.close(this.descriptor) < 0 && errno() !== "EINTR") throw systemError(errno(), "close");
  }
}

/** An `O_PATH` descriptor. Most calls refuse those, but take its link in /proc, which leads to the very inode. */
class PathInode extends OpenInode {
  get #link(): Uint8Array {
    return cString(`/proc/self/fd/${this.descriptor}`, secondString);
  }

  protected override listXattrs(size: number): number {
    const length = c.listxattr(this.#link, output, size);
    return length < 0 && errno() === "ENOENT" ? 0 : length;
  }

  protected override getXattr(name: ByteString): number {
    return c.getxattr(this.#link, cString(name), output, output.length);
  }

  override setXattr(name: ByteString, value: ByteString): void {
    checked(c.setxattr(this.#link, cString(name), output, output.write(value, "latin1"), 0), "setxattr");
  }

  override removeXattr(name: ByteString): void {
    checked(c.removexattr(this.#link, cString(name)), "removexattr");
  }

  override chown(uid: number, gid: number): void {
    checked(c.fchownat(this.descriptor, EMPTY, uid >>> 0, gid >>> 0, AT_EMPTY_PATH), "chown");
  }

  override chmod(mode: number): void {
    checked(c.chmod(this.#link, mode), "chmod");
  }

  override setMtime(wholeSeconds: number, nanoseconds: number): void {
    const mtime = mtimeOnly(wholeSeconds, nanoseconds);
    if (c.utimensat(this.descriptor, EMPTY, mtime, AT_EMPTY_PATH) === 0) return;
    checked(c.utimensat(AT_FDCWD, this.#link, mtime, 0), "utimensat");
  }
}

class OpenFile extends OpenInode implements File {
  nextData(offset: number): number {
    const next = c.lseek(this.descriptor, offset, SEEK_DATA);
    if (next >= 0) return next;
    return errno() === "ENXIO" ? Number.POSITIVE_INFINITY : offset;
  }

  nextHole(offset: number): number {
    const next = c.lseek(this.descriptor, offset, SEEK_HOLE);
    return next >= 0 ? next : Number.POSITIVE_INFINITY;
  }

  cloneFrom(source: File): boolean {
    return c.ioctl(this.descriptor, FICLONE, source.descriptor) === 0;
  }

  lockOutWriters(): Writers {
    // A writer's arrival is signalled. SIGIO would end the host, while SIGURG is ignored.
    if (c.fcntl(this.descriptor, F_SETSIG, SIGURG) < 0) return "unknown";
    if (c.fcntl(this.descriptor, F_SETLEASE, F_RDLCK) === 0) return "none";
    return errno() === "EAGAIN" && !this.#isRemote() ? "some" : "unknown";
  }

  /** NFS and SMB refuse a lease unless the server has granted one, whether or not there are writers. */
  #isRemote(): boolean {
    return c.fstatfs(this.descriptor, output) === 0 && NETWORK_FILESYSTEMS.has(output.readUInt32LE(0));
  }

  admitWriters(): void {
    c.fcntl(this.descriptor, F_SETLEASE, F_UNLCK);
  }

  exposeMappedWrites(): void {
    // Writeback protects the pages again.
    c.syncFileRange(this.descriptor, 0, 0, START_WRITEBACK);
  }

  isLocked(): boolean {
    flock.fill(0)[0] = F_WRLCK;
    return c.fcntlLock(this.descriptor, F_OFD_GETLK, flock) === 0 && flock[0] !== F_UNLCK;
  }
}

class OpenDirectory extends OpenInode implements Directory {
  list(limit = Number.POSITIVE_INFINITY): Listing {
    const listing: Listing = { names: [], isDirectory: [] };
    while (listing.names.length <= limit) {
      const length = checked(c.getdents(c.SYS.getdents64, this.descriptor, output, output.length), "getdents");
      if (length === 0) break;
      const records = outputText(0, length);
      for (let at = 0; at < length; at += records.charCodeAt(at + 16) | (records.charCodeAt(at + 17) << 8)) {
        const name = records.slice(at + 19, records.indexOf("\0", at + 19)) as Name;
        if (name === "." || name === "..") continue;
        listing.names.push(name);
        listing.isDirectory.push(records.charCodeAt(at + 18) === DT_DIR);
      }
    }
    return listing;
  }

  statOf(name: Name): Stat | undefined {
    const flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT;
    if (c.statx(c.SYS.statx, this.descriptor, cString(name), flags, STATX_BASIC_STATS, statBytes) === 0)
      return parseStat();
    if (errno() === "ENOENT") return undefined;
    throw systemError(errno(), "statx");
  }

  readLink(name: Name): ByteString {
    return outputText(0, checked(c.readlinkat(this.descriptor, cString(name), output, output.length), "readlink"));
  }

  #open(name: string, flags: number, mode = 0): number {
    return c.openat(this.descriptor, cString(name), flags | O_NOFOLLOW | O_CLOEXEC, mode);
  }

  openDirectory(path: Path): OpenDirectory {
    if (!path.includes("/")) return new OpenDirectory(checked(this.#open(path || ".", OPEN_DIRECTORY), "open"));
    if (path.length < PATH_MAX) {
      const descriptor = c.openat2(c.SYS.openat2, this.descriptor, cString(path), OPEN_HOW, OPEN_HOW.length);
      if (descriptor >= 0) return new OpenDirectory(descriptor);
    }
    const cut = path.length < PATH_MAX ? -1 : path.lastIndexOf("/", PATH_MAX - 1);
    if (cut > 0) {
      const above = this.openDirectory(path.slice(0, cut) as Path);
      try {
        return above.openDirectory(path.slice(cut + 1) as Path);
      } finally {
        above.close();
      }
    }
    // Name by name: for a kernel before 5.6, and to get the error that a single name would.
    let directory: OpenDirectory = this;
    for (const name of namesOf(path)) {
      const parent = directory;
      try {
        directory = parent.openDirectory(name);
      } finally {
        if (parent !== this) parent.close();
      }
    }
    return directory;
  }

  openFile(name: Name, access: keyof typeof ACCESS): File {
    const flags = ACCESS[access] | O_NONBLOCK | O_NOCTTY;
    // Only a file's owner and root may leave its atime alone.
    const descriptor = this.#open(name, flags | O_NOATIME);
    return new OpenFile(
      checked(descriptor < 0 && errno() === "EPERM" ? this.#open(name, flags) : descriptor, "open"),
    );
  }

  openInode(name: Name): Inode {
    return new PathInode(checked(this.#open(name, O_PATH), "open"));
  }

  createFile(name: Name, mode: number): File {
    return new OpenFile(checked(this.#open(name, O_WRONLY | O_CREAT | O_EXCL, mode), "open"));
  }

  createDirectory(name: Name, mode: number): void {
    checked(c.mkdirat(this.descriptor, cString(name), mode), "mkdir");
  }

  createSymlink(name: Name, target: ByteString): void {
    checked(c.symlinkat(cString(target, secondString), this.descriptor, cString(name)), "symlink");
  }

  createNode(name: Name, type: keyof typeof NODE_TYPES, major: number, minor: number): void {
    if (major >= 2 ** 12 || minor >= 2 ** 20) throw systemError("EINVAL", "mknod");
    const device = (minor % 256) + major * 256 + Math.floor(minor / 256) * 2 ** 20;
    checked(c.mknodat(c.SYS.mknodat, this.descriptor, cString(name), NODE_TYPES[type] | 0o600, device), "mknod");
  }

  createLink(name: Name, from: Directory, existing: Name): void {
    const source = (from as OpenDirectory).descriptor;
    checked(c.linkat(source, cString(existing, secondString), this.descriptor, cString(name), 0), "link");
  }

  #rename(name: Name, to: Directory, newName: Name, flags: number): number {
    const target = (to as OpenDirectory).descriptor;
    return c.renameat2(
      c.SYS.renameat2,
      this.descriptor,
      cString(name),
      target,
      cString(newName, secondString),
      flags,
    );
  }

  move(name: Name, to: Directory, newName: Name): void {
    if (this.#rename(name, to, newName, RENAME_NOREPLACE) === 0) return;
    if (errno() !== "EINVAL") throw systemError(errno(), "rename");
    // Some network and FUSE filesystems take no flags.
    if (to.statOf(newName)) throw systemError("EEXIST", "rename");
    checked(this.#rename(name, to, newName, 0), "rename");
  }

  exchange(name: Name, other: Directory, otherName: Name): boolean {
    if (this.#rename(name, other, otherName, RENAME_EXCHANGE) === 0) return true;
    // An overlay may give EXDEV for a directory of a lower layer.
    if (errno() === "EINVAL" || errno() === "EXDEV") return false;
    throw systemError(errno(), "rename");
  }

  remove(name: Name, isDirectory: boolean): void {
    checked(c.unlinkat(this.descriptor, cString(name), isDirectory ? AT_REMOVEDIR : 0), "unlink");
  }

  probeClock(): Stat | undefined {
    const descriptor = this.#open(".", O_TMPFILE | O_WRONLY | O_EXCL, 0o600);
    if (descriptor < 0) return undefined;
    const probe = new OpenInode(descriptor);
    try {
      // Since Linux 6.13, a change right after a stat gets a time finer than the timer's tick.
      probe.stat();
      probe.setMtime(0, 0);
      return probe.stat();
    } finally {
      probe.close();
    }
  }
}

/** What a link in /proc leads to, without asking a server that may not answer. Undefined if that cannot be had. */
export function statTarget(link: string): Stat | undefined {
  const result = c.statx(c.SYS.statx, AT_FDCWD, cString(link), AT_STATX_DONT_SYNC, STATX_BASIC_STATS, statBytes);
  return result === 0 ? parseStat() : undefined;
}

export const linuxFiles: FileSystem = {
  openDirectory: (path) =>
    new OpenDirectory(checked(c.openat(AT_FDCWD, Buffer.from(`${path}\0`), OPEN_DIRECTORY, 0), "open")),
  borrowFile: (descriptor) => new OpenFile(descriptor),
};
