/** Opens a workspace's files for reading, and detects whether any process has them open for writing. */

import { statfsSync } from "node:fs";
import { errnoOf } from "../errors.js";
import { type ByteWriter, toByteString } from "../layers/encoding/bytes.js";
import { join, type Name, nameOf, type Path, parentOf } from "../layers/encoding/paths.js";
import { readFully } from "../platform/disk.js";
import { type File, inodeKey, type Stat, using, type WriteState } from "../platform/files.js";
import { closeKeepingLocks, keptInodes } from "../platform/host-locks.js";
import { writeIdentity, writeList } from "../platform/native-jobs.js";
import { listProcesses, sharedMapsOf } from "../platform/proc.js";
import type { Context } from "../store/context.js";
import { Cursor, type DirectoryHandle, isGone, unlessGone } from "./directory.js";
import { type Timestamp, writeTimestamp } from "./timestamp.js";

/** Why no regular file could be opened at a path: it was deleted, or replaced by another type of file. */
export type NoFile = "gone" | "replaced";

/** The directory that files are read from. */
export interface Origin {
  directory: DirectoryHandle;
  /** An overlay's upper directory. */
  inodes?: DirectoryHandle;
  /** The files that are mapped for writing, as `findMapped` returns them. */
  mapped: Path[];
}

const TMPFS = 0x01021994;
const OVERLAYFS = 0x794c7630;

/**
 * Lists the files that some process has mapped for writing, on the filesystems where nothing else reveals them. On
 * tmpfs a mapped write need not change any timestamp, and overlayfs grants a lease on a file that is mapped but no
 * longer open.
 */
export async function findMapped(
  { timeSlice }: Context,
  handle: DirectoryHandle,
  inodes = handle,
): Promise<Path[]> {
  if (process.platform !== "linux" || ![TMPFS, OVERLAYFS].includes(statfsSync(inodes.path).type)) return [];
  const prefix = toByteString(Buffer.from(`${handle.path}/`));
  const mapped = new Set<Path>();
  for (const pid of listProcesses()) {
    for (const { path } of sharedMapsOf(pid))
      if (path.startsWith(prefix)) mapped.add(path.slice(prefix.length) as Path);
    await timeSlice.yieldIfOver();
  }
  return [...mapped];
}

function openRegular(cursor: Cursor, directory: Path, name: Name): File | NoFile {
  try {
    return cursor.at(directory).openFile(name, "read");
  } catch (error) {
    // ELOOP means a symlink, and ENXIO a socket.
    if (errnoOf(error) === "ELOOP" || errnoOf(error) === "ENXIO") return "replaced";
    if (isGone(error)) return "gone";
    throw error;
  }
}

/** Encodes an origin in a request for native/jobs/source.h, and keeps its directories open until `run` finishes. */
export async function withSource<Result>(
  request: ByteWriter,
  { directory: handle, inodes, mapped }: Origin,
  timestamp: Timestamp,
  run: () => Promise<Result>,
): Promise<Result> {
  const files = new Cursor(handle);
  let upper: Cursor | undefined;
  try {
    upper = inodes && new Cursor(inodes);
    request.uint(files.root.descriptor).flag(upper !== undefined);
    if (upper) request.uint(upper.root.descriptor);
    writeTimestamp(request, timestamp);
    writeList(request, mapped);
    const kept = keptInodes();
    request.uint(kept.length);
    for (const inode of kept) writeIdentity(request, inode);
    return await run();
  } finally {
    upper?.close();
    files.close();
  }
}

export class Opener {
  readonly cursor: Cursor;
  readonly #inodes: DirectoryHandle | undefined;
  readonly #mapped: ReadonlySet<Path>;
  readonly #kept: ReadonlySet<string> = new Set(keptInodes());
  #upper: Cursor | undefined;

  constructor({ directory: handle, inodes, mapped }: Origin) {
    this.cursor = new Cursor(handle);
    this.#inodes = inodes;
    this.#mapped = new Set(mapped);
  }

  statAt(path: Path): Stat | undefined {
    return unlessGone(() => this.cursor.at(parentOf(path)).statOf(nameOf(path)));
  }

  /**
   * Returns the inode key if the file must not be opened again, because closing it could drop a POSIX lock of the
   * host.
   */
  keptAt(directory: Path, name: Name): string | undefined {
    const stat = this.#kept.size > 0 ? this.statAt(join(directory, name)) : undefined;
    return stat && this.#kept.has(inodeKey(stat)) ? inodeKey(stat) : undefined;
  }

  /** In the host process, the file must be closed with `closeKeepingLocks`. */
  open(directory: Path, name: Name): File | NoFile {
    return openRegular(this.cursor, directory, name);
  }

  /** Like `File.lockOutWriters`, but also detects writable memory maps on tmpfs and overlayfs. */
  lockOutWriters(file: File, directory: Path, name: Name): WriteState {
    if (this.#mapped.size > 0 && this.#mapped.has(join(directory, name))) return "some";
    const writers = file.lockOutWriters();
    if (writers === "unknown") file.exposeMappedWrites();
    if (writers !== "none" || !this.#inodes) return writers;
    this.#upper ??= new Cursor(this.#inodes);
    const real = openRegular(this.#upper, directory, name);
    if (typeof real === "string" || using(real, () => real.lockOutWriters()) !== "some") return writers;
    file.admitWriters();
    return "some";
  }

  close(): void {
    this.#upper?.close();
    this.cursor.close();
  }
}

/**
 * Reads a whole workspace file. Returns undefined if it is gone, is longer than `maxBytes`, or may be locked by the
 * host.
 */
export function readSmallFile(handle: DirectoryHandle, path: Path, maxBytes: number): Uint8Array | undefined {
  return using(new Opener({ directory: handle, mapped: [] }), (opener) => {
    const [directory, name] = [parentOf(path), nameOf(path)];
    const file = opener.keptAt(directory, name) ? "gone" : opener.open(directory, name);
    if (typeof file === "string") return undefined;
    try {
      const { type, size } = file.stat();
      if (type !== "file" || size > maxBytes) return undefined;
      const bytes = new Uint8Array(size);
      return bytes.subarray(0, readFully(file.descriptor, bytes, 0));
    } finally {
      closeKeepingLocks(file, file.lockOutWriters());
    }
  });
}
