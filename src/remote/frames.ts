import { LRUCache } from "lru-cache";
import type { Picked } from "../image/admit.js";
import { Frame } from "../objects/frame.js";
import type { Hash } from "../objects/object.js";
import { batches, Jobs } from "../platform/jobs.js";
import { PACKS } from "./keys.js";
import type { Link } from "./link.js";
import { type KeyedSpan, readSpans } from "./ranges.js";
import type { Place, Places } from "./run-format.js";

const CACHE_BYTES = 24 * 1024 * 1024;
const BATCH_BYTES = 1024 * 1024;

export const frameKey = ({ pack, offset, length }: Place): string => `${pack} ${offset} ${length}`;

interface Wanted extends KeyedSpan, Omit<Picked, "bytes"> {
  id: string;
}

export type Take = (frames: (Wanted & Picked)[]) => Promise<void>;

/** Fetches frames from packs. It keeps those that it has unpacked, since a tree's pages come back to the same few. */
export class Frames {
  readonly #link: Link;
  readonly #cache = new LRUCache<string, { bytes: Uint8Array; frame: Frame }>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ bytes, frame }) => bytes.length + frame.header.rawLength + 1024,
  });

  /** Reads in flight, which others that want the same frame wait for. */
  readonly #coming = new Map<string, Promise<Uint8Array>>();

  constructor(link: Link) {
    this.#link = link;
  }

  /** Hands over the frames of these places, some at a time and not checked yet. They are the taker's to keep. */
  async fetch(places: Places, take: Take): Promise<void> {
    const wanted = new Map<string, Wanted>();
    await this.#link.site.pace.each(places, ([hash, place]) => {
      const [id, { pack, offset, length, slot }] = [frameKey(place), place];
      if (!wanted.has(id)) wanted.set(id, { id, key: PACKS + pack, offset, length, objects: [] });
      wanted.get(id)?.objects.push([slot, hash]);
    });
    const cached: (Wanted & Picked)[] = [];
    const lacking: Wanted[] = [];
    for (const part of wanted.values()) {
      const bytes = this.#cache.get(part.id)?.bytes;
      if (bytes) cached.push({ ...part, bytes });
      else lacking.push(part);
    }
    await Jobs.each(
      2,
      this.#link.signal,
      batches(cached, BATCH_BYTES, ({ bytes }) => bytes.length),
      (batch) => take(batch.map((part) => ({ ...part, bytes: part.bytes.slice() }))),
    );
    await readSpans(this.#link, lacking, take);
  }

  /** Visits the objects at these places, each checked against its hash. */
  each(places: Places, visit: (hash: Hash, bytes: Uint8Array) => Promise<void>): Promise<void> {
    const { codec, pace } = this.#link.site;
    return this.fetch(places, async (frames) => {
      for (const { id, bytes: view, objects } of frames) {
        // A copy, so that the cache does not keep all that came with it.
        const bytes = this.#cache.get(id)?.bytes ?? view.slice();
        const frame = this.#cache.get(id)?.frame ?? new Frame(bytes, codec);
        for (const [slot, hash] of objects) await visit(hash, frame.object(slot, hash));
        this.#cache.set(id, { bytes, frame });
        await pace.breathe();
      }
    });
  }

  async object(hash: Hash, place: Place): Promise<Uint8Array> {
    const { codec, pace } = this.#link.site;
    const id = frameKey(place);
    await pace.breathe();
    const cached = this.#cache.get(id);
    if (cached) return cached.frame.object(place.slot, hash);
    const coming =
      this.#coming.get(id) ?? this.#link.read(PACKS + place.pack, place).finally(() => this.#coming.delete(id));
    this.#coming.set(id, coming);
    const bytes = await coming;
    const frame = this.#cache.get(id)?.frame ?? new Frame(bytes, codec);
    const object = frame.object(place.slot, hash);
    this.#cache.set(id, { bytes, frame });
    return object;
  }
}
