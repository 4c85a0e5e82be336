/**
 * `files.ts` on `node:fs` alone, for systems other than Linux. It sees no xattrs, makes no FIFOs or devices and sets
 * mtimes to the microsecond; checkouts report that as unapplied. It goes by path, so although it refuses the symlinks
 * that it meets, it cannot shut out a process that races it.
 */
import * as fs from "node:fs";
import type { ByteString } from "../encoding/bytes.js";
import { type Name, namesOf, type Path } from "../encoding/paths.js";
import {
  type Directory,
  type File,
  type FileSystem,
  type Inode,
  type Listing,
  type Stat,
  typeOfMode,
} from "./files.js";
import { systemError } from "./libc.js";

const { O_RDONLY, O_WRONLY, O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK } = fs.constants;
const ACCESS = { read: O_RDONLY, write: O_WRONLY, update: fs.constants.O_RDWR };
const BILLION = 1_000_000_000n;

function splitTime(nanoseconds: bigint): [seconds: number, nanoseconds: number] {
  const rest = ((nanoseconds % BILLION) + BILLION) % BILLION;
  return [Number((nanoseconds - rest) / BILLION), Number(rest)];
}

function fromNodeStat(stat: fs.BigIntStats): Stat {
  const [mtime, mtimeNs] = splitTime(stat.mtimeNs);
  const [ctime, ctimeNs] = splitTime(stat.ctimeNs);
  return {
    type: typeOfMode(Number(stat.mode)),
    mode: Number(stat.mode) & 0o7777,
    uid: Number(stat.uid),
    gid: Number(stat.gid),
    size: Number(stat.size),
    links: Number(stat.nlink),
    device: Number(stat.dev),
    inodeHigh: Number(BigInt.asUintN(32, stat.ino >> 32n)),
    inodeLow: Number(BigInt.asUintN(32, stat.ino)),
    mtime,
    mtimeNs,
    ctime,
    ctimeNs,
    // As macOS packs them.
    major: Number((stat.rdev >> 24n) & 0xffn),
    minor: Number(stat.rdev & 0xffffffn),
    isMount: undefined,
  };
}

/** A string, because Node takes a negative number for "now". */
function asTime(seconds: number, nanoseconds: number): string {
  return String(seconds + nanoseconds / 1e9);
}

abstract class WithoutXattrs {
  xattrs(): [] {
    return [];
  }

  setXattr(): void {
    throw systemError("ENOTSUP", "setxattr");
  }

  removeXattr(): void {
    throw systemError("ENOTSUP", "removexattr");
  }
}

class PortableFile extends WithoutXattrs implements File {
  readonly descriptor: number;

  constructor(descriptor: number) {
    super();
    this.descriptor = descriptor;
  }

  stat(): Stat {
    return fromNodeStat(fs.fstatSync(this.descriptor, { bigint: true }));
  }

  chown(uid: number, gid: number): void {
    fs.fchownSync(this.descriptor, uid, gid);
  }

  chmod(mode: number): void {
    fs.fchmodSync(this.descriptor, mode);
  }

  setMtime(seconds: number, nanoseconds: number): void {
    fs.futimesSync(this.descriptor, new Date(), asTime(seconds, nanoseconds));
  }

  nextData(offset: number): number {
    return offset;
  }

  nextHole(): number {
    return Number.POSITIVE_INFINITY;
  }

  cloneFrom(): boolean {
    return false;
  }

  lockOutWriters(): "unknown" {
    return "unknown";
  }

  admitWriters(): void {}

  exposeMappedWrites(): void {}

  isLocked(): boolean {
    return false;
  }

  close(): void {
    fs.closeSync(this.descriptor);
  }
}

class PortableInode extends WithoutXattrs implements Inode {
  protected readonly path: Buffer;

  constructor(path: Buffer) {
    super();
    this.path = path;
  }

  stat(): Stat {
    return fromNodeStat(fs.lstatSync(this.path, { bigint: true }));
  }

  chown(uid: number, gid: number): void {
    fs.lchownSync(this.path, uid, gid);
  }

  chmod(mode: number): void {
    if (this.stat().type === "symlink") throw systemError("ENOTSUP", "chmod");
    fs.chmodSync(this.path, mode);
  }

  setMtime(seconds: number, nanoseconds: number): void {
    fs.lutimesSync(this.path, new Date(), asTime(seconds, nanoseconds));
  }

  close(): void {}
}

class PortableDirectory extends PortableInode implements Directory {
  static open(path: Buffer): PortableDirectory {
    if (!fs.lstatSync(path).isDirectory()) throw systemError("ENOTDIR", "open");
    return new PortableDirectory(path);
  }

  #child(name: Name): Buffer {
    return Buffer.concat([this.path, Buffer.from(`/${name}`, "latin1")]);
  }

  list(): Listing {
    const names = fs.readdirSync(this.path, "latin1") as Name[];
    return { names, isDirectory: names.map(() => false) };
  }

  statOf(name: Name): Stat | undefined {
    const stat = fs.lstatSync(this.#child(name), { bigint: true, throwIfNoEntry: false });
    return stat && fromNodeStat(stat);
  }

  readLink(name: Name): ByteString {
    return fs.readlinkSync(this.#child(name), "latin1") as ByteString;
  }

  openDirectory(path: Path): Directory {
    return namesOf(path).reduce<PortableDirectory>(
      (parent, name) => PortableDirectory.open(parent.#child(name)),
      this,
    );
  }

  openFile(name: Name, access: keyof typeof ACCESS): File {
    const flags = ACCESS[access] | O_NOFOLLOW | O_NONBLOCK;
    return new PortableFile(fs.openSync(this.#child(name), flags));
  }

  openInode(name: Name): Inode {
    return new PortableInode(this.#child(name));
  }

  createFile(name: Name, mode: number): File {
    return new PortableFile(fs.openSync(this.#child(name), O_WRONLY | O_CREAT | O_EXCL, mode));
  }

  createDirectory(name: Name, mode: number): void {
    fs.mkdirSync(this.#child(name), mode);
  }

  createSymlink(name: Name, target: ByteString): void {
    fs.symlinkSync(Buffer.from(target, "latin1"), this.#child(name));
  }

  createNode(): void {
    throw systemError("ENOTSUP", "mknod");
  }

  createLink(name: Name, from: Directory, existing: Name): void {
    // On macOS, link(2) follows a symlink.
    if (from.statOf(existing)?.type === "symlink") this.createSymlink(name, from.readLink(existing));
    else fs.linkSync((from as PortableDirectory).#child(existing), this.#child(name));
  }

  move(name: Name, to: Directory, newName: Name): void {
    if (to.statOf(newName)) throw systemError("EEXIST", "rename");
    fs.renameSync(this.#child(name), (to as PortableDirectory).#child(newName));
  }

  exchange(): boolean {
    return false;
  }

  remove(name: Name, isDirectory: boolean): void {
    if (isDirectory) fs.rmdirSync(this.#child(name));
    else fs.unlinkSync(this.#child(name));
  }

  probeClock(): undefined {
    return undefined;
  }
}

export const portableFiles: FileSystem = {
  openDirectory: (path) => PortableDirectory.open(Buffer.from(path)),
  borrowFile: (descriptor) => new PortableFile(descriptor),
};
