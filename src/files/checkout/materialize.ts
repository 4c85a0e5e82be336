/** Builds entries with the addon (native/jobs/materialize.cc), and completes what the addon leaves undone. */

import { failure, throwIfAborted } from "../../errors.js";
import { type Extent, piecesOf } from "../../layers/content.js";
import { type ByteReader, ByteWriter } from "../../layers/encoding/bytes.js";
import { nameOf, type Path, parentOf, toText } from "../../layers/encoding/paths.js";
import { EMPTY_CONTENT, fileEntry } from "../../layers/entry.js";
import { writeEntry } from "../../layers/entry-codec.js";
import { NO_HASH, type ObjectSource } from "../../layers/packs/object.js";
import { keepFrom } from "../../platform/host-locks.js";
import { hostPath } from "../../platform/native.js";
import { readSystemError } from "../../platform/native-jobs.js";
import type { FrameRow } from "../../store/catalog/objects.js";
import { packPath } from "../../store/layout.js";
import type { Storage } from "../../store/storage.js";
import { Cursor } from "../directory.js";
import { withSource } from "../opener.js";
import { checkMetadata, readFoundMetadata } from "../read-metadata.js";
import { SMALL_FILE_BYTES } from "../scan/file-batches.js";
import { EntryBuilder } from "./builder.js";
import { creationFailure } from "./collisions.js";
import type { StageItem, StageTarget } from "./items.js";

const ACTIONS = { reserve: 0, fill: 1, finish: 2, create: 3, copy: 4 };
const OUTCOMES = ["needs-metadata", "needs-content", "copy-needs-metadata", "in-use", "failed"] as const;

type Action = keyof typeof ACTIONS;

/** Items that need no frame are divided among threads in groups of this size. */
const GROUP_ITEMS = 64;
/** A job has thousands of items. They are located and encoded this many at a time, to keep the event loop going. */
const STEP_ITEMS = 256;

/** A chunk and its offset in a file. */
export interface Chunk extends Extent {
  offset: number;
}

/** A byte range of a large file. */
export interface Range {
  start: number;
  end: number;
  chunks: Chunk[];
}

/**
 * The items of one job, in groups that one thread each handles. Items whose content starts in the same frame share
 * a group.
 */
class Request {
  readonly items: readonly StageItem[];
  readonly #storage: Storage;
  /** Maps a frame's catalog id to its number in the request and its row. */
  readonly #frames = new Map<number, [number: number, row: FrameRow]>();
  readonly #groups = new Map<number, ByteWriter>();

  private constructor(storage: Storage, items: readonly StageItem[]) {
    this.items = items;
    this.#storage = storage;
  }

  /** `chunks[i]` lists the chunks of `items[i]`. */
  static async of(
    storage: Storage,
    action: Action,
    items: readonly StageItem[],
    chunks: readonly Chunk[][] = [],
  ): Promise<Request> {
    const request = new Request(storage, items);
    for (let first = 0; first < items.length; first += STEP_ITEMS) {
      await storage.context.timeSlice.yieldIfOver();
      request.#add(action, first, chunks.slice(first, first + STEP_ITEMS));
    }
    return request;
  }

  #add(action: Action, first: number, chunks: readonly Chunk[][]): void {
    const locations = this.#storage.catalog.objects.locateAll(chunks.flat().map(({ hash }) => hash));
    const pieces = new ByteWriter();
    let next = 0;
    this.items.slice(first, first + STEP_ITEMS).forEach((item, index) => {
      const number = first + index;
      // Directories must be created in order, so they all go in one group.
      let key = action === "reserve" ? -1 : -1 - Math.floor(number / GROUP_ITEMS);
      pieces.length = 0;
      for (const { offset, length, hash } of chunks[index] ?? []) {
        const [frame, slot] = [this.#numberOf(locations[next++] as number), locations[next++] as number];
        pieces.uint(offset).uint(length).uint(frame).uint(Math.max(0, slot)).fixed(hash);
        if (key < 0) key = frame;
      }
      this.#write(key, number, action, item).block(pieces.peek());
    });
  }

  /** A missing frame gets an out-of-range number, so the addon leaves its chunks unwritten. */
  #numberOf(id: number): number {
    const row = this.#frames.has(id) ? undefined : this.#storage.catalog.objects.frame(id);
    if (row) this.#frames.set(id, [this.#frames.size, row]);
    return this.#frames.get(id)?.[0] ?? Number.MAX_SAFE_INTEGER;
  }

  #write(key: number, number: number, action: Action, { at, entry, touchedAt }: StageItem): ByteWriter {
    const group = this.#groups.get(key) ?? new ByteWriter(4096);
    this.#groups.set(key, group);
    group
      .uint(number)
      .uint(ACTIONS[action])
      .flag(touchedAt !== undefined)
      .sized(parentOf(at));
    // A copied file has no hash, and its size comes from the source file.
    const [name, own] = [nameOf(at), action === "copy" ? fileEntry(entry.name, entry, EMPTY_CONTENT) : entry];
    writeEntry(group, own.name === name ? own : { ...own, name });
    return group;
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
  readonly builder: EntryBuilder;
  /** Source files that were being written during the copy. Their copies may be missing or torn. */
  readonly inUse: Path[] = [];
  readonly #storage: Storage;
  readonly #objects: ObjectSource;
  readonly #target: StageTarget;
  readonly #signal: AbortSignal | undefined;

  constructor(storage: Storage, objects: ObjectSource, target: StageTarget, signal: AbortSignal | undefined) {
    this.#storage = storage;
    this.#objects = objects;
    this.builder = new EntryBuilder(storage.context, target);
    this.#target = target;
    this.#signal = signal;
  }

  /** Creates what later jobs will fill: directories, parents first, and large files as a single hole. */
  reserve(items: readonly StageItem[]): Promise<void> {
    return this.#runPlain("reserve", items);
  }

  /** Applies metadata to directories and large files, once their content is complete. */
  finish(items: readonly StageItem[]): Promise<void> {
    return this.#runPlain("finish", items);
  }

  async fill(item: StageItem, range: Range): Promise<void> {
    await this.#run(await Request.of(this.#storage, "fill", [item], [range.chunks]), range);
  }

  /** Creates non-directories, with their content and metadata. */
  async create(items: readonly StageItem[]): Promise<void> {
    const isUsual = ({ entry, ready }: StageItem): boolean =>
      (entry.type === "file" && !ready) || entry.type === "symlink";
    const usual = items.filter(isUsual);
    if (this.#target.source) {
      await this.#runPlain(
        "copy",
        usual.filter(({ entry }) => entry.type === "file"),
      );
      await this.#runPlain(
        "create",
        usual.filter(({ entry }) => entry.type !== "file"),
      );
    } else {
      await this.#run(await Request.of(this.#storage, "create", usual, await this.#chunksOf(usual)));
    }
    await this.builder.writeSpecial(items.filter((item) => !isUsual(item)));
  }

  async #chunksOf(items: readonly StageItem[]): Promise<Chunk[][]> {
    const all: Chunk[][] = [];
    for (const { path, entry } of items) {
      const chunks: Chunk[] = [];
      all.push(chunks);
      if (entry.type !== "file" || entry.size === 0) continue;
      if (!entry.listed) chunks.push({ offset: 0, length: entry.size, hash: entry.hash });
      else {
        try {
          for await (const { offset, extent } of piecesOf(this.#objects, entry))
            if (extent.hash !== NO_HASH) chunks.push({ offset, length: extent.length, hash: extent.hash });
        } catch (error) {
          throw failure(error, "write", toText(path));
        }
      }
    }
    return all;
  }

  async #runPlain(action: Action, items: readonly StageItem[]): Promise<void> {
    await this.#run(await Request.of(this.#storage, action, items));
  }

  async #run(request: Request, range?: Range): Promise<void> {
    if (request.items.length === 0) return;
    const staging = new Cursor(this.#target.staging);
    const [needContent, needMetadata]: [StageItem[], StageItem[]] = [[], []];
    try {
      const answer = await this.#submit(request, staging);
      throwIfAborted(this.#signal);
      while (!answer.done) {
        const [item, outcome] = [request.items[answer.uint()] as StageItem, OUTCOMES[answer.uint()]];
        if (outcome === "failed")
          throw creationFailure(readSystemError(answer), () => staging.at(parentOf(item.at)), item.path);
        if (outcome === "in-use") this.inUse.push(item.path);
        else if (outcome === "needs-content") needContent.push(item);
        else needMetadata.push(outcome === "needs-metadata" ? item : withFoundMetadata(item, answer));
      }
    } finally {
      staging.close();
    }
    // The store's reader finds a chunk that gc has moved, and gives a precise error for a damaged chunk.
    await this.builder.writeContent(needContent, range);
    await this.builder.applyMetadata(range ? needMetadata : needMetadata.concat(needContent));
  }

  async #submit(request: Request, staging: Cursor): Promise<ByteReader> {
    const { source } = this.#target;
    const cancel = new Uint8Array(new ArrayBuffer(1));
    const onAbort = (): number => Atomics.store(cancel, 0, 1);
    const writer = new ByteWriter()
      .uint(staging.root.descriptor)
      .uint(SMALL_FILE_BYTES)
      .flag(source !== undefined);
    const run = (): Promise<ByteReader> =>
      this.#storage.nativeJobs.run("materialize", [request.writeTo(writer), cancel]);
    throwIfAborted(this.#signal);
    this.#signal?.addEventListener("abort", onAbort);
    try {
      return await (source
        ? withSource(writer, source.origin, source.timestamp, async () => keepFrom(await run()))
        : run());
    } finally {
      this.#signal?.removeEventListener("abort", onAbort);
    }
  }
}

function withFoundMetadata(item: StageItem, answer: ByteReader): StageItem {
  try {
    return { ...item, entry: fileEntry(item.entry.name, checkMetadata(readFoundMetadata(answer)), EMPTY_CONTENT) };
  } catch (error) {
    throw failure(error, "write", toText(item.path));
  }
}
