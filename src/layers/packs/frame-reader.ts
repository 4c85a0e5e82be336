/** Reads objects out of frames, for a store, an image and a remote alike. */

import { LRUCache } from "lru-cache";
import type { VarveError } from "../../errors.js";
import { corrupt } from "../../errors.js";
import { Frame } from "./frame.js";
import type { Codec, Hash, ObjectSource } from "./object.js";
import { formatHash } from "./object.js";

const CACHE_BYTES = 24 * 1024 * 1024;
/** Limits the count too, because the tiny frames of small snapshots would otherwise stay cached for days. */
const CACHE_FRAMES = 768;

export function missingObject(hash: Hash): VarveError {
  return corrupt("an object is missing", { object: formatHash(hash) });
}

interface CachedFrame {
  stored: Uint8Array;
  frame: Frame;
}

/** Caches unpacked frames under keys that the caller chooses, since a tree's pages are usually in a few frames. */
export class FrameReader<Key extends string | number> {
  readonly #codec: Codec;
  readonly #cache = new LRUCache<Key, CachedFrame>({
    max: CACHE_FRAMES,
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ stored, frame }) => stored.length + frame.header.rawLength + 1024,
  });
  /** Loads in flight, so that concurrent readers of one frame share a load. */
  readonly #loading = new Map<Key, Promise<Uint8Array>>();

  constructor(codec: Codec) {
    this.#codec = codec;
  }

  cached(key: Key): CachedFrame | undefined {
    return this.#cache.get(key);
  }

  /**
   * Reads an object, and checks it against its hash. `load` returns the stored frame. A frame that fails a check is
   * evicted, so the next read loads it again.
   */
  readSync(key: Key, slot: number, hash: Hash, load: () => Uint8Array): Uint8Array {
    try {
      return (this.#cache.get(key)?.frame ?? this.#unpack(key, load())).object(slot, hash);
    } catch (error) {
      this.#cache.delete(key);
      throw error;
    }
  }

  async read(key: Key, slot: number, hash: Hash, load: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const stored = this.#cache.get(key)?.stored ?? (await this.#loadOnce(key, load));
    return this.readSync(key, slot, hash, () => stored);
  }

  clear(): void {
    this.#cache.clear();
  }

  #unpack(key: Key, stored: Uint8Array): Frame {
    const frame = new Frame(stored, this.#codec);
    this.#cache.set(key, { stored, frame });
    return frame;
  }

  #loadOnce(key: Key, load: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const loading = this.#loading.get(key) ?? load().finally(() => this.#loading.delete(key));
    this.#loading.set(key, loading);
    return loading;
  }
}

/** A source of numbered frames. */
export interface FrameStore {
  locate(hash: Hash): Promise<[frame: number, slot: number] | undefined>;
  load(frame: number): Promise<Uint8Array>;
}

/** The objects of a FrameStore. */
export class FramedSource implements ObjectSource {
  readonly #store: FrameStore;
  readonly #frames: FrameReader<number>;

  constructor(store: FrameStore, codec: Codec) {
    this.#store = store;
    this.#frames = new FrameReader(codec);
  }

  /** Returns undefined if the FrameStore does not have the object. */
  async find(hash: Hash): Promise<Uint8Array | undefined> {
    const [frame, slot] = (await this.#store.locate(hash)) ?? [];
    if (frame === undefined || slot === undefined) return undefined;
    return this.#frames.read(frame, slot, hash, () => this.#store.load(frame));
  }

  async get(hash: Hash): Promise<Uint8Array> {
    const bytes = await this.find(hash);
    if (!bytes) throw missingObject(hash);
    return bytes;
  }
}
