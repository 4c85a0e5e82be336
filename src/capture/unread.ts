/**
 * Files that a scan has found and that must be read. They are kept in runs, and not as an object each: a million of
 * those would be copied between threads, and then by every pass of the host's garbage collector.
 */
import type { Name, Path } from "../encoding/paths.js";
import { type Stat, type Version, versionKey } from "../platform/files.js";

/** A file up to this size is read in one go, with its neighbours. A larger one takes a series of jobs. */
export const SMALL_FILE_BYTES = 4 * 1024 * 1024;
/** Opening, checking and closing a file takes about as long as this many bytes of it do. */
export const FILE_COST = 4096;
/** About one slice of the host's thread. */
export const RUN_COST = 1024 * 1024;

/** Regular files of one directory. One that is large, or has several names, is alone in its run. */
export interface Unread {
  directory: Path;
  /** Joined by "/". */
  names: string;
  /** The fields of each file's version, end to end. */
  versions: number[];
  count: number;
  bytes: number;
  /** Equal for the names of one file, if it has several. */
  shared: string | undefined;
}

export function costOf({ count, bytes }: Unread): number {
  return bytes + FILE_COST * count;
}

export function isLarge({ count, bytes }: Unread): boolean {
  return count === 1 && bytes > SMALL_FILE_BYTES;
}

/** Gathers the files of one directory into runs. */
export class RunWriter {
  readonly #directory: Path;
  readonly #runs: Unread[];
  #names: Name[] = [];
  #versions: number[] = [];
  #bytes = 0;

  constructor(directory: Path, runs: Unread[]) {
    this.#directory = directory;
    this.#runs = runs;
  }

  add(name: Name, stat: Stat): void {
    const isAlone = stat.links > 1 || stat.size > SMALL_FILE_BYTES;
    if (isAlone) this.end();
    this.#names.push(name);
    this.#versions.push(...fieldsOf(stat));
    this.#bytes += stat.size;
    if (isAlone || this.#bytes + FILE_COST * this.#names.length >= RUN_COST)
      this.end(stat.links > 1 ? versionKey(stat) : undefined);
  }

  end(shared?: string): void {
    const count = this.#names.length;
    if (count === 0) return;
    const names = this.#names.join("/");
    this.#runs.push({
      directory: this.#directory,
      names,
      versions: this.#versions,
      count,
      bytes: this.#bytes,
      shared,
    });
    this.#names = [];
    this.#versions = [];
    this.#bytes = 0;
  }
}

/** The further names of files that have several. Each inode is read once. */
export class Aliases {
  readonly #byInode = new Map<string, Unread[]>();

  /** Keeps the runs that are further names, and returns the others. */
  firstNames(runs: readonly Unread[]): Unread[] {
    return runs.filter((run) => {
      if (run.shared === undefined) return true;
      if (this.#byInode.get(run.shared)?.push(run)) return false;
      this.#byInode.set(run.shared, []);
      return true;
    });
  }

  of({ shared }: Pick<Unread, "shared">): Unread[] {
    return (shared !== undefined && this.#byInode.get(shared)) || [];
  }
}

export interface UnreadFile extends Version {
  name: Name;
}

export function filesOf({ names, versions }: Unread): UnreadFile[] {
  let at = 0;
  const next = (): number => versions[at++] as number;
  return (names.split("/") as Name[]).map((name) => ({
    name,
    size: next(),
    device: next(),
    inodeHigh: next(),
    inodeLow: next(),
    mtime: next(),
    mtimeNs: next(),
    ctime: next(),
    ctimeNs: next(),
  }));
}

/** A run with only some of its files. */
export function runOf(run: Unread, files: readonly UnreadFile[]): Unread {
  return {
    ...run,
    names: files.map(({ name }) => name).join("/"),
    versions: files.flatMap(fieldsOf),
    count: files.length,
    bytes: files.reduce((sum, { size }) => sum + size, 0),
  };
}

function fieldsOf({ size, device, inodeHigh, inodeLow, mtime, mtimeNs, ctime, ctimeNs }: Version): number[] {
  return [size, device, inodeHigh, inodeLow, mtime, mtimeNs, ctime, ctimeNs];
}
