/** The addon in native/. Every string that crosses to it or from it holds one byte in each character. */
import { constants } from "node:os";
import { type ByteString, toByteString } from "../layers/encoding/bytes.js";
import { loadOwnAddon } from "./addons.js";

declare const brand: unique symbol;
export type Handle<Kind extends string> = { readonly [brand]: Kind };

/** A descriptor, and the name that it was opened by if it came from `openInode`. */
type Inode = [descriptor: number, name: string];
type Named = [directory: number, name: string];
/** zstd's hint of what is left to do, and the bytes that it wrote and read. */
export type StreamStep = [pending: number, produced: number, consumed: number];
/** The request, and the memory that is lent to the job. */
export type JobMemory = [request: Uint8Array, first?: Uint8Array, second?: Uint8Array];
export type JobName =
  "readFiles" | "readSegment" | "cutBytes" | "packChunks" | "materialize" | "erase" | "updateIndex" | "scan";

/** native/system/files.h says what these do. */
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
  /** Each name has "d" before it if it is known to be a directory and otherwise "-", and "/" after it. */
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
  /** Returns a descriptor of a copy that is attached nowhere. */
  cloneMount(point: ByteString): number;
  moveMount(root: number, point: ByteString): void;
  /** Of the path or, if that is empty, of the descriptor. */
  mountFlags(directory: number, path: string): number;
  statTarget(link: string, into: Uint8Array): boolean;
  dieWithParent(): void;
  /** Traces a thread, and asks it to stop. */
  seize(thread: number): void;
  /** The signal that a stopped thread was about to get, or 0. If it has not stopped, -1. */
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

type Job = (threads: Handle<"threads">, memory: JobMemory, scan?: Handle<"scan">) => Promise<Uint8Array>;

interface JobCalls extends Record<JobName, Job> {
  /** With no threads, each job is done within its call. */
  startThreads(count: number): Handle<"threads">;
  stopThreads(threads: Handle<"threads">): void;
  openScan(settings: Uint8Array): Handle<"scan">;
  findRecord(scan: Handle<"scan">, path: string): ByteString;
  closeScan(scan: Handle<"scan">): void;
}

interface Addon extends FileCalls, LinuxCalls, CodecCalls, JobCalls {
  setErrorFactory(create: (errno: number, syscall: string) => Error): void;
}

/** An error like those of `node:fs`. */
export function systemError(code: string, syscall: string): Error {
  return Object.assign(new Error(`${syscall} failed with ${code}`), { code, syscall });
}

/** Where two names share a number, it takes the first in the alphabet. */
export function errorOfErrno(errno: number, syscall: string): Error {
  const [name = `errno ${errno}`] = Object.entries(constants.errno).find(([, number]) => number === errno) ?? [];
  return systemError(name, syscall);
}

/** A path of the host as the addon takes it. */
export function hostPath(path: string): ByteString {
  return toByteString(Buffer.from(path));
}

let addon: Addon | undefined;

/** Loaded at its first use, so that importing the library cannot fail. */
export function native(): Addon {
  if (addon) return addon;
  addon = loadOwnAddon() as Addon;
  addon.setErrorFactory(errorOfErrno);
  return addon;
}
