/** Implements the interfaces of `files.ts` with the addon's calls. */
import { constants } from "node:fs";
import type { ByteString } from "../layers/encoding/bytes.js";
import type { Name, Path } from "../layers/encoding/paths.js";
import {
  type Directory,
  FILE_TYPES,
  type File,
  type Inode,
  type Listing,
  type Stat,
  type WriteState,
} from "./files.js";
import { hostPath, native } from "./native.js";

const ACCESS = { read: constants.O_RDONLY, write: constants.O_WRONLY, update: constants.O_RDWR };
const NODE_TYPES = { fifo: constants.S_IFIFO, "char-device": constants.S_IFCHR, "block-device": constants.S_IFBLK };
const WRITERS = ["none", "some", "unknown"] as const;

// Every call is synchronous and copies its result out, so one buffer serves the thread.
const fields = new Float64Array(17);
const statBytes = new Uint8Array(fields.buffer);

function parseStat(): Stat {
  const field = (index: number): number => fields[index] as number;
  return {
    type: FILE_TYPES[field(0)] ?? "socket",
    mode: field(1),
    uid: field(2),
    gid: field(3),
    size: field(4),
    diskBytes: field(16) * 512,
    links: field(5),
    device: field(6),
    inodeHigh: field(7),
    inodeLow: field(8),
    mtime: field(9),
    mtimeNs: field(10),
    ctime: field(11),
    ctimeNs: field(12),
    major: field(13),
    minor: field(14),
    isMount: field(15) < 0 ? undefined : field(15) === 1,
  };
}

class OpenInode implements Inode {
  readonly descriptor: number;
  readonly #name: string;

  constructor(descriptor: number, name = "") {
    this.descriptor = descriptor;
    this.#name = name;
  }

  stat(): Stat {
    native().stat(this.descriptor, this.#name, statBytes);
    return parseStat();
  }

  xattrs(): [ByteString, ByteString][] {
    return native().xattrs(this.descriptor, this.#name);
  }

  setXattr(name: ByteString, value: ByteString): void {
    native().setXattr(this.descriptor, this.#name, name, value);
  }

  removeXattr(name: ByteString): void {
    native().removeXattr(this.descriptor, this.#name, name);
  }

  chown(uid: number, gid: number): void {
    native().chown(this.descriptor, this.#name, uid, gid);
  }

  chmod(mode: number): void {
    native().chmod(this.descriptor, this.#name, mode);
  }

  setMtime(seconds: number, nanoseconds: number): void {
    native().setMtime(this.descriptor, this.#name, seconds, nanoseconds);
  }

  close(): void {
    native().close(this.descriptor);
  }
}

class OpenFile extends OpenInode implements File {
  nextData(offset: number): number {
    return native().nextData(this.descriptor, offset);
  }

  cloneFrom(source: File): boolean {
    return native().clone(this.descriptor, source.descriptor);
  }

  copyFrom(source: File, size: number): void {
    native().copy(this.descriptor, source.descriptor, size);
  }

  lockOutWriters(): WriteState {
    return WRITERS[native().lockOutWriters(this.descriptor)];
  }

  admitWriters(): void {
    native().admitWriters(this.descriptor);
  }

  exposeMappedWrites(): void {
    native().exposeMappedWrites(this.descriptor);
  }

  isLocked(): boolean {
    return native().isLocked(this.descriptor);
  }
}

class OpenDirectory extends OpenInode implements Directory {
  list(limit = Number.MAX_SAFE_INTEGER): Listing {
    const marked = native().list(this.descriptor, Math.min(limit, Number.MAX_SAFE_INTEGER)).split("/").slice(0, -1);
    return {
      names: marked.map((name) => name.slice(1) as Name),
      isDirectory: marked.map((name) => name[0] === "d"),
    };
  }

  statOf(name: Name): Stat | undefined {
    return native().statAt(this.descriptor, name, statBytes) ? parseStat() : undefined;
  }

  readLink(name: Name): ByteString {
    return native().readLink(this.descriptor, name);
  }

  openDirectory(path: Path): Directory {
    return new OpenDirectory(native().openDirectory(this.descriptor, path));
  }

  openFile(name: Name, access: keyof typeof ACCESS): File {
    return new OpenFile(native().openFile(this.descriptor, name, ACCESS[access]));
  }

  openInode(name: Name): Inode {
    return new OpenInode(native().openInode(this.descriptor, name), name);
  }

  createFile(name: Name, mode: number): File {
    return new OpenFile(native().createFile(this.descriptor, name, mode));
  }

  createDirectory(name: Name, mode: number): void {
    native().createDirectory(this.descriptor, name, mode);
  }

  createSymlink(name: Name, target: ByteString): void {
    native().createSymlink(this.descriptor, name, target);
  }

  createNode(name: Name, type: keyof typeof NODE_TYPES, major: number, minor: number): void {
    native().createNode(this.descriptor, name, NODE_TYPES[type], major, minor);
  }

  createLink(name: Name, from: Directory, existing: Name): void {
    native().createLink(this.descriptor, name, from.descriptor, existing);
  }

  move(name: Name, to: Directory, newName: Name): void {
    native().move(this.descriptor, name, to.descriptor, newName);
  }

  exchange(name: Name, other: Directory, otherName: Name): boolean {
    return native().exchange(this.descriptor, name, other.descriptor, otherName);
  }

  remove(name: Name, isDirectory: boolean): void {
    native().remove(this.descriptor, name, isDirectory);
  }

  probeClock(): Stat | undefined {
    return native().probeClock(this.descriptor, statBytes) ? parseStat() : undefined;
  }
}

/** Follows symlinks in every component of the path except the last. */
export function openDirectory(path: string): Directory {
  return new OpenDirectory(native().openRoot(hostPath(path)));
}

/** Wraps a descriptor that the caller owns and will close. */
export function borrowFile(descriptor: number): File {
  return new OpenFile(descriptor);
}

/**
 * The stat of a /proc link's target, or undefined on failure. It uses cached attributes, since a file server may
 * hang.
 */
export function statTarget(link: string): Stat | undefined {
  return native().statTarget(link, statBytes) ? parseStat() : undefined;
}
