/**
 * The only interface to a store's durable state. Everything that must survive a power loss goes through a Disk on
 * the thread that opened the store, including catalog transactions. A test can therefore substitute a Disk that
 * drops whatever was not synced.
 */

import { closeSync, fsync, openSync, type PathLike, read, readSync, writeSync } from "node:fs";
import * as fs from "node:fs/promises";
import { promisify } from "node:util";
import { errnoOf } from "../errors.js";
import { allocate } from "./buffers.js";
import { makeDirectory, makePrivate } from "./modes.js";
import { native } from "./native.js";

export interface DiskFile {
  append(parts: readonly Uint8Array[]): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export interface Disk {
  /** Fails if the file exists. Only its owner can read it. */
  create(path: string): Promise<DiskFile>;
  createDirectory(path: string): Promise<void>;
  /** Makes the names in a directory durable. */
  syncDirectory(path: string): Promise<void>;
  rename(from: string, to: string): Promise<void>;
  /** Succeeds if the file does not exist. */
  remove(path: string): Promise<void>;
  /** Runs a catalog transaction, which is durable once it resolves. */
  commit<Result>(name: string, transaction: () => Promise<Result>): Promise<Result>;
}

export async function appendAll(handle: fs.FileHandle, parts: readonly Uint8Array[]): Promise<void> {
  // A write may be short, and only the next write reports the error.
  let written = (await handle.writev(parts as Uint8Array[])).bytesWritten;
  for (const part of parts) {
    if (written < part.length) await handle.writeFile(part.subarray(written));
    written = Math.max(0, written - part.length);
  }
}

/**
 * Opens and closes synchronously, because a round trip to libuv's threads costs several times as much as either.
 */
async function withDescriptor(path: PathLike, work: (descriptor: number) => Promise<void>): Promise<void> {
  const descriptor = openSync(path, "r");
  try {
    await work(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

const syncDescriptor = promisify(fsync);

export function syncPath(path: PathLike): Promise<void> {
  return withDescriptor(path, syncDescriptor);
}

export const realDisk: Disk = {
  async create(path) {
    const handle = await fs.open(path, "wx", 0o600);
    makePrivate(handle.fd);
    return {
      append: (parts) => appendAll(handle, parts),
      sync: () => handle.datasync(),
      close: () => handle.close(),
    };
  },
  async createDirectory(path) {
    makeDirectory(path);
  },
  syncDirectory: syncPath,
  rename: (from, to) => fs.rename(from, to),
  remove: (path) => unlessMissing(fs.unlink(path)),
  commit: (_name, transaction) => transaction(),
};

/**
 * Whether a name makes its directory non-empty. lost+found does not, since the root of a new filesystem has one.
 */
export function isContent(name: string): boolean {
  return name !== "lost+found";
}

/** Resolves to undefined if the call fails with ENOENT. */
export async function unlessMissing<Result>(call: Promise<Result>): Promise<Result | undefined> {
  try {
    return await call;
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

/** Fills `buffer` from `position`. Returns the number of bytes read, which is short only at the end of the file. */
export function readFully(descriptor: number, buffer: Uint8Array, position: number): number {
  let filled = 0;
  while (filled < buffer.length) {
    const count = readSync(descriptor, buffer, filled, buffer.length - filled, position + filled);
    if (count === 0) break;
    filled += count;
  }
  return filled;
}

export function writeFully(descriptor: number, bytes: Uint8Array, position: number): void {
  for (let done = 0; done < bytes.length; )
    done += writeSync(descriptor, bytes, done, bytes.length - done, position + done);
}

/**
 * Opens the file for each read, which costs 5 µs. An open descriptor would keep gc from freeing a deleted pack's
 * space.
 */
export function readRange(path: string, offset: number, length: number): Uint8Array {
  const descriptor = openSync(path, "r");
  try {
    const buffer = allocate(length);
    return buffer.subarray(0, readFully(descriptor, buffer, offset));
  } finally {
    closeSync(descriptor);
  }
}

/** Makes everything on the filesystem of `path` durable. */
export function syncFileSystem(path: string): Promise<void> {
  return withDescriptor(path, native().syncFileSystem);
}

const BLOCK_BYTES = 256 * 1024;

/** Reads a whole open file in blocks. Unlike a stream, this never closes the descriptor. */
export async function* readBlocks(descriptor: number): AsyncGenerator<Uint8Array> {
  for (let position = 0; ; ) {
    const block = Buffer.allocUnsafe(BLOCK_BYTES);
    const { bytesRead } = await promisify(read)(descriptor, block, 0, BLOCK_BYTES, position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield block.subarray(0, bytesRead);
  }
}
