/** One look at the directories that are in use. It copies what has changed and has no writer, and finds what has one. */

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

/** A compiler or a shell has most files open for less. */
const CLOSE_WAIT_MS = 10;
const MAX_LEASES = 256;

export interface RescannedEntry {
  /** That of a regular file lacks its content, which is in `copy`. */
  entry: Entry;
  stat: Stat;
  copy?: Name;
  /** Whether any later write will change its times. */
  isCacheable?: boolean;
}

export interface RescannedDirectory {
  path: Path;
  /** As it was before it was listed. */
  stat?: Stat;
  /** Undefined for the root. */
  metadata: Metadata | undefined;
  /** What has changed since the scan began; null if it is not there. */
  entries: Map<Name, RescannedEntry | null>;
  leftOut: [Name, LeftOutReason][];
  /** If names have come or gone: all but the subdirectories. */
  names?: Name[];
  /** If names have come or gone, and it lies in a tree that was swept whole. */
  subdirectories?: Name[];
}

/** A file that someone has, or may have, open for writing. */
export interface FileInUse {
  path: Path;
  file: File;
  /** As the listing of its directory had it. */
  listed: Stat;
  swept: RescannedDirectory;
}

export class Rescan {
  /** The directories above those that were swept, which may be new too. */
  readonly ancestors = new Map<Path, Metadata>();
  readonly swept = new Map<Path, RescannedDirectory>();
  readonly #settings: ScanSettings;
  readonly #opener: Opener;
  readonly #coverage: SkipRules;
  readonly #copies: Copies;
  /** Paths to copy whatever their times say, with all below them. */
  readonly #wanted = new Map<Path, Set<Name>>();
  /** The files whose copy was made under a lease, and so is good for as long as their times are the same. */
  readonly #wasClosed = new Set<Path>();
  #inUse: FileInUse[] = [];

  constructor(settings: ScanSettings, copies: Copies) {
    this.#settings = settings;
    this.#opener = new Opener(settings);
    this.#coverage = new SkipRules(settings);
    this.#copies = copies;
  }

  want(path: Path): void {
    const names = this.#wanted.get(parentOf(path)) ?? new Set<Name>();
    this.#wanted.set(parentOf(path), names.add(nameOf(path)));
  }

  /** Of something that a capture covers. */
  readonly statAt = (path: Path): Stat | undefined => {
    let [at, stat] = [ROOT, undefined as Stat | undefined];
    try {
      for (const name of namesOf(path)) {
        stat = this.#opener.cursor.at(at).statOf(name);
        if (!stat || this.#coverage.reasonFor(at, name, stat)) return undefined;
        at = join(at, name);
      }
      return stat;
    } catch (error) {
      if (isGone(error)) return undefined;
      throw error;
    }
  };

  /**
   * Sweeps directories, and trees with all below them. The files that it returns stay open until the next run.
   * `mayClose` tells whether one that has writers is worth waiting for.
   */
  run(directories: Iterable<Path>, trees: readonly Path[], mayClose: (path: Path) => boolean): FileInUse[] {
    this.#closeFiles();
    const whole = new Scope(trees);
    for (const path of this.swept.keys()) if (whole.includes(path)) this.swept.delete(path);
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

  /** Whether nothing has come or gone in a directory since it was listed. */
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
    const swept: RescannedDirectory = { path, metadata: undefined, entries: new Map(wanted), leftOut: [] };
    this.swept.set(path, swept);
    try {
      return using(this.#opener.cursor.root.openDirectory(path), (directory) => {
        swept.stat = directory.stat();
        const { files, names, subdirectories } = this.#list(directory, swept, how.isUnseen);
        const stat = directory.stat();
        if (path !== ROOT) swept.metadata = readMetadata(directory, stat);
        if (how.isUnseen || !isBefore(stat, this.#settings.timestamp)) {
          swept.names = names;
          if (how.isWhole) swept.subdirectories = subdirectories;
        }
        for (const batch of batches(files, MAX_LEASES)) this.#copyClosed(directory, swept, batch, mayClose);
        return subdirectories;
      });
    } catch (error) {
      if (isGone(error)) return [];
      throw failure(error, "read the directory", toText(path) || this.#settings.place.path);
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
      const reason = stat && this.#coverage.reasonFor(path, name, stat);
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

  /** All are leased before any is read, so that a database and its journal come from one instant. */
  #copyClosed(
    directory: Directory,
    swept: RescannedDirectory,
    batch: readonly [Name, Stat][],
    mayClose: (path: Path) => boolean,
  ): void {
    const leased: FileInUse[] = [];
    const deadline = performance.now() + CLOSE_WAIT_MS;
    try {
      for (const [name, listed] of batch) {
        swept.entries.set(name, null);
        const file = this.#opener.open(swept.path, name);
        if (typeof file === "string") continue;
        const opened = { path: join(swept.path, name), file, listed, swept };
        const waits = !isBefore(listed, this.#settings.timestamp) && mayClose(opened.path);
        let writers = "some" as WriteState;
        const hasNone = (): boolean => {
          writers = this.#opener.lockOutWriters(file, swept.path, name);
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

  /** Enters the copy of a file in the result. */
  record({ path, file, swept }: FileInUse, isCacheable: boolean): void {
    const { name: copy, stat } = this.#copies.of(path) as Copy;
    const entry = fileEntry(nameOf(path), readMetadata(file, stat), { ...EMPTY_CONTENT, size: stat.size });
    swept.entries.set(nameOf(path), { entry, stat, copy, isCacheable });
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
