/**
 * The files that a scan found and that must be read. They are kept in batches, because a million separate objects
 * would be copied by every pass of the JavaScript garbage collector.
 */
import type { ByteString } from "../../layers/encoding/bytes.js";
import type { Path } from "../../layers/encoding/paths.js";
import { type Version, versionKey } from "../../platform/files.js";
import { type Child, childrenIn, listedVersion } from "./listing.js";

/** A file up to this size is read by one job, together with other files. A larger file takes a series of jobs. */
export const SMALL_FILE_BYTES = 4 * 1024 * 1024;
/** Opening, checking and closing a file takes about as long as reading this many bytes. */
export const FILE_COST = 4096;
/** About as much work as fits in one time slice of the main thread. */
export const BATCH_COST = 1024 * 1024;

/** Regular files of one directory. A large or hard-linked file gets a batch of its own. */
export interface FileBatch {
  directory: Path;
  /** Joined by "/". */
  names: string;
  listing: ByteString;
  count: number;
  bytes: number;
  /** Set for a hard-linked file, and equal for all names of its inode. */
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

/** Groups the files of one directory into batches. */
export class BatchBuilder {
  readonly #directory: Path;
  readonly #batches: FileBatch[];
  readonly #listing: string;
  #files: Child[] = [];
  #cost = 0;
  /** Where the next batch begins in the listing, as long as batches have left out nothing. */
  #at = 0;

  /** The batches of a new directory share the memory of its `listing`, which its index record keeps anyway. */
  constructor(directory: Path, batches: FileBatch[], listing = "") {
    this.#listing = listing;
    this.#directory = directory;
    this.#batches = batches;
  }

  add(file: Child): void {
    const isAlone = file.isLinked || file.size > BATCH_COST;
    if (isAlone) this.end();
    this.#files.push(file);
    this.#cost += file.size + FILE_COST;
    if (isAlone || this.#cost >= BATCH_COST) this.end(file.isLinked ? versionKey(listedVersion(file)) : undefined);
  }

  end(shared?: string): void {
    if (this.#files.length === 0) return;
    const batch = batchOf({ directory: this.#directory, shared }, this.#files);
    const listed = this.#listing.slice(this.#at, this.#at + batch.listing.length);
    if (listed === batch.listing) batch.listing = listed as ByteString;
    this.#at += listed.length;
    this.#batches.push(batch);
    this.#files = [];
    this.#cost = 0;
  }
}

/** Tracks the additional names of hard-linked files, so that each inode is read only once. */
export class Aliases {
  readonly #byInode = new Map<string, FileBatch[]>();

  /** Returns the batches that must be read, and remembers those that are additional names of an inode. */
  firstNames(batches: readonly FileBatch[]): FileBatch[] {
    return batches.filter((batch) => {
      if (batch.shared === undefined) return true;
      if (this.#byInode.get(batch.shared)?.push(batch)) return false;
      this.#byInode.set(batch.shared, []);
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
