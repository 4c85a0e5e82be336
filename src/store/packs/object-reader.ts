import { LRUCache } from "lru-cache";
import { errnoOf, VarveError } from "../../errors.js";
import type { DecodedPage, PageSource } from "../../layers/directory.js";
import type { Frame } from "../../layers/packs/frame.js";
import { FrameReader, missingObject } from "../../layers/packs/frame-reader.js";
import { type Codec, formatHash, type Hash, type ObjectSource } from "../../layers/packs/object.js";
import { readRange } from "../../platform/disk.js";
import type { TimeSlice } from "../../platform/time-slice.js";
import type { FrameRow, ObjectTable } from "../catalog/objects.js";
import { type Layout, lostPack, packPath } from "../layout.js";

/** Enough for the old and new pages of a change to a few dozen directories. */
const CACHED_PAGES = 192;

/** One thread's reader of a store's objects. */
export class ObjectReader implements ObjectSource {
  readonly #layout: Layout;
  readonly #table: ObjectTable;
  readonly #codec: Codec;
  readonly #timeSlice: TimeSlice;
  readonly #frames: FrameReader<number>;
  readonly #pages = new LRUCache<Hash, DecodedPage>({ max: CACHED_PAGES });
  /**
   * The same objects with a cache of decoded pages, for small changes. A walk of a whole tree would thrash the
   * cache.
   */
  readonly recent: PageSource = {
    get: (hash, length) => this.get(hash, length),
    yieldIfOver: () => this.yieldIfOver(),
    pages: this.#pages,
  };
  #next: { frame: Frame; slot: number } | undefined;

  constructor(layout: Layout, table: ObjectTable, codec: Codec, timeSlice: TimeSlice) {
    this.#layout = layout;
    this.#table = table;
    this.#codec = codec;
    this.#frames = new FrameReader(codec);
    this.#timeSlice = timeSlice;
  }

  async get(hash: Hash, length?: number): Promise<Uint8Array> {
    if (this.#timeSlice.isOver) await this.#timeSlice.yieldIfOver();
    return this.read(hash, length);
  }

  yieldIfOver(): Promise<void> {
    return this.#timeSlice.yieldIfOver();
  }

  /**
   * Chunks are mostly read in the order in which they were written, so trying the next slot often saves a query.
   */
  #guess(hash: Hash, length: number): Uint8Array | undefined {
    if (!this.#next || this.#next.slot >= this.#next.frame.header.count) return undefined;
    const bytes = this.#next.frame.unchecked(this.#next.slot);
    if (bytes.length !== length || this.#codec.hash(bytes) !== hash) return undefined;
    this.#next.slot++;
    return bytes;
  }

  read(hash: Hash, length?: number): Uint8Array {
    const guessed = length === undefined ? undefined : this.#guess(hash, length);
    return guessed ?? this.#find(hash, length !== undefined);
  }

  #find(hash: Hash, isChunk: boolean): Uint8Array {
    let lost: { id: number; error: VarveError } | undefined;
    for (;;) {
      const [id, slot] = this.#table.locate(hash) ?? [];
      if (id === undefined || slot === undefined) throw missingObject(hash);
      // gc may have moved the object since the last lookup. Only a second failure in the same frame is damage.
      if (id === lost?.id) throw lost.error;
      let row: FrameRow | undefined;
      try {
        const bytes = this.#frames.readSync(id, slot, hash, () => {
          row = this.#table.frame(id);
          if (!row) throw missingObject(hash);
          return this.storedBytes(row);
        });
        const frame = isChunk && this.#frames.cached(id)?.frame;
        if (frame) this.#next = { frame, slot: slot + 1 };
        return bytes;
      } catch (error) {
        if (!(error instanceof VarveError)) throw error;
        const details = {
          ...error.details,
          object: formatHash(hash),
          pack: (row ?? this.#table.frame(id))?.packName,
        };
        lost = {
          id,
          error: new VarveError(error.code, error.message, details, {
            cause: error.cause,
            retryable: error.retryable,
          }),
        };
      }
    }
  }

  /** Clears the caches. */
  forget(): void {
    this.#frames.clear();
    this.#pages.clear();
    this.#next = undefined;
  }

  /** Returns a frame's bytes from its pack, unverified. */
  storedBytes({ packName, offset, length }: FrameRow): Uint8Array {
    try {
      return readRange(packPath(this.#layout, packName), offset, length);
    } catch (error) {
      throw errnoOf(error) === "ENOENT" ? lostPack(this.#layout, packName, "missing") : error;
    }
  }
}
