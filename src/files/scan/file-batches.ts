/**
 * Files that a scan has found and that must be read. They are kept in runs, and not as an object each: a million of
 * those would be copied by every pass of the host's garbage collector.
 */
import type { ByteString } from "../../layers/encoding/bytes.js";
import type { Path } from "../../layers/encoding/paths.js";
import { type Version, versionKey } from "../../platform/files.js";
import { type Child, childrenIn, listedVersion } from "./listing.js";

/** A file up to this size is read in one go, with its neighbours. A larger one takes a series of jobs. */
export const SMALL_FILE_BYTES = 4 * 1024 * 1024;
/** Opening, checking and closing a file takes about as long as this many bytes of it do. */
export const FILE_COST = 4096;
/** About one slice of the host's thread. */
export const BATCH_COST = 1024 * 1024;

/** Regular files of one directory. One that is large, or has several names, is alone in its run. */
export interface FileBatch {
  directory: Path;
  /** Joined by "/". */
  names: string;
  listing: ByteString;
  count: number;
  bytes: number;
  /** Equal for the names of one file, if it has several. */
  shared: string | undefined;
}

export function batchCost({ count, bytes }: FileBatch): number {
  return bytes + FILE_COST * count;
}

export function isLarge({ count, bytes }: FileBatch): boolean {
  return count === 1 && bytes > SMALL_FILE_BYTES;
}

export function batchOf(
  { directory, shared }: Pick<FileBatch, "directory" | "shared">,
  files: readonly Child[],
): FileBatch {
  return {
    directory,
    names: files.map(({ name }) => name).join("/"),
    listing: files.map(({ encoded }) => encoded).join("") as ByteString,
    count: files.length,
    bytes: files.reduce((sum, { size }) => sum + size, 0),
    shared,
  };
}

/** Gathers the files of one directory into runs. */
export class BatchBuilder {
  readonly #directory: Path;
  readonly #runs: FileBatch[];
  #files: Child[] = [];
  #cost = 0;

  constructor(directory: Path, runs: FileBatch[]) {
    this.#directory = directory;
    this.#runs = runs;
  }

  add(file: Child): void {
    const isAlone = file.isLinked || file.size > BATCH_COST;
    if (isAlone) this.end();
    this.#files.push(file);
    this.#cost += file.size + FILE_COST;
    if (isAlone || this.#cost >= BATCH_COST) this.end(file.isLinked ? versionKey(listedVersion(file)) : undefined);
  }

  end(shared?: string): void {
    if (this.#files.length > 0) this.#runs.push(batchOf({ directory: this.#directory, shared }, this.#files));
    this.#files = [];
    this.#cost = 0;
  }
}

/** The further names of files that have several. Each inode is read once. */
export class Aliases {
  readonly #byInode = new Map<string, FileBatch[]>();

  /** Keeps the runs that are further names, and returns the others. */
  firstNames(runs: readonly FileBatch[]): FileBatch[] {
    return runs.filter((run) => {
      if (run.shared === undefined) return true;
      if (this.#byInode.get(run.shared)?.push(run)) return false;
      this.#byInode.set(run.shared, []);
      return true;
    });
  }

  of({ shared }: Pick<FileBatch, "shared">): FileBatch[] {
    return (shared !== undefined && this.#byInode.get(shared)) || [];
  }
}

export function filesInBatch({ listing }: FileBatch): (Child & Version)[] {
  return [...childrenIn(listing)].map((file) => ({ ...file, ...listedVersion(file) }));
}
