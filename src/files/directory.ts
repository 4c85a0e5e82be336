import { errnoOf, quote, VarveError } from "../errors.js";
import { type Name, type Path, ROOT } from "../layers/encoding/paths.js";
import { closingOnError, type Directory, inodeKey, using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";

/** The path and identity of a directory. Whoever opens the path checks that it still leads to the same inode. */
export interface DirectoryHandle {
  path: string;
  identity: string;
  device: number;
}

/** Whether an error means that a path is missing, or is no longer of the expected type. */
export function isGone(error: unknown): boolean {
  const errno = errnoOf(error);
  return errno === "ENOENT" || errno === "ENOTDIR" || errno === "ELOOP";
}

export function unlessGone<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch (error) {
    if (isGone(error)) return undefined;
    throw error;
  }
}

/** Returns undefined if there is no directory at the path. A symlink to a directory does not count. */
export function findDirectory(path: string): DirectoryHandle | undefined {
  try {
    const stat = using(openDirectory(path), (directory) => directory.stat());
    return { path, identity: inodeKey(stat), device: stat.device };
  } catch (error) {
    if (isGone(error)) return undefined;
    throw error;
  }
}

export function missingDirectory(path: string): VarveError {
  const message = `The directory ${quote(path)} is missing. If it was moved, update the workspace's path; if it is lost, revert.`;
  return new VarveError("IO", message, { reason: "missing-directory", errno: "ENOENT", path });
}

export function wasReplaced(path: string): VarveError {
  const message = `${quote(path)} was replaced while it was in use. Try again.`;
  return new VarveError("IO", message, { path }, { retryable: true });
}

export function handleOf(path: string): DirectoryHandle {
  const handle = findDirectory(path);
  if (!handle) throw missingDirectory(path);
  return handle;
}

/**
 * An open directory handle. It keeps the last requested subdirectory open, since requests come in tree-walk order.
 */
export class Cursor {
  readonly root: Directory;
  #path: Path = ROOT;
  #current: Directory | undefined;

  constructor({ path, identity }: DirectoryHandle) {
    this.root = closingOnError(openDirectory(path), (root) => {
      if (inodeKey(root.stat()) !== identity) throw wasReplaced(path);
      return root;
    });
  }

  /** Opens a subdirectory. The result is valid until the next call. */
  at(path: Path): Directory {
    if (path === ROOT) return this.root;
    if (this.#current && path === this.#path) return this.#current;
    const next = this.root.openDirectory(path);
    this.#current?.close();
    this.#current = next;
    this.#path = path;
    return next;
  }

  /** Closes the cached subdirectory, so that the next `at` opens its path again. */
  leave(): void {
    this.#current?.close();
    this.#current = undefined;
  }

  close(): void {
    this.leave();
    this.root.close();
  }
}

export function namesIn(handle: DirectoryHandle): Name[] {
  return using(new Cursor(handle), ({ root }) => root.list()).names;
}

/** In the root of a workspace's directory, names with this prefix are reserved for staging directories. */
export function stagingNameOf({ id }: { id: string }): string {
  return `.varve-staging-${id}`;
}
