import { LRUCache } from "lru-cache";
import { corrupt, type VarveError } from "../errors.js";
import { Frame } from "./frame.js";
import { type Codec, formatHash, type Hash, type ObjectSource } from "./object.js";

const CACHE_BYTES = 16 * 1024 * 1024;
/** As many as fit of full frames of nodes. The tiny frames of small snapshots would otherwise pile up for days. */
const CACHE_FRAMES = 512;

export function frameCache(dispose?: (frame: Frame) => void): LRUCache<number, Frame> {
  return new LRUCache({
    max: CACHE_FRAMES,
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ body }) => body.buffer.byteLength + 1024,
    dispose,
  });
}

export function missingObject(hash: Hash): VarveError {
  return corrupt("an object is missing", { object: formatHash(hash) });
}

/** Numbered frames, wherever they lie. */
export interface FrameStore {
  locate(hash: Hash): Promise<[frame: number, slot: number] | undefined>;
  load(frame: number): Promise<Uint8Array>;
}

/** Checked objects out of frames. */
export class FramedSource implements ObjectSource {
  readonly #store: FrameStore;
  readonly #codec: Codec;
  readonly #frames = frameCache();

  constructor(store: FrameStore, codec: Codec) {
    this.#store = store;
    this.#codec = codec;
  }

  /** Undefined if it is not here. */
  async find(hash: Hash): Promise<Uint8Array | undefined> {
    const [number, slot] = (await this.#store.locate(hash)) ?? [];
    if (number === undefined || slot === undefined) return undefined;
    const frame = this.#frames.get(number) ?? new Frame(await this.#store.load(number), this.#codec);
    const bytes = frame.object(slot, hash);
    this.#frames.set(number, frame);
    return bytes;
  }

  async get(hash: Hash): Promise<Uint8Array> {
    const bytes = await this.find(hash);
    if (!bytes) throw missingObject(hash);
    return bytes;
  }
}
