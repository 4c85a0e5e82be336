/**
 * Uses the helper process to copy the files that were in use during a scan, and updates the scan's results with the
 * copies.
 */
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

/** More requests would be needed only if directories were renamed constantly. */
const MAX_REQUESTS = 5;
const MAX_NAMED = 3;

/** What to do about files that are in use. */
export interface InUsePolicy {
  /** Whether to suspend writers. False if the host freezes them itself. */
  suspendsWriters: boolean;
  allowUnstable: boolean;
}

/**
 * A host that passes `freeze` is responsible for the writers, so files that still change are only listed as
 * unstable.
 */
export function inUsePolicy({
  freeze,
  allowUnstable = false,
}: {
  freeze?: unknown;
  allowUnstable?: boolean;
}): InUsePolicy {
  return { suspendsWriters: !freeze, allowUnstable: allowUnstable || Boolean(freeze) };
}

/** The outcome of a scan, as a layer over the tree that it was compared with. */
export interface Scanned {
  settings: ScanSettings;
  base: Tree;
  layer: Layer;
  findings: Findings;
}

/** Formats the files and their writers for an error message. */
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
  const message = `Cannot read ${files} at one instant: ${by} keeps writing, and cannot be suspended. Try again, stop the writer, or pass freeze and thaw. To accept files that may be torn, pass allowUnstable: true.`;
  return new VarveError("WORKSPACE_BUSY", message, { reason: "unstable", area: key.area, paths, processes });
}

export class Recopy {
  /** Each path that may no longer be as the scan saw it; null if it is gone. */
  readonly found = new Map<Path, RescannedEntry | null>();
  /** The directories that were added, or that replaced a non-directory. */
  readonly added = new Set<Path>();
  readonly directories = new Map<Path, Metadata>();
  readonly unstable: Path[] = [];
  readonly #storage: Storage;
  readonly #scanned: Scanned;

  private constructor(storage: Storage, scanned: Scanned) {
    this.#storage = storage;
    this.#scanned = scanned;
  }

  /**
   * Updates the layer and the findings. The content of the regular files that it adds to the layer is in `copies`.
   */
  static async make(
    storage: Storage,
    scanned: Scanned,
    request: { paths: Path[]; copies: DirectoryHandle },
    { suspendsWriters, allowUnstable, signal }: InUsePolicy & LongCall,
  ): Promise<Recopy> {
    const { settings } = scanned;
    const recopy = new Recopy(storage, scanned);
    for (let { paths } = request, count = 1; paths.length > 0; count++) {
      const copy = await storage.helpers.run(copyInUse, { ...request, settings, paths, suspendsWriters }, signal);
      const missed = await recopy.#apply(copy);
      if (count === MAX_REQUESTS) copy.unstable.push(...missed.splice(0));
      if (copy.unstable.length > 0 && !allowUnstable) throw unstableFiles(copy, settings);
      recopy.unstable.splice(0, Number.POSITIVE_INFINITY, ...copy.unstable);
      // Request all paths again, since they must be copied as of one instant.
      paths = missed.length > 0 ? [...paths, ...missed] : [];
    }
    recopy.#updateFindings();
    return recopy;
  }

  /**
   * Returns a directory's layer and the stored directory under it, or undefined if the path is not a directory once
   * the layer is applied.
   */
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

  /** Returns the type of each entry that a directory has once the layer is applied. */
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

  async #addDirectory(path: Path, metadata: Metadata, isRescanned: boolean): Promise<void> {
    const isThere = await this.#directoryAt(path);
    if (isThere && !isRescanned) return;
    if (!isThere) this.added.add(path);
    if (!isThere) this.found.delete(path);
    this.#scanned.layer.at(path).metadata = metadata;
    this.directories.set(path, metadata);
  }

  /**
   * Returns the paths on disk that neither the scan nor the helper saw, which are the content of renamed
   * directories.
   */
  async #apply({ directories, ancestors }: InUseCopy): Promise<Path[]> {
    const rescanned = new Map(directories.map((directory) => [directory.path, directory]));
    const missed: Path[] = [];
    for (const path of [...new Set([...ancestors.keys(), ...rescanned.keys()])].sort(comparePaths)) {
      const directory = rescanned.get(path);
      const metadata = directory ? directory.metadata : ancestors.get(path);
      if (metadata) await this.#addDirectory(path, metadata, directory !== undefined);
      if (directory && (await this.#directoryAt(path)))
        for (const name of await this.#edit(directory, rescanned)) missed.push(name);
      await this.#storage.context.timeSlice.yieldIfOver();
    }
    return missed;
  }

  async #edit(directory: RescannedDirectory, rescanned: ReadonlyMap<Path, unknown>): Promise<Path[]> {
    const { path, entries, leftOut, names, subdirectories } = directory;
    for (const [name, found] of entries) this.#set(join(path, name), found);
    for (const [name, reason] of leftOut) this.#scanned.findings.leftOut.push([join(path, name), reason]);
    if (!names) return [];
    const present = new Set([...names, ...(subdirectories ?? [])]);
    const types = await this.#typesIn(path);
    const { hasUnapplied, key } = this.#scanned.settings;
    for (const [name, type] of types) {
      if (present.has(name) || rescanned.has(join(path, name)) || (type === "directory" && !subdirectories))
        continue;
      // An entry that a checkout could not create is in the trees, but not on disk.
      const unapplied = hasUnapplied ? this.#storage.catalog.directories.unappliedAt(key, path, name) : undefined;
      if (!unapplied || unapplied.got) this.#set(join(path, name), null);
    }
    const unknown = [...present].filter((name) => !types.has(name) && !entries.has(name));
    return unknown.map((name) => join(path, name)).filter((child) => !rescanned.has(child));
  }

  /** The paths where the scan's findings are out of date, because the path or one of its ancestors was replaced. */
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
