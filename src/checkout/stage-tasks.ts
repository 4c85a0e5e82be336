/** The jobs that build entries in a staging directory, which nobody else can reach. */
import { ftruncateSync } from "node:fs";
import { metadataOf } from "../capture/metadata.js";
import { Opener, type Origin } from "../capture/opener.js";
import { Cursor, isGone, type Place } from "../capture/place.js";
import { shortfall } from "../capture/shortfalls.js";
import {
  type CacheRecord,
  decodeRecord,
  encodeRecord,
  isRecent,
  matches,
  type Observed,
  observe,
  type Stamp,
  withDoubt,
} from "../capture/stat-cache.js";
import { SMALL_FILE_BYTES } from "../capture/unread.js";
import type { AreaKey, ShortfallRow } from "../catalog/directories.js";
import { type Name, nameOf, type Path, parentOf, ROOT, toText } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import { type Extent, piecesOf, wrongLength } from "../layers/content.js";
import {
  EMPTY_CONTENT,
  type Entry,
  type FileEntry,
  fileEntry,
  PLAIN_DIRECTORY,
  type Time,
  treeOf,
} from "../layers/entry.js";
import { NO_HASH } from "../objects/object.js";
import { writeFully } from "../platform/disk.js";
import { type Directory, type File, sameVersion, using, type Writers } from "../platform/files.js";
import { closeSparingLocks } from "../platform/host-locks.js";
import { type Context, type StoreTask, task } from "../storage/context.js";
import { creationFailure } from "./collisions.js";
import { Copier } from "./file-bytes.js";
import { applyEntry, attempt, type Policy } from "./metadata.js";

/** A directory whose files are copied, in place of stored content. */
interface CopySource {
  origin: Origin;
  key: AreaKey;
  /** Taken before anything was copied. */
  stamp: Stamp;
  /** Its one word is set to cancel. */
  cancel: SharedArrayBuffer;
}

export interface Site {
  staging: Place;
  policy: Policy;
  source?: CopySource;
  /** From the host's `keptInodes`, as of each job. */
  kept?: string[];
}

export interface Item {
  /** Where it will be in the workspace, and where it is built. */
  path: Path;
  at: Path;
  entry: Entry;
  isWhiteout?: true;
  /** In place of its own mtime. */
  touchedAt?: Time;
  /** A file in the staging directory that has its bytes already, and the metadata to give it. */
  ready?: { at: Path; entry: Entry };
}

/** What overlayfs takes to mean that a path is gone. */
export function whiteoutAt(path: Path): Item {
  const entry = {
    type: "char-device",
    name: nameOf(path),
    link: ROOT,
    ...PLAIN_DIRECTORY,
    major: 0,
    minor: 0,
  } as const;
  return { path, at: path, entry, isWhiteout: true };
}

export interface StageOutput {
  shortfalls: ShortfallRow[];
  records: [Path, Uint8Array][];
}

export interface JobOutput extends StageOutput {
  /** The files of a source that were not at rest. They may be missing, or torn. */
  inUse: Path[];
}

/** The names in a directory, and which of them are directories. */
function shapeOf({ children }: Observed): string {
  return JSON.stringify(children.map(([name, stat]) => (stat ? name : `${name}/`)).sort());
}

class Builder {
  readonly output: JobOutput = { shortfalls: [], records: [], inUse: [] };
  readonly context: Context;
  readonly site: Site;
  readonly staging: Cursor;
  readonly #copier = new Copier();
  #source: Opener | undefined;

  constructor(context: Context, site: Site) {
    this.context = context;
    this.site = site;
    this.staging = new Cursor(context, site.staging);
  }

  close(): void {
    this.#source?.close();
    this.staging.close();
  }

  #opener({ origin }: CopySource): Opener {
    this.#source ??= new Opener(this.context, origin, this.site.kept);
    return this.#source;
  }

  parentOf({ at }: Item): Directory {
    return this.staging.at(parentOf(at));
  }

  apply(inode: Parameters<typeof applyEntry>[0], { path, entry, touchedAt }: Item): void {
    const row = applyEntry(inode, path, entry, this.site.policy, { touchedAt });
    if (row) this.output.shortfalls.push(row);
  }

  createFile(item: Item): File {
    // With the final permissions, where that is safe, the common file needs no chmod.
    return this.parentOf(item).createFile(nameOf(item.at), (item.entry.mode & 0o777) | 0o600);
  }

  /** Returns a promise only for a file that needs one: most are one chunk. */
  write(item: Item): Promise<void> | undefined {
    const { entry } = item;
    if (item.isWhiteout) this.parentOf(item).createNode(nameOf(item.at), "char-device", 0, 0);
    else if (entry.type !== "file") this.#writeSpecial(item);
    else if (item.ready) this.#moveIn(item, item.ready);
    else if (this.site.source) this.#copy(item, this.site.source);
    else if (entry.listed) return this.#writeListed(item, entry);
    else {
      const bytes = entry.size > 0 ? this.#chunk({ hash: entry.hash, length: entry.size }) : undefined;
      using(this.createFile(item), (file) => {
        if (bytes) writeFully(file.descriptor, bytes, 0);
        this.apply(file, item);
      });
    }
    return undefined;
  }

  /** Good until the next one is read, so it must be written before any pause. */
  #chunk({ hash, length }: Extent): Uint8Array {
    const bytes = this.context.chunks.read(hash, length);
    if (bytes.length !== length) throw wrongLength();
    return bytes;
  }

  async #writeListed(item: Item, entry: FileEntry): Promise<void> {
    const file = this.createFile(item);
    try {
      if ((await this.writeRange(file, entry, 0, entry.size)) < entry.size)
        ftruncateSync(file.descriptor, entry.size);
      this.apply(file, item);
    } finally {
      file.close();
    }
  }

  /** Zeros are left as holes. Returns where the last data ended. */
  async writeRange(file: File, entry: FileEntry, start: number, end: number): Promise<number> {
    let written = start;
    const { objects, pace } = this.context;
    for await (const { offset, length, extent, skip } of piecesOf(objects, entry, start, end)) {
      if (extent.hash === NO_HASH) continue;
      if (pace.due) await pace.breathe();
      writeFully(file.descriptor, this.#chunk(extent).subarray(skip, skip + length), offset);
      written = offset + length;
    }
    return written;
  }

  #writeSpecial(item: Item): void {
    const { entry, path } = item;
    const [parent, name] = [this.parentOf(item), nameOf(item.at)];
    if (entry.type === "symlink") parent.createSymlink(name, entry.target);
    else if (entry.type !== "file" && entry.type !== "directory") {
      const { major, minor } = entry.type === "fifo" ? { major: 0, minor: 0 } : entry;
      const withheld = entry.type !== "fifo" && !this.site.policy.trusted;
      const wouldHide = this.site.policy.marks && entry.type === "char-device" && major + minor === 0;
      if (withheld || wouldHide || !attempt(() => parent.createNode(name, entry.type, major, minor))) {
        this.output.shortfalls.push(shortfall(path, entry, undefined, withheld));
        return;
      }
    }
    using(parent.openInode(name), (inode) => this.apply(inode, item));
  }

  #copy(item: Item, source: CopySource): void {
    const [opener, directory, name] = [this.#opener(source), parentOf(item.path), nameOf(item.path)];
    const from = opener.keptAt(directory, name) ? "in-use" : opener.open(directory, name);
    if (from === "gone") return;
    if (typeof from === "string") return void this.output.inUse.push(item.path);
    let writers: Writers = "unknown";
    try {
      writers = opener.lockOutWriters(from, directory, name);
      const stat = from.stat();
      const isSmall = stat.size <= SMALL_FILE_BYTES;
      if (stat.type !== "file" || writers === "some" || isRecent(stat, source.stamp, isSmall && writers === "none"))
        return void this.output.inUse.push(item.path);
      if (!isSmall) from.admitWriters();
      using(this.createFile({ ...item, entry: { ...item.entry, mode: stat.mode } }), (to) => {
        this.#copier.copy(from, to, stat.size, new Int32Array(source.cancel));
        this.apply(to, { ...item, entry: fileEntry(item.entry.name, metadataOf(from, stat), EMPTY_CONTENT) });
      });
      if (!isSmall) writers = from.lockOutWriters();
      if (!sameVersion(from.stat(), stat)) this.output.inUse.push(item.path);
    } finally {
      closeSparingLocks(from, writers);
    }
  }

  #moveIn(item: Item, { at, entry }: NonNullable<Item["ready"]>): void {
    using(this.staging.root.openDirectory(parentOf(at)), (copies) =>
      copies.move(nameOf(at), this.parentOf(item), nameOf(item.at)),
    );
    using(this.parentOf(item).openFile(nameOf(item.at), "write"), (file) => this.apply(file, { ...item, entry }));
  }

  record(
    directory: Directory,
    { path, entry, outline, shared }: UnfinishedItem,
    stamp: Stamp,
    rules: string,
  ): void {
    const { source } = this.site;
    const observed = observe(directory, directory.list(), stamp);
    const known = source
      ? this.#sourceRecord(path, observed, source)
      : { rules, tree: treeOf(entry).hash, outline, uncovered: [] };
    if (!known) return;
    const listing = shared.size > 0 ? withDoubt(observed.listing, shared) : observed.listing;
    this.output.records.push([path, encodeRecord({ ...known, version: "", listing })]);
  }

  /**
   * The record of the directory that `copy` was made from, if that has not changed since before the copy. Its stats
   * vouch for the files that it has now, but not for a name that has come or gone in between.
   */
  #sourceRecord(path: Path, copy: Observed, from: CopySource): CacheRecord | undefined {
    const record = decodeRecord(this.context.catalog.directories.cached(from.key, path));
    if (!record || from.origin.mapped.some((mapped) => parentOf(mapped) === path)) return undefined;
    try {
      const source = using(this.#opener(from).cursor.root.openDirectory(path), (open) =>
        observe(open, open.list(), from.stamp),
      );
      return matches(record, source) && shapeOf(source) === shapeOf(copy) ? record : undefined;
    } catch (error) {
      if (isGone(error)) return undefined;
      throw error;
    }
  }
}

type StageTask<Each, Shared = unknown> = StoreTask<{ site: Site; items: Each[] } & Shared, JobOutput>;

/** A task that does one thing to each of its items, and names the item in any error. */
function stageTask<Each extends Item, Shared = unknown>(
  name: string,
  build: (builder: Builder, item: Each, shared: Shared) => Promise<unknown> | undefined,
): StageTask<Each, Shared> {
  return task(name, async (context, input) => {
    const builder = new Builder(context, input.site);
    try {
      for (const item of input.items) {
        try {
          const pending = build(builder, item, input);
          if (pending) await pending;
        } catch (error) {
          if (errnoOf(error) !== "EEXIST") throw failure(error, "write", toText(item.path));
          throw creationFailure(error, () => builder.parentOf(item), item.path);
        }
      }
      return builder.output;
    } finally {
      builder.close();
    }
  });
}

/** Makes what several jobs will fill: directories, and large files as one hole. */
export const createEmpty = stageTask("createEmpty", (builder, item) => {
  const { entry } = item;
  if (entry.type === "file") using(builder.createFile(item), (file) => ftruncateSync(file.descriptor, entry.size));
  else builder.parentOf(item).createDirectory(nameOf(item.at), (entry.mode & 0o755) | 0o700);
  return undefined;
});

export const writeEntries = stageTask("writeEntries", (builder, item) => builder.write(item));

export const writeRanges = stageTask<Item & { start: number; end: number }>(
  "writeRanges",
  async (builder, item) => {
    const file = builder.parentOf(item).openFile(nameOf(item.at), "write");
    try {
      await builder.writeRange(file, item.entry as FileEntry, item.start, item.end);
    } finally {
      file.close();
    }
  },
);

/** Another name for something in the staging directory or, if `place` says so, in the workspace. */
export interface LinkItem extends Item {
  original: { place?: Place; at: Path };
}

export const writeLinks = stageTask<LinkItem>("writeLinks", (builder, item) => {
  const { place, at } = item.original;
  try {
    using(new Cursor(builder.context, place ?? builder.site.staging), (from) =>
      builder.parentOf(item).createLink(nameOf(item.at), from.at(parentOf(at)), nameOf(at)),
    );
    return undefined;
  } catch (error) {
    if (!isGone(error)) throw error;
    return builder.write(item);
  }
});

export interface UnfinishedItem extends Item {
  /** Of a directory that comes from a stored tree. */
  outline: Entry[];
  /** Its names for files of the workspace, which anyone may have written since they were captured. */
  shared: Set<Name>;
}

/** Gives directories and large files their metadata, once all is in them, and makes the directories' cache records. */
export const finishEntries = stageTask<UnfinishedItem, { stamp: Stamp; fingerprint: string | undefined }>(
  "finishEntries",
  (builder, item, { stamp, fingerprint }) => {
    const { path, at, entry } = item;
    if (entry.type !== "directory") {
      using(builder.parentOf(item).openFile(nameOf(at), "write"), (file) => builder.apply(file, item));
      return undefined;
    }
    using(builder.staging.root.openDirectory(at), (directory) => {
      if (fingerprint !== undefined) builder.record(directory, item, stamp, fingerprint);
      if (path !== ROOT) builder.apply(directory, item);
    });
    return undefined;
  },
);
