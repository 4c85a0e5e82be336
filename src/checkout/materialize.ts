/** Has the addon build entries (native/jobs/materialize.cc), and sees to what it leaves undone. */
import { checkMetadata, readFoundMetadata } from "../capture/metadata.js";
import { withSource } from "../capture/opener.js";
import { Cursor } from "../capture/place.js";
import { SMALL_FILE_BYTES } from "../capture/unread.js";
import type { ShortfallRow } from "../catalog/directories.js";
import type { FrameRow } from "../catalog/objects.js";
import { type ByteReader, ByteWriter } from "../encoding/bytes.js";
import { nameOf, type Path, parentOf, toText } from "../encoding/paths.js";
import { failure, throwIfAborted } from "../errors.js";
import { type Extent, piecesOf } from "../layers/content.js";
import { EMPTY_CONTENT, fileEntry } from "../layers/entry.js";
import { writeEntry } from "../layers/entry-codec.js";
import { NO_HASH } from "../objects/object.js";
import { readSystemError } from "../platform/batches.js";
import { keepFrom } from "../platform/host-locks.js";
import { hostPath } from "../platform/native.js";
import type { StoreTask } from "../storage/context.js";
import { packPath } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { creationFailure } from "./collisions.js";
import { applyMetadata, type Item, type JobOutput, type Site, writeContent, writeEntries } from "./stage-tasks.js";

const ACTIONS = { reserve: 0, fill: 1, finish: 2, create: 3, copy: 4 };
const OUTCOMES = ["needs-metadata", "needs-content", "copy-needs-metadata", "in-use", "failed"] as const;

type Action = keyof typeof ACTIONS;

/** More single calls than this are too many for the host's thread. */
export const HEAVY_STEPS = 200;
/** So many items that need no frame make a thread's share. */
const GROUP_ITEMS = 64;

/** A chunk, and its place in a file. */
export interface Chunk extends Extent {
  offset: number;
}

/** Some of a large file. */
export interface Range {
  start: number;
  end: number;
  chunks: Chunk[];
}

/** The items of one job, in groups for one thread each. Those that start in the same frame go together. */
class Request {
  readonly items: Item[] = [];
  readonly #storage: Storage;
  readonly #action: Action;
  /** By the catalog's id, each with its number in the request. */
  readonly #frames = new Map<number, [number: number, row: FrameRow]>();
  readonly #groups = new Map<number, ByteWriter>();
  readonly #pieces = new ByteWriter();

  constructor(storage: Storage, action: Action) {
    this.#storage = storage;
    this.#action = action;
  }

  /** Returns the frame's number. A chunk that is missing gets none of the request's, and so is left undone. */
  #addChunk({ offset, length, hash }: Chunk): number {
    const { objects } = this.#storage.catalog;
    const [id = -1, slot = 0] = objects.locate(hash) ?? [];
    const row = this.#frames.has(id) ? undefined : objects.frame(id);
    if (row) this.#frames.set(id, [this.#frames.size, row]);
    const number = this.#frames.get(id)?.[0] ?? Number.MAX_SAFE_INTEGER;
    this.#pieces.uint(offset).uint(length).uint(number).uint(slot).fixed(hash);
    return number;
  }

  add(item: Item, chunks: readonly Chunk[] = []): void {
    const number = this.items.push(item) - 1;
    // Directories must be made in order.
    let key = this.#action === "reserve" ? -1 : -1 - Math.floor(number / GROUP_ITEMS);
    this.#pieces.length = 0;
    for (const chunk of chunks) {
      const frame = this.#addChunk(chunk);
      if (key < 0) key = frame;
    }
    const group = this.#groups.get(key) ?? new ByteWriter(4096);
    this.#groups.set(key, group);
    const [name, { entry }] = [nameOf(item.at), item];
    group
      .uint(number)
      .uint(ACTIONS[this.#action])
      .flag(item.touchedAt !== undefined)
      .sized(parentOf(item.at));
    // A copy has no hash, and learns its size from its source.
    const own = this.#action === "copy" ? fileEntry(name, entry, EMPTY_CONTENT) : entry;
    writeEntry(group, own.name === name ? own : { ...own, name });
    group.block(this.#pieces.peek());
  }

  writeTo(writer: ByteWriter): Uint8Array {
    writer.uint(this.#frames.size);
    for (const [, { packName, offset, length }] of this.#frames.values())
      writer
        .sized(hostPath(packPath(this.#storage.layout, packName)))
        .uint(offset)
        .uint(length);
    for (const group of this.#groups.values()) writer.block(group.peek());
    return writer.peek();
  }
}

export class Materializer {
  shortfalls: ShortfallRow[] = [];
  /** The files of a source that were not at rest. They may be missing, or torn. */
  readonly inUse: Path[] = [];
  readonly #storage: Storage;
  readonly #site: Site;
  readonly #signal: AbortSignal | undefined;

  constructor(storage: Storage, site: Site, signal: AbortSignal | undefined) {
    this.#storage = storage;
    this.#site = site;
    this.#signal = signal;
  }

  /** Makes what later jobs will fill: directories, each after its parent, and large files as one hole. */
  reserve(items: readonly Item[]): Promise<void> {
    return this.#runPlain("reserve", items);
  }

  /** Gives directories and large files their metadata, once all is in them. */
  finish(items: readonly Item[]): Promise<void> {
    return this.#runPlain("finish", items);
  }

  async fill(item: Item, range: Range): Promise<void> {
    const request = new Request(this.#storage, "fill");
    this.#storage.catalog.sql.read(() => request.add(item, range.chunks));
    await this.#run(request, range);
  }

  /** Makes anything but a directory, whole. */
  async create(items: readonly Item[]): Promise<void> {
    const isUsual = ({ entry, ready }: Item): boolean =>
      (entry.type === "file" && !ready) || entry.type === "symlink";
    const usual = items.filter(isUsual);
    if (this.#site.source) {
      await this.#runPlain(
        "copy",
        usual.filter(({ entry }) => entry.type === "file"),
      );
      await this.#runPlain(
        "create",
        usual.filter(({ entry }) => entry.type !== "file"),
      );
    } else {
      const chunks = await this.#chunksOf(usual);
      const request = new Request(this.#storage, "create");
      this.#storage.catalog.sql.read(() => {
        for (const [index, item] of usual.entries()) request.add(item, chunks[index]);
      });
      await this.#run(request);
    }
    if (usual.length < items.length)
      await this.runTask(
        writeEntries,
        items.filter((item) => !isUsual(item)),
      );
  }

  /** For the work that takes single calls. Returns the items that it could not do. */
  async runTask<Each extends Item>(
    work: StoreTask<{ site: Site; items: Each[] }, JobOutput>,
    items: Each[],
    heavy = items.length > HEAVY_STEPS,
  ): Promise<Item[]> {
    if (items.length === 0) return [];
    const { shortfalls, left } = await this.#storage.pool.run(work, { site: this.#site, items }, { heavy });
    for (const row of shortfalls) this.shortfalls.push(row);
    return left;
  }

  async #chunksOf(items: readonly Item[]): Promise<Chunk[][]> {
    const all: Chunk[][] = [];
    for (const { path, entry } of items) {
      const chunks: Chunk[] = [];
      all.push(chunks);
      if (entry.type !== "file" || entry.size === 0) continue;
      if (!entry.listed) chunks.push({ offset: 0, length: entry.size, hash: entry.hash });
      else {
        try {
          for await (const { offset, extent } of piecesOf(this.#storage.objects, entry))
            if (extent.hash !== NO_HASH) chunks.push({ offset, length: extent.length, hash: extent.hash });
        } catch (error) {
          throw failure(error, "write", toText(path));
        }
      }
    }
    return all;
  }

  #runPlain(action: Action, items: readonly Item[]): Promise<void> {
    const request = new Request(this.#storage, action);
    for (const item of items) request.add(item);
    return this.#run(request);
  }

  async #run(request: Request, range?: Range): Promise<void> {
    if (request.items.length === 0) return;
    const staging = new Cursor(this.#site.staging);
    const [undone, unlabelled]: [Item[], Item[]] = [[], []];
    try {
      const answer = await this.#ask(request, staging);
      throwIfAborted(this.#signal);
      while (!answer.done) {
        const [item, outcome] = [request.items[answer.uint()] as Item, OUTCOMES[answer.uint()]];
        if (outcome === "failed")
          throw creationFailure(readSystemError(answer), () => staging.at(parentOf(item.at)), item.path);
        if (outcome === "in-use") this.inUse.push(item.path);
        else if (outcome === "needs-content") undone.push(item);
        else unlabelled.push(outcome === "needs-metadata" ? item : withFoundMetadata(item, answer));
      }
    } finally {
      staging.close();
    }
    // The store's reader follows a chunk that gc has moved, and says what is wrong with one that is damaged.
    const { start, end } = range ?? {};
    await this.runTask(
      writeContent,
      undone.map((item) => ({ ...item, start, end })),
      true,
    );
    await this.runTask(applyMetadata, range ? unlabelled : unlabelled.concat(undone));
  }

  async #ask(request: Request, staging: Cursor): Promise<ByteReader> {
    const { source } = this.#site;
    const cancel = new Uint8Array(new ArrayBuffer(1));
    const onAbort = (): number => Atomics.store(cancel, 0, 1);
    const writer = new ByteWriter()
      .uint(staging.root.descriptor)
      .uint(SMALL_FILE_BYTES)
      .flag(source !== undefined);
    const run = (): Promise<ByteReader> =>
      this.#storage.batches.run("materialize", [request.writeTo(writer), cancel]);
    throwIfAborted(this.#signal);
    this.#signal?.addEventListener("abort", onAbort);
    try {
      return await (source
        ? withSource(writer, source.origin, source.stamp, async () => keepFrom(await run()))
        : run());
    } finally {
      this.#signal?.removeEventListener("abort", onAbort);
    }
  }
}

function withFoundMetadata(item: Item, answer: ByteReader): Item {
  try {
    return { ...item, entry: fileEntry(item.entry.name, checkMetadata(readFoundMetadata(answer)), EMPTY_CONTENT) };
  } catch (error) {
    throw failure(error, "write", toText(item.path));
  }
}
