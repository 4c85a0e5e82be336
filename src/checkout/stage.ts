/** Builds entries in a staging directory, on as many threads as they are worth. */
import type { LongCall } from "../api/common.js";
import { inOutline, takeStamp } from "../capture/stat-cache.js";
import { FILE_COST } from "../capture/unread.js";
import type { ShortfallRow } from "../catalog/directories.js";
import { join, MAX_DEPTH, nameOf, type Path, parentOf, ROOT, Scope, tooDeep, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { piecesOf } from "../layers/content.js";
import { walkTree } from "../layers/diff.js";
import type { Entry, FileEntry } from "../layers/entry.js";
import { NO_HASH, type ObjectSource } from "../objects/object.js";
import { closeUnlocked, keptInodes } from "../platform/host-locks.js";
import { batches, Jobs } from "../platform/jobs.js";
import { meter } from "../platform/progress.js";
import type { StoreTask } from "../storage/context.js";
import type { Storage } from "../storage/storage.js";
import { erasePaths } from "./erase.js";
import { type Relocate, relocateFiles } from "./relocate.js";
import {
  createEmpty,
  finishEntries,
  type Item,
  type JobOutput,
  type LinkItem,
  type Site,
  type StageOutput,
  type UnfinishedItem,
  writeEntries,
  writeLinks,
  writeRanges,
} from "./stage-tasks.js";

/** Creating a file costs several times what reading one does. */
const ENTRY_COST = 8 * FILE_COST;
const JOB_COST = 16 * 1024 * 1024;
const INLINE_COST = 2 * 1024 * 1024;
const HEAVY_COST = 32 * 1024 * 1024;

export interface StageRequest {
  site: Site;
  /** Each directory before its content. One at the root stands for the staging directory itself. */
  items: AsyncIterable<Item> | Iterable<Item>;
  entries: number;
  bytes: number;
  /** Of the rules that the stored directories were captured under. Without it, no cache records are made. */
  fingerprint?: string;
  /** A name in the workspace that stays, and that this member of a hard-link group should share. */
  findOriginal?: (
    entry: Entry,
  ) => Promise<{ original: LinkItem["original"]; shortfall?: ShortfallRow } | undefined>;
  relocate?: Relocate;
  /** Paths of a source that are known to be in use before any is copied. */
  inUse?: Path[];
  /** For a copy of a source: given the files that were in use, says what to build instead. */
  amend?: (inUse: Path[], finish: (amended: Amended) => Promise<void>) => Promise<void>;
}

export interface Amended {
  /** All of them, as they should now be. */
  items: StageRequest["items"];
  /** What has been built at and below these is out of date. */
  replaced: Path[];
}

/** An item and, if it is a stored directory, all below it. */
export async function* withContent(objects: ObjectSource, tops: Iterable<Item>): AsyncGenerator<Item> {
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

/** Members of a group agree in all of this, unless the snapshot was forged. */
function groupKey({ name, ...inode }: Entry): string {
  return JSON.stringify(Object.entries(inode).sort(([a], [b]) => (a < b ? -1 : 1)));
}

interface Group {
  original: LinkItem["original"];
  /** Where the original will be, if it is staged; else what it fell short by. */
  path?: Path;
  shortfall?: ShortfallRow;
}

class Stager {
  readonly output: StageOutput = { shortfalls: [], records: [] };
  readonly inUse: Path[];
  readonly #storage: Storage;
  readonly #request: StageRequest;
  readonly #call: LongCall;
  readonly #heavy: boolean;
  readonly #jobCost: number;
  readonly #advance: (bytes: number) => void;
  readonly #groups = new Map<string, Group>();
  readonly #links: [LinkItem, Group][] = [];
  readonly #unfinished = new Map<Path, UnfinishedItem & { children: number }>();

  constructor(storage: Storage, request: StageRequest, call: LongCall) {
    this.#storage = storage;
    this.#request = request;
    this.inUse = [...(request.inUse ?? [])];
    this.#call = call;
    this.#heavy = request.bytes + ENTRY_COST * request.entries > HEAVY_COST;
    this.#jobCost = this.#heavy && storage.pool.threads > 0 ? JOB_COST : INLINE_COST;
    this.#advance = meter(call, "write", "bytes", request.bytes);
  }

  async #run<Input extends { site: Site }>(
    work: StoreTask<Input, JobOutput>,
    input: Omit<Input, "site">,
    urgent = false,
  ): Promise<void> {
    const job = { ...input, site: { ...this.#request.site, kept: keptInodes() } } as Input;
    const { shortfalls, records, inUse } = await this.#storage.pool.run(work, job, { heavy: this.#heavy, urgent });
    for (const row of shortfalls) this.output.shortfalls.push(row);
    for (const record of records) this.output.records.push(record);
    for (const path of inUse) this.inUse.push(path);
  }

  /** Whether the item is a further name of something, and so must wait until that exists. */
  async #deferLink(item: Item, exists: boolean): Promise<boolean> {
    const key = groupKey(item.entry);
    const group = this.#groups.get(key) ?? (await this.#request.findOriginal?.(item.entry));
    this.#groups.set(key, group ?? { original: { at: item.at }, path: item.path });
    if (exists) return false;
    if (group) this.#links.push([{ ...item, original: group.original }, group]);
    if (group?.original.place) this.#unfinished.get(parentOf(item.at))?.shared.add(nameOf(item.at));
    return group !== undefined;
  }

  write(): Promise<void> {
    return Jobs.run(this.#storage.pool.width, this.#call.signal, (jobs) => this.#write(jobs, this.#request.items));
  }

  /** Deletes what is out of date, and builds what is then missing. Links are made later in any case. */
  async rewrite({ items, replaced }: Amended): Promise<void> {
    const stale = new Scope(replaced);
    const [directories, links] = [new Set(this.#unfinished.keys()), new Set(this.#links.map(([{ at }]) => at))];
    const isBuilt = ({ at, entry }: Item): boolean =>
      !stale.includes(at) && (entry.type === "directory" ? directories.has(at) : !links.has(at));
    await erasePaths(this.#storage, this.#request.site.staging, replaced);
    this.output.shortfalls = this.output.shortfalls.filter(({ path }) => !stale.includes(path));
    this.#unfinished.clear();
    this.#groups.clear();
    this.#links.length = 0;
    await Jobs.run(this.#storage.pool.width, this.#call.signal, (jobs) => this.#write(jobs, items, isBuilt));
  }

  async #write(jobs: Jobs, all: StageRequest["items"], isBuilt?: (item: Item) => boolean): Promise<void> {
    let empty: Item[] = [];
    let whole: Item[] = [];
    let cost = 0;
    const flush = async (): Promise<void> => {
      const [first, items] = [empty, whole];
      [empty, whole, cost] = [[], [], 0];
      if (first.length > 0) await this.#run(createEmpty, { items: first }, true);
      if (items.length === 0) return;
      await jobs.start(async () => {
        await this.#run(writeEntries, { items });
        this.#advance(items.reduce((sum, { entry }) => sum + (entry.type === "file" ? entry.size : 0), 0));
      });
    };

    for await (const item of all) {
      const { at, entry } = item;
      const parent = at === ROOT ? undefined : this.#unfinished.get(parentOf(at));
      if (parent) parent.children++;
      if (parent && inOutline(entry)) parent.outline.push(entry);
      const exists = isBuilt?.(item) ?? false;
      if (entry.link && (await this.#deferLink(item, exists))) continue;
      const size = entry.type === "file" ? entry.size : 0;
      const inRanges = size > this.#jobCost && !this.#request.site.source;
      if (entry.type === "directory" || inRanges)
        this.#unfinished.set(at, { ...item, outline: [], shared: new Set(), children: 0 });
      if (exists) continue;
      if (at !== ROOT) (entry.type === "directory" || inRanges ? empty : whole).push(item);
      cost += ENTRY_COST + size;
      if (cost >= this.#jobCost) await flush();
      if (inRanges) await this.#writeInRanges(jobs, item, entry as FileEntry);
    }
    await flush();
  }

  /** Ranges are cut by the data in them, since a file may be mostly holes. */
  async #writeInRanges(jobs: Jobs, item: Item, file: FileEntry): Promise<void> {
    let [next, cost] = [0, 0];
    const writeUpTo = (end: number): Promise<void> => {
      const start = next;
      [next, cost] = [end, 0];
      return jobs.start(async () => {
        await this.#run(writeRanges, { items: [{ ...item, start, end }] });
        this.#advance(end - start);
      });
    };
    try {
      for await (const { offset, length, extent } of piecesOf(this.#storage.objects, file)) {
        if (cost >= this.#jobCost) await writeUpTo(offset);
        if (extent.hash !== NO_HASH) cost += FILE_COST + length;
      }
    } catch (error) {
      throw failure(error, "write", toText(item.path));
    }
    await writeUpTo(file.size);
  }

  #each<Each>(
    items: Iterable<Each>,
    weigh: (item: Each) => number,
    work: (batch: Each[]) => Promise<void>,
  ): Promise<void> {
    return Jobs.each(this.#storage.pool.width, this.#call.signal, batches(items, this.#jobCost, weigh), work);
  }

  async finish(): Promise<void> {
    const { context } = this.#storage;
    const { site, fingerprint } = this.#request;
    const links = this.#links.map(([item]) => item);
    await this.#each(
      links,
      () => ENTRY_COST,
      (items) => this.#run(writeLinks, { items }),
    );

    const all = [...this.#unfinished.values()];
    const finish = async (list: typeof all, weigh: (item: (typeof all)[number]) => number): Promise<void> => {
      if (list.length === 0) return;
      // Nobody can write the new files before they are swapped in, which is after this time.
      const stamp = takeStamp(context, site.staging);
      await this.#each(list, weigh, (items) => this.#run(finishEntries, { items, stamp, fingerprint }));
    };
    const isShut = ({ entry }: Item): boolean => (entry.mode & 0o500) !== 0o500;
    const directories = all.filter(({ entry }) => entry.type === "directory");
    await finish(
      all.filter(({ entry }) => entry.type === "file"),
      () => ENTRY_COST,
    );
    await finish(
      directories.filter((item) => !isShut(item)),
      ({ children }) => ENTRY_COST + FILE_COST * children,
    );
    // Directories that shut out their own owner: in one job, deepest first.
    await finish(directories.filter(isShut).reverse(), () => 0);

    const byPath = new Map(this.#links.length > 0 ? this.output.shortfalls.map((row) => [row.path, row]) : []);
    for (const [{ path }, group] of this.#links) {
      const row = group.path === undefined ? group.shortfall : byPath.get(group.path);
      if (row && !byPath.has(path)) this.output.shortfalls.push({ ...row, path });
    }
    this.#advance(this.#request.bytes);
  }
}

export async function stage(storage: Storage, request: StageRequest, call: LongCall): Promise<StageOutput> {
  const stager = new Stager(storage, request, call);
  try {
    await stager.write();
    while (stager.inUse.length > 0)
      await request.amend?.(stager.inUse.splice(0), (amended) => stager.rewrite(amended));
    const { relocate, site } = request;
    if (relocate?.files.length) await storage.pool.run(relocateFiles, { ...relocate, staging: site.staging });
    await stager.finish();
  } finally {
    closeUnlocked();
  }
  return stager.output;
}
