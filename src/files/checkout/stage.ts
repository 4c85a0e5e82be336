/** Builds entries in a staging directory. */

import type { LongCall } from "../../api/common.js";
import { failure } from "../../errors.js";
import { piecesOf } from "../../layers/content.js";
import { walkTree } from "../../layers/diff.js";
import {
  join,
  MAX_DEPTH,
  nameOf,
  type Path,
  parentOf,
  ROOT,
  Scope,
  tooDeep,
  toText,
} from "../../layers/encoding/paths.js";
import type { Entry, FileEntry } from "../../layers/entry.js";
import { NO_HASH, type ObjectSource } from "../../layers/packs/object.js";
import { using } from "../../platform/files.js";
import { closeUnlocked } from "../../platform/host-locks.js";
import { meter } from "../../platform/progress.js";
import { batches, TaskGroup } from "../../platform/task-group.js";
import type { UnappliedRow } from "../../store/catalog/directories.js";
import type { Storage } from "../../store/storage.js";
import { Cursor, unlessGone } from "../directory.js";
import { erasePaths } from "../erase.js";
import { FILE_COST } from "../scan/file-batches.js";
import { inOutline } from "../scan/index-file.js";
import { type BuiltDirectory, recordDirectories } from "./index-records.js";
import type { LinkItem, StageItem, StageOutput, StageTarget } from "./items.js";
import { type Chunk, Materializer } from "./materialize.js";
import { type Relocate, relocateFiles } from "./relocate.js";

/** Creating a file costs several times what reading one does. */
const ENTRY_COST = 8 * FILE_COST;
/**
 * A job decompresses each frame once, so larger jobs waste less time on files whose content is in much earlier
 * frames.
 */
const JOB_COST = 48 * 1024 * 1024;
/** The job size for a store that is opened without threads. */
const INLINE_COST = 2 * 1024 * 1024;
/** A larger file is written by several jobs. */
const RANGE_BYTES = 8 * 1024 * 1024;

export interface StageRequest {
  target: StageTarget;
  /** Parents come first. An item at the root path stands for the staging directory itself. */
  items: AsyncIterable<StageItem> | Iterable<StageItem>;
  bytes: number;
  /** Where files' extent pages are read from, by default the store. Their chunks always come from the store. */
  objects?: ObjectSource;
  /**
   * The fingerprint of the rules that the stored directories were captured under. Without it, no index records are
   * made.
   */
  fingerprint?: string;
  /** Finds a file that stays in the workspace, and that this member of a hard-link group should be linked to. */
  findOriginal?: (
    entry: Entry,
  ) => Promise<{ original: LinkItem["original"]; unapplied?: UnappliedRow } | undefined>;
  relocate?: Relocate;
  /** Source paths that are known to be in use before the copy starts. */
  inUse?: Path[];
  /** For a copy: copies the files that were in use again, and passes `finish` the items to build instead. */
  recopy?: (inUse: Path[], finish: (update: StagedUpdate) => Promise<void>) => Promise<void>;
}

export interface StagedUpdate {
  /** The complete, updated list of items. */
  items: StageRequest["items"];
  /** Whatever was built at or below these paths is out of date. */
  replaced: Path[];
}

/** Yields each item and, for a stored directory, everything below it. */
export async function* withContent(objects: ObjectSource, tops: Iterable<StageItem>): AsyncGenerator<StageItem> {
  for (const top of tops) {
    yield top;
    if (top.entry.type !== "directory") continue;
    const skip = top.path === ROOT ? 0 : top.path.length + 1;
    for await (const { path, after } of walkTree(objects, top.entry.tree, top.path)) {
      if (path.length > MAX_DEPTH && path.split("/").length > MAX_DEPTH) throw tooDeep(path);
      yield { path, at: top.at === top.path ? path : join(top.at, path.slice(skip) as Path), entry: after };
    }
  }
}

/** The members of a hard-link group agree in everything but the name, unless the snapshot was forged. */
function groupKey({ name, ...inode }: Entry): string {
  return JSON.stringify(Object.entries(inode).sort(([a], [b]) => (a < b ? -1 : 1)));
}

interface Group {
  original: LinkItem["original"];
  /**
   * The final path of a staged original. An original that is already in the workspace has its unapplied metadata
   * here instead.
   */
  path?: Path;
  unapplied?: UnappliedRow;
}

class Stager {
  readonly materializer: Materializer;
  readonly #storage: Storage;
  readonly #objects: ObjectSource;
  readonly #request: StageRequest;
  readonly #call: LongCall;
  readonly #jobCost: number;
  readonly #rangeBytes: number;
  readonly #advance: (bytes: number) => void;
  readonly #groups = new Map<string, Group>();
  readonly #links: [LinkItem, Group][] = [];
  /** Directories, and the files that are written in ranges. */
  readonly #unfinished = new Map<Path, BuiltDirectory>();
  #lacksGit = true;

  constructor(storage: Storage, request: StageRequest, call: LongCall) {
    this.#objects = request.objects ?? storage.objects;
    this.materializer = new Materializer(storage, this.#objects, request.target, call.signal);
    this.materializer.inUse.push(...(request.inUse ?? []));
    this.#storage = storage;
    this.#request = request;
    this.#call = call;
    this.#jobCost = storage.nativeJobs.threads > 0 ? JOB_COST : INLINE_COST;
    this.#rangeBytes = Math.min(RANGE_BYTES, this.#jobCost);
    this.#advance = meter(call, "write", "bytes", request.bytes);
  }

  /** Returns true if the item is an additional name of an inode, and so must wait until the original exists. */
  async #deferLink(item: StageItem, exists: boolean): Promise<boolean> {
    const key = groupKey(item.entry);
    const group = this.#groups.get(key) ?? (await this.#request.findOriginal?.(item.entry));
    this.#groups.set(key, group ?? { original: { at: item.at }, path: item.path });
    if (exists) return false;
    if (group) this.#links.push([{ ...item, original: group.original }, group]);
    if (group?.original.handle) this.#unfinished.get(parentOf(item.at))?.shared.add(nameOf(item.at));
    return group !== undefined;
  }

  async write(items = this.#request.items, isBuilt?: (item: StageItem) => boolean): Promise<void> {
    await TaskGroup.run(this.#storage.nativeJobs.width, this.#call.signal, (jobs) =>
      this.#write(jobs, items, isBuilt),
    );
    if (this.#request.target.source) await this.#replaceMissingOriginals();
  }

  /**
   * A file may be deleted from the source before it is copied. The next name of its inode is then copied instead.
   */
  async #replaceMissingOriginals(): Promise<void> {
    const isStaged = (at: Path): boolean =>
      using(new Cursor(this.#request.target.staging), (staging) =>
        unlessGone(() => staging.at(parentOf(at)).statOf(nameOf(at))),
      ) !== undefined;
    const present = new Set<Group>();
    for (const [item, group] of this.#links.splice(0)) {
      if (present.has(group) || isStaged(group.original.at)) {
        present.add(group);
        this.#links.push([{ ...item, original: group.original }, group]);
      } else {
        Object.assign(group, { original: { at: item.at }, path: item.path });
        await this.materializer.create([item]);
      }
      await this.#storage.context.timeSlice.yieldIfOver();
    }
  }

  /**
   * Deletes what is out of date, and builds what is then missing. Hard links are always created later, in `finish`.
   */
  async rewrite({ items, replaced }: StagedUpdate): Promise<void> {
    const { builder } = this.materializer;
    const stale = new Scope(replaced);
    const [directories, links] = [new Set(this.#unfinished.keys()), new Set(this.#links.map(([{ at }]) => at))];
    const isBuilt = ({ at, entry }: StageItem): boolean =>
      !stale.includes(at) && (entry.type === "directory" ? directories.has(at) : !links.has(at));
    await erasePaths(this.#storage, this.#request.target.staging, replaced);
    builder.unapplied = builder.unapplied.filter(({ path }) => !stale.includes(path));
    this.#unfinished.clear();
    this.#groups.clear();
    this.#links.length = 0;
    await this.write(items, isBuilt);
  }

  async #write(jobs: TaskGroup, all: StageRequest["items"], isBuilt?: (item: StageItem) => boolean): Promise<void> {
    let empty: StageItem[] = [];
    let whole: StageItem[] = [];
    const large: StageItem[] = [];
    let cost = 0;
    // The walk continues while directories are created. Each job waits for the directories of the earlier jobs.
    let reserved: Promise<void> = Promise.resolve();
    const flush = async (): Promise<void> => {
      const [first, items] = [empty, whole];
      [empty, whole, cost] = [[], [], 0];
      await jobs.start(async () => {
        reserved = reserved.then(() => this.materializer.reserve(first));
        await reserved;
        await this.materializer.create(items);
        this.#advance(items.reduce((sum, { entry }) => sum + (entry.type === "file" ? entry.size : 0), 0));
      });
    };

    for await (const item of all) {
      const { at, entry } = item;
      const parent = at === ROOT ? undefined : this.#unfinished.get(parentOf(at));
      if (parent && inOutline(entry)) parent.outline.push(entry);
      if (entry.name === ".git" || entry.name === "HEAD") this.#lacksGit = false;
      const exists = isBuilt?.(item) ?? false;
      if (entry.link && (await this.#deferLink(item, exists))) continue;
      const size = entry.type === "file" ? entry.size : 0;
      const inRanges = size > this.#rangeBytes && !this.#request.target.source;
      if (entry.type === "directory" || inRanges)
        this.#unfinished.set(at, { ...item, outline: [], shared: new Set() });
      if (exists) continue;
      if (at !== ROOT) (entry.type === "directory" || inRanges ? empty : whole).push(item);
      if (inRanges) large.push(item);
      cost += ENTRY_COST + (inRanges ? 0 : size);
      if (cost >= this.#jobCost) await flush();
    }
    await flush();
    await reserved;
    for (const item of large) await this.#writeInRanges(jobs, item, item.entry as FileEntry);
  }

  /** Ranges are sized by the data in them, since a file may be mostly holes. */
  async #writeInRanges(jobs: TaskGroup, item: StageItem, file: FileEntry): Promise<void> {
    let [start, cost, chunks] = [0, 0, [] as Chunk[]];
    const writeUpTo = (end: number): Promise<void> => {
      const range = { start, end, chunks };
      [start, cost, chunks] = [end, 0, []];
      return jobs.start(async () => {
        await this.materializer.fill(item, range);
        this.#advance(range.end - range.start);
      });
    };
    try {
      for await (const { offset, length, extent } of piecesOf(this.#objects, file)) {
        if (cost >= this.#rangeBytes) await writeUpTo(offset);
        if (extent.hash === NO_HASH) continue;
        chunks.push({ offset, length, hash: extent.hash });
        cost += FILE_COST + length;
      }
    } catch (error) {
      throw failure(error, "write", toText(item.path));
    }
    await writeUpTo(file.size);
  }

  #each<Each>(items: Iterable<Each>, work: (batch: Each[]) => Promise<void>): Promise<void> {
    return TaskGroup.each(
      this.#storage.nativeJobs.width,
      this.#call.signal,
      batches(items, this.#jobCost / ENTRY_COST),
      work,
    );
  }

  async finish(): Promise<StageOutput> {
    const { materializer } = this;
    const { target, fingerprint } = this.#request;
    await this.#each(
      this.#links.map(([item]) => item),
      async (items) => materializer.create(await materializer.builder.writeLinks(items)),
    );

    const all = [...this.#unfinished.values()];
    const directories = all.filter(({ entry }) => entry.type === "directory");
    const needMetadata = all
      .filter(({ path }) => path !== ROOT)
      .map(({ outline, shared, ...item }): StageItem => item);
    const isUnreadable = ({ entry }: StageItem): boolean =>
      entry.type === "directory" && (entry.mode & 0o500) !== 0o500;
    await this.#each(
      needMetadata.filter((item) => !isUnreadable(item)),
      (items) => materializer.finish(items),
    );
    const makesRecords = fingerprint !== undefined && directories.length > 0;
    const records = makesRecords ? await recordDirectories(this.#storage, target, directories, fingerprint) : [];
    // Directories that their owner cannot read get their metadata last, deepest first.
    await materializer.builder.applyMetadata(needMetadata.filter(isUnreadable).reverse());

    const { unapplied } = materializer.builder;
    const byPath = new Map(this.#links.length > 0 ? unapplied.map((row) => [row.path, row]) : []);
    for (const [{ path }, group] of this.#links) {
      const row = group.path === undefined ? group.unapplied : byPath.get(group.path);
      if (row && !byPath.has(path)) unapplied.push({ ...row, path });
    }
    this.#advance(this.#request.bytes);
    return { unapplied, records, lacksGit: this.#lacksGit };
  }
}

export async function stage(storage: Storage, request: StageRequest, call: LongCall): Promise<StageOutput> {
  const stager = new Stager(storage, request, call);
  const { inUse } = stager.materializer;
  try {
    await stager.write();
    const { recopy, relocate, target } = request;
    while (recopy && inUse.length > 0) await recopy(inUse.splice(0), (update) => stager.rewrite(update));
    if (relocate?.files.length) await relocateFiles(storage.context, target.staging, relocate);
    return await stager.finish();
  } finally {
    closeUnlocked();
  }
}
