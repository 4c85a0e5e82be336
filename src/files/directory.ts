import { errnoOf, quote, VarveError } from "../errors.js";
import { type Name, type Path, ROOT } from "../layers/encoding/paths.js";
import { type Directory, inodeKey, using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";

/** A directory that jobs on several threads work in. Each makes sure that the path still leads to the same one. */
export interface DirectoryHandle {
  path: string;
  identity: string;
  device: number;
}

/** Whether an error means that a path is not, or is no longer, what it was opened as. */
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

/** Undefined if there is no directory there. A symlink to one does not count. */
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
  const place = findDirectory(path);
  if (!place) throw missingDirectory(path);
  return place;
}

/** An open place. It keeps the last directory that was asked for, since work comes in the order of a walk. */
export class Cursor {
  readonly root: Directory;
  #path: Path = ROOT;
  #current: Directory | undefined;

  constructor({ path, identity }: DirectoryHandle) {
    this.root = openDirectory(path);
    if (inodeKey(this.root.stat()) === identity) return;
    this.root.close();
    throw wasReplaced(path);
  }

  /** Valid until the next call. */
  at(path: Path): Directory {
    if (path === ROOT) return this.root;
    if (this.#current && path === this.#path) return this.#current;
    const next = this.root.openDirectory(path);
    this.#current?.close();
    this.#current = next;
    this.#path = path;
    return next;
  }

  /** The next call opens its path anew. */
  leave(): void {
    this.#current?.close();
    this.#current = undefined;
  }

  close(): void {
    this.leave();
    this.root.close();
  }
}

export function namesIn(place: DirectoryHandle): Name[] {
  return using(new Cursor(place), ({ root }) => root.list()).names;
}

/** Names that start so, in the root of a workspace's directory, are a checkout's own. */
export function stagingNameOf({ id }: { id: string }): string {
  return `.varve-staging-${id}`;
}
