/** The types of the addon in native/. Every string passed to or from the addon holds one byte in each character. */
import { constants } from "node:os";
import { type ByteString, toByteString } from "../layers/encoding/bytes.js";
import { loadOwnAddon } from "./addons.js";

declare const brand: unique symbol;
export type Handle<Kind extends string> = { readonly [brand]: Kind };

/** A descriptor, and the name that it was opened by if it came from `openInode`. */
type Inode = [descriptor: number, name: string];
type Named = [directory: number, name: string];
/** zstd's hint of how much work remains, and the numbers of bytes written and read. */
export type StreamStep = [pending: number, produced: number, consumed: number];
/** The encoded request, and up to two buffers that the job uses until it answers. */
export type JobMemory = [request: Uint8Array, first?: Uint8Array, second?: Uint8Array];
export type JobName =
  | "readFiles"
  | "readSegment"
  | "cutBytes"
  | "packChunks"
  | "materialize"
  | "erase"
  | "updateIndex"
  | "writeManyLeaves"
  | "listMany"
  | "scan"
  | "watch"
  | "closeWatch";

/** These calls are documented in native/system/files.h. */
interface FileCalls {
  openRoot(path: ByteString): number;
  openDirectory(directory: number, path: string): number;
  openInode(...named: Named): number;
  openFile(...args: [...Named, access: number]): number;
  close(descriptor: number): void;
  stat(...args: [...Inode, into: Uint8Array]): void;
  statAt(...args: [...Named, into: Uint8Array]): boolean;
  probeClock(directory: number, into: Uint8Array): boolean;
  xattrs(...inode: Inode): [ByteString, ByteString][];
  setXattr(...args: [...Inode, key: string, value: string]): void;
  removeXattr(...args: [...Inode, key: string]): void;
  chown(...args: [...Inode, uid: number, gid: number]): void;
  chmod(...args: [...Inode, mode: number]): void;
  setMtime(...args: [...Inode, seconds: number, nanoseconds: number]): void;
  /** Each name is followed by "/", and preceded by "d" if it is known to be a directory or else by "-". */
  list(directory: number, limit: number): ByteString;
  readLink(...named: Named): ByteString;
  createFile(...args: [...Named, mode: number]): number;
  createDirectory(...args: [...Named, mode: number]): void;
  createSymlink(...args: [...Named, target: string]): void;
  createNode(...args: [...Named, type: number, major: number, minor: number]): void;
  createLink(...args: [...Named, from: number, existing: string]): void;
  move(...args: [...Named, to: number, newName: string]): void;
  exchange(...args: [...Named, other: number, otherName: string]): boolean;
  remove(...args: [...Named, isDirectory: boolean]): void;
  nextData(file: number, offset: number): number;
  clone(file: number, source: number): boolean;
  copy(file: number, source: number, size: number): void;
  lockOutWriters(file: number): 0 | 1 | 2;
  admitWriters(file: number): void;
  exposeMappedWrites(file: number): void;
  isLocked(file: number): boolean;
  /** As flock(2), without waiting. */
  tryLock(file: number, isShared: boolean): boolean;
  unlock(file: number): void;
  syncFileSystem(directory: number): Promise<void>;
  /** On macOS only. */
  bootId(): string;
}

interface LinuxCalls {
  mount(source: ByteString, point: ByteString, type: string, flags: number, options: string): void;
  unmount(point: ByteString, flags: number): void;
  /** Returns a descriptor of a detached copy of the mount. */
  cloneMount(point: ByteString): number;
  moveMount(root: number, point: ByteString): void;
  /** Returns the statfs(2) flags of the path or, if the path is empty, of the descriptor. */
  mountFlags(directory: number, path: string): number;
  statTarget(link: string, into: Uint8Array): boolean;
  dieWithParent(): void;
  /** Traces a thread, and asks it to stop. */
  seize(thread: number): void;
  /**
   * Returns the signal that a stopped thread was about to receive, 0 if there is none, or -1 if it has not stopped.
   */
  stopSignal(thread: number): number;
  detach(thread: number, signal: number): boolean;
  /** False if the thread is still running. */
  reap(thread: number): boolean;
}

interface CodecCalls {
  hash(bytes: Uint8Array): ByteString;
  /** See native/format/pages.h. Returns the length, entries, files and bytes of each leaf. */
  writeLeaves(into: Uint8Array, entries: Uint8Array): number[];
  writeIndexRows(into: Uint8Array, hashes: Uint8Array, counts: Uint8Array): void;
  /** Returns 0 if the result does not fit. */
  compress(into: Uint8Array, bytes: Uint8Array, level: number, hashLog: number, minMatch: number): number;
  decompress(into: Uint8Array, bytes: Uint8Array): number;
  createCompressor(): Handle<"compressor">;
  compressStep(stream: Handle<"compressor">, into: Uint8Array, bytes: Uint8Array, isLast: boolean): StreamStep;
  createDecompressor(maxWindowLog: number): Handle<"decompressor">;
  decompressStep(stream: Handle<"decompressor">, into: Uint8Array, bytes: Uint8Array): StreamStep;
}

type Job = (
  threads: Handle<"threads">,
  memory: JobMemory,
  shared?: Handle<"scan" | "watch">,
) => Promise<Uint8Array>;

interface JobCalls extends Record<JobName, Job> {
  /** With zero threads, each job runs to completion inside the call that submits it. */
  startThreads(count: number): Handle<"threads">;
  stopThreads(threads: Handle<"threads">): void;
  openScan(settings: Uint8Array): Handle<"scan">;
  findRecord(scan: Handle<"scan">, path: string): ByteString;
  closeScan(scan: Handle<"scan">): void;
  /** On Linux only. */
  openWatch(settings: Uint8Array): Handle<"watch">;
}

interface Addon extends FileCalls, LinuxCalls, CodecCalls, JobCalls {
  setErrorFactory(create: (errno: number, syscall: string) => Error): void;
}

/** An error like those of `node:fs`. */
export function systemError(code: string, syscall: string): Error {
  return Object.assign(new Error(`${syscall} failed with ${code}`), { code, syscall });
}

/** If two error codes share a number, the first in alphabetical order is used. */
export function errorOfErrno(errno: number, syscall: string): Error {
  const [name = `errno ${errno}`] = Object.entries(constants.errno).find(([, number]) => number === errno) ?? [];
  return systemError(name, syscall);
}

/** Converts a host path to the byte string that the addon expects. */
export function hostPath(path: string): ByteString {
  return toByteString(Buffer.from(path));
}

let addon: Addon | undefined;

/** Returns the addon, which is loaded on first use so that importing the library cannot fail. */
export function native(): Addon {
  if (addon) return addon;
  addon = loadOwnAddon() as Addon;
  addon.setErrorFactory(errorOfErrno);
  return addon;
}
