/** Has the helper process copy what was in use during a scan, and puts that in the place of what the scan found. */
import type { LongCall } from "../../api/common.js";
import { quote, VarveError } from "../../errors.js";
import { readDirectory } from "../../layers/directory.js";
import {
  comparePaths,
  join,
  type Name,
  namesOf,
  type Path,
  ROOT,
  Scope,
  toText,
} from "../../layers/encoding/paths.js";
import { EMPTY_TREE, type Entry, type Metadata, type Tree, treeOf } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import { versionKey } from "../../platform/files.js";
import type { Storage } from "../../store/storage.js";
import type { DirectoryHandle } from "../directory.js";
import type { Findings, ScanSettings } from "../scan/findings.js";
import { entriesNamed } from "../scan/subset.js";
import { copyInUse, type InUseCopy, type ProcessInfo } from "./consistent-copy.js";
import type { RescannedDirectory, RescannedEntry } from "./rescan.js";

/** More are needed only if directories are renamed all the time. */
const MAX_REQUESTS = 5;
const MAX_NAMED = 3;

/** What to do about files that are in use. */
export interface InUsePolicy {
  /** False if the host holds the writers still itself. */
  holds: boolean;
  allowUnstable: boolean;
}

/** A host that passes `freeze` is in charge, and what changes all the same is only listed. */
export function inUsePolicy({
  freeze,
  allowUnstable = false,
}: {
  freeze?: unknown;
  allowUnstable?: boolean;
}): InUsePolicy {
  return { holds: !freeze, allowUnstable: allowUnstable || Boolean(freeze) };
}

/** The outcome of a scan, as a layer over the tree that it was compared with. */
export interface Scanned {
  settings: ScanSettings;
  base: Tree;
  layer: Layer;
  findings: Findings;
}

/** For a message. */
export function describeUse(
  paths: readonly string[],
  processes: readonly ProcessInfo[],
): [files: string, by: string] {
  const some = (items: readonly string[]): string =>
    items.slice(0, MAX_NAMED).join(", ") +
    (items.length > MAX_NAMED ? ` and ${items.length - MAX_NAMED} more` : "");
  const names = processes.map(({ pid, command }) => `${quote(command)} (pid ${pid})`);
  return [some(paths.map(quote)), some(names) || "a process that this user cannot see"];
}

function unstableFiles({ unstable, processes }: InUseCopy, { key }: ScanSettings): VarveError {
  const paths = unstable.sort(comparePaths).map(toText);
  const [files, by] = describeUse(paths, processes);
  const message = `Cannot read ${files} at one instant: ${by} keeps writing, and cannot be held still. Try again, stop the writer, or pass freeze and thaw; allowUnstable takes the files as they are read.`;
  return new VarveError("WORKSPACE_BUSY", message, { reason: "unstable", area: key.area, paths, processes });
}

export class Recopy {
  /** Each path that may no longer be as the scan saw it; null if it is gone. */
  readonly found = new Map<Path, RescannedEntry | null>();
  /** The directories that were added, or took the place of something else. */
  readonly added = new Set<Path>();
  readonly directories = new Map<Path, Metadata>();
  readonly unstable: Path[] = [];
  readonly #storage: Storage;
  readonly #scanned: Scanned;

  private constructor(storage: Storage, scanned: Scanned) {
    this.#storage = storage;
    this.#scanned = scanned;
  }

  /** Changes the layer and the findings. The regular files that it puts in the layer have their bytes in `copies`. */
  static async make(
    storage: Storage,
    scanned: Scanned,
    request: { paths: Path[]; copies: DirectoryHandle },
    { holds, allowUnstable, signal }: InUsePolicy & LongCall,
  ): Promise<Recopy> {
    const { settings } = scanned;
    const recopy = new Recopy(storage, scanned);
    for (let { paths } = request, count = 1; paths.length > 0; count++) {
      const copy = await storage.helpers.run(copyInUse, { ...request, settings, paths, holds }, signal);
      const missed = await recopy.#apply(copy);
      if (count === MAX_REQUESTS) copy.unstable.push(...missed.splice(0));
      if (copy.unstable.length > 0 && !allowUnstable) throw unstableFiles(copy, settings);
      recopy.unstable.splice(0, Number.POSITIVE_INFINITY, ...copy.unstable);
      // All is asked for again, since it must come from one instant.
      paths = missed.length > 0 ? [...paths, ...missed] : [];
    }
    recopy.#updateFindings();
    return recopy;
  }

  /** The layer of a directory, and the stored directory under it. Undefined if the layer makes no directory there. */
  async #directoryAt(path: Path): Promise<{ layer: Layer | undefined; tree: Tree } | undefined> {
    let layer: Layer | undefined = this.#scanned.layer;
    let tree = this.#scanned.base;
    for (const name of namesOf(path)) {
      const edit: ReturnType<Layer["get"]> = layer?.get(name);
      const stored = (await entriesNamed(this.#storage.objects.recent, tree, [name])).get(name);
      if (edit === undefined ? stored?.type !== "directory" : !(edit instanceof Layer)) return undefined;
      layer = edit as Layer | undefined;
      tree = layer?.opaque ? EMPTY_TREE : treeOf(stored);
    }
    return { layer, tree };
  }

  /** The type of each thing that the layer leaves in a directory. */
  async #typesIn(path: Path): Promise<Map<Name, Entry["type"]>> {
    const { layer, tree = EMPTY_TREE } = (await this.#directoryAt(path)) ?? {};
    const stored = await readDirectory(this.#storage.objects.recent, tree);
    const types = new Map(stored.map(({ name, type }) => [name, type]));
    for (const [name, edit] of layer?.edits() ?? []) {
      if (edit) types.set(name, edit instanceof Layer ? "directory" : edit.type);
      else types.delete(name);
    }
    return types;
  }

  #set(path: Path, found: RescannedEntry | null): void {
    this.#scanned.layer.set(path, found?.entry ?? null);
    this.found.set(path, found);
  }

  async #addDirectory(path: Path, metadata: Metadata, isSwept: boolean): Promise<void> {
    const isThere = await this.#directoryAt(path);
    if (isThere && !isSwept) return;
    if (!isThere) this.added.add(path);
    if (!isThere) this.found.delete(path);
    this.#scanned.layer.at(path).metadata = metadata;
    this.directories.set(path, metadata);
  }

  /** Returns what is on disk and was seen by neither the scan nor the helper: the content of a renamed directory. */
  async #apply({ directories, ancestors }: InUseCopy): Promise<Path[]> {
    const swept = new Map(directories.map((directory) => [directory.path, directory]));
    const missed: Path[] = [];
    for (const path of [...new Set([...ancestors.keys(), ...swept.keys()])].sort(comparePaths)) {
      const directory = swept.get(path);
      const metadata = directory ? directory.metadata : ancestors.get(path);
      if (metadata) await this.#addDirectory(path, metadata, directory !== undefined);
      if (directory && (await this.#directoryAt(path)))
        for (const name of await this.#edit(directory, swept)) missed.push(name);
      await this.#storage.context.timeSlice.yieldIfOver();
    }
    return missed;
  }

  async #edit(directory: RescannedDirectory, swept: ReadonlyMap<Path, unknown>): Promise<Path[]> {
    const { path, entries, leftOut, names, subdirectories } = directory;
    for (const [name, found] of entries) this.#set(join(path, name), found);
    for (const [name, reason] of leftOut) this.#scanned.findings.leftOut.push([join(path, name), reason]);
    if (!names) return [];
    const present = new Set([...names, ...(subdirectories ?? [])]);
    const types = await this.#typesIn(path);
    const { hasShortfalls, key } = this.#scanned.settings;
    for (const [name, type] of types) {
      if (present.has(name) || swept.has(join(path, name)) || (type === "directory" && !subdirectories)) continue;
      // What a checkout could not make is in the trees, and not on disk.
      const shortfall = hasShortfalls ? this.#storage.catalog.directories.unappliedAt(key, path, name) : undefined;
      if (!shortfall || shortfall.got) this.#set(join(path, name), null);
    }
    const unknown = [...present].filter((name) => !types.has(name) && !entries.has(name));
    return unknown.map((name) => join(path, name)).filter((child) => !swept.has(child));
  }

  /** Whether what the scan found at a path is out of date, since that or a directory above it has been replaced. */
  get replaced(): Scope {
    return new Scope([...this.found.keys(), ...this.added]);
  }

  #updateFindings(): void {
    const { findings } = this.#scanned;
    const { replaced } = this;
    const markers = new Map(findings.linked.map(({ path, link }) => [path, link]));
    findings.linked = findings.linked.filter(({ path }) => !replaced.includes(path));
    findings.records = findings.records.filter(([path]) => !replaced.includes(path));
    findings.leftOut = findings.leftOut.filter(([path]) => !this.found.get(path));
    for (const [path, found] of this.found) {
      if (!found) findings.edits.push([path, null]);
      else if (found.stat.links > 1)
        findings.linked.push({ path, version: versionKey(found.stat), link: markers.get(path) ?? ROOT });
    }
  }
}
