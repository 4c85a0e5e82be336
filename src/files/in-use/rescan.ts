/**
 * Rescans the directories that are in use. It copies the changed files that have no writer, and returns those that
 * have one.
 */

import { failure } from "../../errors.js";
import {
  join,
  MAX_DEPTH,
  type Name,
  nameOf,
  namesOf,
  type Path,
  parentOf,
  ROOT,
  Scope,
  toText,
} from "../../layers/encoding/paths.js";
import { EMPTY_CONTENT, type Entry, fileEntry, type Metadata } from "../../layers/entry.js";
import { type Directory, type File, type Stat, sameVersion, using, type WriteState } from "../../platform/files.js";
import { batches } from "../../platform/task-group.js";
import { pollSync } from "../../platform/waiting.js";
import { isGone, unlessGone } from "../directory.js";
import { Opener } from "../opener.js";
import { readMetadata, readSpecial } from "../read-metadata.js";
import type { ScanSettings } from "../scan/findings.js";
import type { LeftOutReason } from "../scan/index-file.js";
import { SkipRules } from "../scan/skip.js";
import { isBefore } from "../timestamp.js";
import type { Copies, Copy } from "./copies.js";

/** A compiler or a shell keeps most files open for less time than this. */
const CLOSE_WAIT_MS = 10;
const MAX_LEASES = 256;

export interface RescannedEntry {
  /** The entry of a regular file has no content yet. The content is in `copy`. */
  entry: Entry;
  stat: Stat;
  copy?: Name;
  /** Whether any later write will change its times. */
  isCacheable?: boolean;
}

export interface RescannedDirectory {
  path: Path;
  /** Taken before the directory was listed. */
  stat?: Stat;
  /** Undefined for the root. */
  metadata: Metadata | undefined;
  /** The entries that changed since the scan began. Null means that the entry is missing or left out. */
  entries: Map<Name, RescannedEntry | null>;
  leftOut: [Name, LeftOutReason][];
  /** The names of all non-directories. Set only if names were added or removed. */
  names?: Name[];
  /** Set only if names were added or removed, and the directory is in a tree that was rescanned recursively. */
  subdirectories?: Name[];
}

/** A file that someone has, or may have, open for writing. */
export interface FileInUse {
  path: Path;
  file: File;
  /** The stat from when its directory was listed. */
  listed: Stat;
  rescanned: RescannedDirectory;
}

export class Rescan {
  /** The ancestors of the rescanned directories, which may be new too. */
  readonly ancestors = new Map<Path, Metadata>();
  readonly rescanned = new Map<Path, RescannedDirectory>();
  readonly #settings: ScanSettings;
  readonly #opener: Opener;
  readonly #skipRules: SkipRules;
  readonly #copies: Copies;
  /** Paths to copy recursively, regardless of their times. */
  readonly #wanted = new Map<Path, Set<Name>>();
  /** Files that were copied under a file lease. Such a copy is valid as long as the file's times are unchanged. */
  readonly #wasClosed = new Set<Path>();
  #inUse: FileInUse[] = [];

  constructor(settings: ScanSettings, copies: Copies) {
    this.#settings = settings;
    this.#opener = new Opener(settings);
    this.#skipRules = new SkipRules(settings);
    this.#copies = copies;
  }

  want(path: Path): void {
    const names = this.#wanted.get(parentOf(path)) ?? new Set<Name>();
    this.#wanted.set(parentOf(path), names.add(nameOf(path)));
  }

  /** Returns undefined for a path that is missing, or that a capture leaves out. */
  readonly statAt = (path: Path): Stat | undefined => {
    let [at, stat] = [ROOT, undefined as Stat | undefined];
    try {
      for (const name of namesOf(path)) {
        stat = this.#opener.cursor.at(at).statOf(name);
        if (!stat || this.#skipRules.reasonFor(at, name, stat)) return undefined;
        at = join(at, name);
      }
      return stat;
    } catch (error) {
      if (isGone(error)) return undefined;
      throw error;
    }
  };

  /**
   * Rescans `directories`, and `trees` recursively. The returned files stay open until the next call. `mayClose`
   * tells whether it is worth waiting for a file's writers to close it.
   */
  run(directories: Iterable<Path>, trees: readonly Path[], mayClose: (path: Path) => boolean): FileInUse[] {
    this.#closeFiles();
    const whole = new Scope(trees);
    for (const path of this.rescanned.keys()) if (whole.includes(path)) this.rescanned.delete(path);
    const tops = [...new Set(trees)].filter((path) => path === ROOT || !whole.includes(parentOf(path)));
    const todo = [...tops, ...[...new Set(directories)].filter((path) => !whole.includes(path))];
    for (const path of todo) this.#noteAncestors(path);
    const unseen = new Set<Path>();
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const isUnseen = unseen.has(path);
      const isWhole = isUnseen || whole.includes(path);
      for (const name of this.#visit(path, { isWhole, isUnseen }, mayClose)) {
        const isWanted = isUnseen || this.#wanted.get(path)?.has(name);
        if (isWanted) unseen.add(join(path, name));
        if ((isWanted || isWhole) && namesOf(path).length < MAX_DEPTH) todo.push(join(path, name));
      }
    }
    return this.#inUse;
  }

  /** Whether no name was added to or removed from a directory since it was listed. */
  hasSameNames({ path, stat }: RescannedDirectory): boolean {
    const now = unlessGone(() =>
      using(this.#opener.cursor.root.openDirectory(path), (directory) => directory.stat()),
    );
    return now !== undefined && stat !== undefined && sameVersion(now, stat);
  }

  #noteAncestors(path: Path): void {
    try {
      for (let at = parentOf(path); at !== ROOT && !this.ancestors.has(at); at = parentOf(at)) {
        const directory = this.#opener.cursor.at(at);
        this.ancestors.set(at, readMetadata(directory, directory.stat()));
      }
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  }

  /** Returns the subdirectories. */
  #visit(path: Path, how: { isWhole: boolean; isUnseen: boolean }, mayClose: (path: Path) => boolean): Name[] {
    const wanted = [...(this.#wanted.get(path) ?? [])].map((name) => [name, null] as const);
    const rescanned: RescannedDirectory = { path, metadata: undefined, entries: new Map(wanted), leftOut: [] };
    this.rescanned.set(path, rescanned);
    try {
      return using(this.#opener.cursor.root.openDirectory(path), (directory) => {
        rescanned.stat = directory.stat();
        const { files, names, subdirectories } = this.#list(directory, rescanned, how.isUnseen);
        const stat = directory.stat();
        if (path !== ROOT) rescanned.metadata = readMetadata(directory, stat);
        if (how.isUnseen || !isBefore(stat, this.#settings.timestamp)) {
          rescanned.names = names;
          if (how.isWhole) rescanned.subdirectories = subdirectories;
        }
        for (const batch of batches(files, MAX_LEASES)) this.#copyClosed(directory, rescanned, batch, mayClose);
        return subdirectories;
      });
    } catch (error) {
      if (isGone(error)) return [];
      throw failure(error, "read the directory", toText(path) || this.#settings.directory.path);
    }
  }

  #list(
    directory: Directory,
    { path, entries, leftOut }: RescannedDirectory,
    isUnseen: boolean,
  ): { files: [Name, Stat][]; names: Name[]; subdirectories: Name[] } {
    const [files, names, subdirectories]: [[Name, Stat][], Name[], Name[]] = [[], [], []];
    for (const name of directory.list().names.sort()) {
      const stat = directory.statOf(name);
      const reason = stat && this.#skipRules.reasonFor(path, name, stat);
      if (!stat || reason === "staging") continue;
      const hasChanged = isUnseen || entries.has(name) || !isBefore(stat, this.#settings.timestamp);
      if (reason) {
        leftOut.push([name, reason]);
        if (hasChanged) entries.set(name, null);
      } else if (stat.type === "directory") {
        subdirectories.push(name);
        entries.delete(name);
      } else {
        names.push(name);
        if (hasChanged && stat.type === "file") files.push([name, stat]);
        else if (hasChanged) entries.set(name, specialAt(directory, name, stat));
      }
    }
    return { files, names, subdirectories };
  }

  /**
   * Takes a file lease on every file before reading any, so that a database and its journal are copied as of one
   * instant.
   */
  #copyClosed(
    directory: Directory,
    rescanned: RescannedDirectory,
    batch: readonly [Name, Stat][],
    mayClose: (path: Path) => boolean,
  ): void {
    const leased: FileInUse[] = [];
    const deadline = performance.now() + CLOSE_WAIT_MS;
    try {
      for (const [name, listed] of batch) {
        rescanned.entries.set(name, null);
        const file = this.#opener.open(rescanned.path, name);
        if (typeof file === "string") continue;
        const opened = { path: join(rescanned.path, name), file, listed, rescanned };
        const waits = !isBefore(listed, this.#settings.timestamp) && mayClose(opened.path);
        let writers = "some" as WriteState;
        const hasNone = (): boolean => {
          writers = this.#opener.lockOutWriters(file, rescanned.path, name);
          return writers !== "some";
        };
        pollSync(hasNone, waits ? deadline - performance.now() : 0);
        if (file.stat().type !== "file") file.close();
        else (writers === "none" ? leased : this.#inUse).push(opened);
      }
      // A journal that has been deleted since it was opened belongs to an earlier instant.
      for (const each of leased.filter(({ path }) => directory.statOf(nameOf(path)))) {
        const stat = each.file.stat();
        const copied = this.#copies.of(each.path)?.stat;
        if (!copied || !sameVersion(copied, stat) || !this.#wasClosed.has(each.path))
          this.#copies.update(each.path, each.file, stat);
        this.#wasClosed.add(each.path);
        this.record(each, true);
      }
    } finally {
      for (const { file } of leased) file.close();
    }
  }

  /** Adds a file's copy to the result. */
  record({ path, file, rescanned }: FileInUse, isCacheable: boolean): void {
    const { name: copy, stat } = this.#copies.of(path) as Copy;
    const entry = fileEntry(nameOf(path), readMetadata(file, stat), { ...EMPTY_CONTENT, size: stat.size });
    rescanned.entries.set(nameOf(path), { entry, stat, copy, isCacheable });
  }

  #closeFiles(): void {
    for (const { path, file } of this.#inUse) {
      this.#wasClosed.delete(path);
      file.close();
    }
    this.#inUse = [];
  }

  close(): void {
    this.#closeFiles();
    this.#opener.close();
  }
}

function specialAt(directory: Directory, name: Name, stat: Stat): RescannedEntry | null {
  try {
    return { entry: readSpecial(directory, name, stat), stat };
  } catch (error) {
    const now = directory.statOf(name);
    if (now && sameVersion(now, stat)) throw error;
    return null;
  }
}
