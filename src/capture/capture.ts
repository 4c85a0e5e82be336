/** Turns a directory into a layer over a stored tree, and that into a tree. It never writes in the directory. */
import type { LongCall } from "../api/common.js";
import type { AreaKey, DirectoryUpdate, ShortfallRow } from "../catalog/directories.js";
import { join, type Name, nameOf, type Path, parentOf, ROOT } from "../encoding/paths.js";
import { applyLayer } from "../layers/apply.js";
import { lookup } from "../layers/directory.js";
import { directoryEntry, EMPTY_TREE, type Entry, sameInode, type Tree } from "../layers/entry.js";
import { decodeEntries } from "../layers/entry-codec.js";
import { Layer } from "../layers/layer.js";
import type { Hash } from "../objects/object.js";
import { closeUnlocked } from "../platform/host-locks.js";
import { candidatesIn, rewriteFor } from "../relocate/kinds.js";
import type { Roots } from "../relocate/references.js";
import { leadsOutside } from "../relocate/syntax.js";
import type { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import type { NestedIgnoreFiles } from "./excludes/nested.js";
import { fingerprintOf, type Rules } from "./excludes.js";
import type { Findings, Linked, ScanSettings } from "./findings.js";
import type { Focus } from "./focus.js";
import { linkMarkers } from "./hard-links.js";
import type { InUsePolicy } from "./in-use/amend.js";
import { storeInUse } from "./in-use/store.js";
import { childrenIn, isAsListed, withUnsettled } from "./listing.js";
import { withoutNeedless } from "./needless.js";
import { findMapped } from "./opener.js";
import { type Place, placeOf } from "./place.js";
import { type Doubt, type Read, readFiles } from "./read.js";
import { ReferenceFinder, type Relocation } from "./references.js";
import { scan } from "./scan.js";
import { carryForward } from "./shortfalls.js";
import { isBefore, type Stamp, takeStamp } from "./stamp.js";
import { encodeRecord, type IndexFile, type IndexRecord, inOutline, type UncoveredReason } from "./stat-index.js";
import { Aliases, type Unread } from "./unread.js";

/** With this many files to read, a capture needs a seat among the large calls. */
const MANY_FILES = 1000;

/** What a driver knows of its directory. */
export interface Hints {
  /** Where it may differ from the base. Default: anywhere. */
  focus?: Focus;
  /** A directory on the filesystem that gives the files their times, if that is not its own. */
  clock?: Place;
  /** A directory with the true inodes of those files for which it may show other numbers. */
  inodes?: Place;
}

export interface Source extends Hints {
  place: Place;
  key: AreaKey;
  index?: IndexFile;
  rules: Rules;
  nested?: NestedIgnoreFiles;
  stagingName: string;
  /** Paths to leave out besides those that the rules do. */
  spared?: Path[];
  /** Without it, no references are looked for. */
  relocation?: Relocation;
}

export interface CaptureCall extends LongCall {
  rescan?: boolean;
  /** With a directory for copies. Without this, files that are in use are taken as they are read. */
  inUse?: InUsePolicy & { scratch: string };
  /** Picks the files whose content is of no use to the caller. They are not read, and get a content that matches none. */
  needless?: (run: Unread) => Promise<ReadonlySet<Name>>;
}

export interface Captured {
  tree: Tree;
  /** How the tree was made. */
  over?: { base: Tree; layer: Layer };
  /** What is on disk but not in the tree. */
  uncovered: Map<Path, UncoveredReason>;
  unstable: Path[];
  /** Files whose times do not tell whether they are still as in the tree. */
  unsettled: Path[];
  references?: Roots;
  /** What was written before this is in the tree. Absent if nothing was read. */
  stamp?: Stamp;
  /** For the catalog, along with the draft's objects. */
  update: DirectoryUpdate;
}

export async function scanSettings(
  { context, catalog, layout }: Storage,
  source: Source,
  useIndex: boolean,
): Promise<ScanSettings> {
  const { place, key, rules, stagingName, inodes, clock = place, spared = [] } = source;
  return {
    place,
    key,
    rules,
    stagingName,
    inodes,
    spared,
    ignoreFiles: source.nested?.forScan,
    index: useIndex ? source.index : undefined,
    mapped: await findMapped(context, place, inodes),
    hasShortfalls: catalog.directories.hasShortfalls(key),
    fingerprint: fingerprintOf(context, rules),
    stamp: takeStamp(context, clock),
    storeIdentity: placeOf(layout.root).identity,
  };
}

/** The layer of all that a scan found without reading a file. */
export async function layerOf({ context }: Storage, findings: Findings): Promise<Layer> {
  const layer = new Layer();
  await context.pace.each(findings.directories, ([path, metadata]) => {
    layer.at(path).metadata = metadata;
  });
  await context.pace.each(findings.edits, ([path, entry]) => layer.set(path, entry));
  return layer;
}

/** A directory that has been read. From here on, it no longer matters what happens on disk. */
export class Capture {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #settings: ScanSettings;
  readonly #base: Tree;
  readonly #findings: Findings;
  readonly #layer: Layer;
  /** Files that the stat cache must not vouch for. */
  readonly #doubts = new Map<Path, Doubt>();
  /** Of what was found after the scan, the paths that may name the workspace. */
  readonly #candidates = new Set<Path>();
  #references: ReferenceFinder | undefined;
  /** The shortfalls of names that were added to an inode which has one. */
  readonly #shared: ShortfallRow[] = [];

  private constructor(
    storage: Storage,
    draft: Draft,
    settings: ScanSettings,
    base: Tree,
    findings: Findings,
    layer: Layer,
  ) {
    this.#storage = storage;
    this.#draft = draft;
    this.#settings = settings;
    this.#base = base;
    this.#findings = findings;
    this.#layer = layer;
  }

  static async read(
    storage: Storage,
    draft: Draft,
    source: Source,
    base: Tree,
    call: CaptureCall,
  ): Promise<Capture> {
    const settings = await scanSettings(storage, source, !call.rescan);
    const { place, inodes, mapped, stamp } = settings;
    const reading = { origin: { place, inodes, mapped }, stamp, skipsInUse: call.inUse !== undefined };
    return storage.pool.largeCalls.offer({ signal: call.signal }, async (sit) => {
      const findings = await scan(storage, settings, base, source, call);
      const unread = findings.unread.splice(0);
      if (unread.reduce((sum, { count }) => sum + count, 0) > MANY_FILES) await sit();
      const candidates = source.relocation ? unread.flatMap((run) => candidatesIn(run.directory, run.names)) : [];
      const [aliases, skipped] = [new Aliases(), [] as Read[]];
      const needed = call.needless ? await withoutNeedless(unread, call.needless, skipped) : unread;
      const reads = await readFiles(storage, draft, reading, aliases.firstNames(needed), call);
      const capture = new Capture(storage, draft, settings, base, findings, await layerOf(storage, findings));
      const again = await capture.#recordAll(reads.concat(skipped), aliases);
      await capture.#recordAll(await readFiles(storage, draft, reading, again, call), new Aliases());
      if (call.inUse) await capture.#readInUse(call.inUse, call);
      if (source.relocation) await capture.#findReferences(source.relocation, candidates);
      return capture;
    });
  }

  async #findReferences(relocation: Relocation, files: readonly Path[]): Promise<void> {
    const { context } = this.#storage;
    this.#references = new ReferenceFinder(this.#draft, this.#settings.place, this.#base, relocation);
    const links = this.#findings.edits.filter(
      ([path, entry]) => entry?.type === "symlink" && leadsOutside(path, entry.target),
    );
    for (const path of new Set([...files, ...links.map(([path]) => path), ...this.#candidates])) {
      const entry = this.#layer.get(path);
      const saved = entry && !(entry instanceof Layer) && (await this.#references.check(path, entry));
      if (saved) this.#set(parentOf(path), saved);
      await context.pace.breathe();
    }
    closeUnlocked();
  }

  /** Reads again, and from one instant, whatever was not at rest. */
  async #readInUse(policy: InUsePolicy & { scratch: string }, { signal }: LongCall): Promise<void> {
    const [settings, base, layer, findings] = [this.#settings, this.#base, this.#layer, this.#findings];
    const doubted = [...this.#doubts].filter(([, doubt]) => doubt !== "gone").map(([path]) => path);
    const paths = [...new Set([...doubted, ...findings.unstable])];
    if (paths.length === 0) return;
    const [scanned, request] = [
      { settings, base, layer, findings },
      { paths, scratch: policy.scratch },
    ];
    const amendment = await storeInUse(this.#storage, this.#draft, scanned, request, { ...policy, signal });
    findings.unstable = amendment.unstable;
    for (const [path, metadata] of amendment.directories)
      layer.at(path).metadata = this.#carry(parentOf(path), directoryEntry(nameOf(path), metadata, EMPTY_TREE));
    for (const path of amendment.added) this.#doubts.set(path, "recent");
    const records = new Map(findings.records);
    for (const [path, found] of amendment.found) {
      if (found) this.#set(parentOf(path), found.entry);
      if (found && rewriteFor(path, found.entry.type)) this.#candidates.add(path);
      const record = found?.isSettled && isBefore(found.stat, settings.stamp) && records.get(parentOf(path));
      // So a large database that is open and idle is not read by every snapshot.
      const listed = !record
        ? undefined
        : [...childrenIn(record.listing)].find(({ name }) => name === nameOf(path));
      if (found && listed?.isSettled && isAsListed(listed, found.stat)) this.#doubts.delete(path);
      else this.#doubts.set(path, "recent");
    }
  }

  /** Returns the names that must be read themselves, since their inode's first name was in doubt. */
  async #recordAll(reads: readonly Read[], aliases: Aliases): Promise<Unread[]> {
    const { pace } = this.#storage.context;
    const again: Unread[] = [];
    for (const read of reads) {
      this.#record(read);
      for (const alias of aliases.of(read)) {
        if (read.doubts.length > 0) again.push(alias);
        else
          for (const entry of read.entries.flatMap(decodeEntries))
            this.#set(alias.directory, { ...entry, name: alias.names as Name });
      }
      if (pace.due) await pace.breathe();
    }
    return again;
  }

  #record({ directory, entries, doubts }: Read): void {
    for (const files of entries.filter(({ length }) => length > 0)) {
      if (!this.#settings.hasShortfalls) this.#layer.at(directory).addEncoded(files);
      else for (const entry of decodeEntries(files)) this.#set(directory, entry);
    }
    for (const [name, doubt] of doubts) {
      const path = join(directory, name);
      this.#doubts.set(path, doubt);
      if (doubt === "unstable" || doubt === "replaced") this.#findings.unstable.push(path);
      if (doubt !== "gone" && doubt !== "replaced") continue;
      this.#layer.set(path, null);
      this.#findings.edits.push([path, null]);
    }
  }

  #carry(directory: Path, entry: Entry): Entry {
    const { hasShortfalls, key } = this.#settings;
    const { directories } = this.#storage.catalog;
    return hasShortfalls ? carryForward(entry, directories.shortfallAt(key, directory, entry.name)) : entry;
  }

  #set(directory: Path, entry: Entry): void {
    this.#layer.set(join(directory, entry.name), this.#carry(directory, entry));
  }

  #editAt(path: Path): Entry | null | undefined {
    return this.#layer.get(path) as Entry | null | undefined;
  }

  async #entryAt(path: Path): Promise<Entry | null | undefined> {
    const edit = this.#editAt(path);
    return edit === undefined ? lookup(this.#draft, this.#base, path) : edit;
  }

  async #markLinks(): Promise<void> {
    // A name that changed while we looked may no longer share its inode.
    const linked = this.#findings.linked.map((name) =>
      (this.#doubts.get(name.path) ?? "recent") === "recent" ? name : { ...name, version: undefined },
    );
    if (this.#settings.hasShortfalls) await this.#shareCarried(linkMarkers(linked));
    await this.#dropStrays(linked);
    const markers = linkMarkers(linked);
    for (const { path, link } of linked) {
      const marker = markers.get(path) ?? ROOT;
      const entry = marker === link ? this.#editAt(path) : await this.#entryAt(path);
      if (entry) this.#layer.set(path, { ...entry, link: marker });
    }
  }

  /** The names of an inode are read at different moments, and an import refuses a group whose members disagree. */
  async #dropStrays(linked: readonly Linked[]): Promise<void> {
    const edited = new Set(
      linked.filter(({ path }) => this.#editAt(path) !== undefined).map(({ version }) => version),
    );
    const models = new Map<string, Entry>();
    for (const name of linked) {
      if (name.version === undefined || !edited.has(name.version)) continue;
      const entry = await this.#entryAt(name.path);
      if (entry && sameInode(models.get(name.version) ?? entry, entry)) models.set(name.version, entry);
      else name.version = undefined;
    }
  }

  /** What is carried forward belongs to the inode, so a name that has been added to it must carry it too. */
  async #shareCarried(markers: ReadonlyMap<Path, Path>): Promise<void> {
    const { directories } = this.#storage.catalog;
    const members = [...markers].filter(([, marker]) => marker !== ROOT);
    const carriers = new Map<Path, ShortfallRow>();
    const others = members.filter(([path, marker]) => {
      const row = carriers.has(marker)
        ? undefined
        : directories.shortfallAt(this.#settings.key, parentOf(path), nameOf(path));
      if (row) carriers.set(marker, row);
      return !row;
    });
    for (const [path, marker] of others) {
      const carrier = carriers.get(marker);
      const [model, own] = carrier ? [await this.#entryAt(carrier.path), await this.#entryAt(path)] : [];
      if (!carrier || !model || !own || sameInode(model, own)) continue;
      this.#layer.set(path, { ...model, name: own.name });
      // It may outlive the other name, and what was withheld must stay on record as long as it is carried.
      this.#shared.push({ ...carrier, path });
    }
  }

  /** With `isNextBase`, the records above the changes are made to name the new tree, and not the old. */
  async finish(isNextBase = false): Promise<Captured> {
    // The packs are synced and entered while the tree is built.
    this.#draft.session?.enterAhead();
    await this.#markLinks();
    const { records, unchanged, edits, uncovered, unstable } = this.#findings;
    const byPath = new Map(records);
    const unsaved = new Set<Path>();
    const tree = await applyLayer(this.#draft, this.#base, this.#layer, (path, { hash }, edited) => {
      const above = isNextBase ? unchanged.get(path) : undefined;
      if (above && editsOnlySubdirectories(above, edited)) byPath.set(path, above);
      const record = byPath.get(path);
      if (!record || record.tree === hash) return;
      // Where nothing is stored, the old record, which names a stored directory, is of more use.
      if (this.#draft.session) revise(record, hash, edited);
      else unsaved.add(path);
    });

    const doubts = new Map<Path, Set<Name>>();
    for (const path of this.#doubts.keys())
      doubts.set(parentOf(path), (doubts.get(parentOf(path)) ?? new Set<Name>()).add(nameOf(path)));
    const cache: [Path, Uint8Array][] = [];
    // A file that is only compared may have content that the store has lost, and must then be read again to be stored.
    const mayVouch = this.#draft.session || !this.#storage.catalog.objects.hasLosses();
    await this.#storage.context.pace.each(mayVouch ? byPath : [], ([path, record]) => {
      const names = doubts.get(path);
      if (!unsaved.has(path))
        cache.push([
          path,
          encodeRecord(names ? { ...record, version: "", listing: withUnsettled(record.listing, names) } : record),
        ]);
    });
    const deleted = this.#draft.session
      ? edits.filter(([path, entry]) => !entry && path !== ROOT).map(([path]) => path)
      : [];
    const update = {
      ...this.#settings.key,
      cache,
      uncache: deleted,
      settled: deleted,
      settledBelow: deleted,
      shortfalls: this.#shared,
    };
    const references = await this.#references?.finish(tree);
    const unsettled = [...this.#doubts.keys()];
    return {
      tree,
      over: { base: this.#base, layer: this.#layer },
      uncovered: new Map(uncovered),
      unstable,
      unsettled,
      references,
      stamp: this.#settings.stamp,
      update,
    };
  }
}

function editsOnlySubdirectories({ outline }: IndexRecord, edited: ReadonlyMap<Name, Entry | null>): boolean {
  const known = new Set(outline.filter(({ type }) => type === "directory").map(({ name }) => name));
  return [...edited].every(([name, entry]) => entry?.type === "directory" && known.has(name));
}

function revise(record: IndexRecord, tree: Hash, edited: ReadonlyMap<Name, Entry | null>): void {
  record.tree = tree;
  record.outline = record.outline.filter(({ name }) => !edited.has(name));
  for (const entry of edited.values()) if (entry && inOutline(entry)) record.outline.push(entry);
}
