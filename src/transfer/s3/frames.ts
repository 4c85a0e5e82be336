import { FrameReader } from "../../layers/packs/frame-reader.js";
import type { Hash } from "../../layers/packs/object.js";
import { batches, TaskGroup } from "../../platform/task-group.js";
import type { Picked } from "../receive.js";
import type { Client } from "./client.js";
import { PACKS } from "./keys.js";
import { type KeyedSpan, readSpans } from "./ranges.js";
import type { Locations, ObjectLocation } from "./table-format.js";

const BATCH_BYTES = 1024 * 1024;

export const frameKey = ({ pack, offset, length }: ObjectLocation): string => `${pack} ${offset} ${length}`;

interface Wanted extends KeyedSpan, Omit<Picked, "bytes"> {
  id: string;
}

export type FrameHandler = (frames: (Wanted & Picked)[]) => Promise<void>;

/** Fetches frames from a remote's packs. */
export class Frames {
  readonly #client: Client;
  readonly #reader: FrameReader<string>;

  constructor(client: Client) {
    this.#client = client;
    this.#reader = new FrameReader(client.remote.codec);
  }

  /** Hands over the frames of these places, some at a time and not checked yet. They are the taker's to keep. */
  async fetch(places: Locations, take: FrameHandler): Promise<void> {
    const wanted = new Map<string, Wanted>();
    await this.#client.remote.timeSlice.each(places, ([hash, place]) => {
      const [id, { pack, offset, length, slot }] = [frameKey(place), place];
      if (!wanted.has(id)) wanted.set(id, { id, key: PACKS + pack, offset, length, objects: [] });
      wanted.get(id)?.objects.push([slot, hash]);
    });
    const cached: (Wanted & Picked)[] = [];
    const lacking: Wanted[] = [];
    for (const part of wanted.values()) {
      const bytes = this.#reader.cached(part.id)?.stored;
      if (bytes) cached.push({ ...part, bytes });
      else lacking.push(part);
    }
    await TaskGroup.each(
      2,
      this.#client.signal,
      batches(cached, BATCH_BYTES, ({ bytes }) => bytes.length),
      (batch) => take(batch.map((part) => ({ ...part, bytes: part.bytes.slice() }))),
    );
    await readSpans(this.#client, lacking, take);
  }

  /** Visits the objects at these places, each checked against its hash. */
  each(places: Locations, visit: (hash: Hash, bytes: Uint8Array) => Promise<void>): Promise<void> {
    return this.fetch(places, async (frames) => {
      for (const { id, bytes, objects } of frames) {
        // A copy, so that the cache does not keep all that was fetched with it.
        for (const [slot, hash] of objects)
          await visit(
            hash,
            this.#reader.readSync(id, slot, hash, () => bytes.slice()),
          );
        await this.#client.remote.timeSlice.yieldIfOver();
      }
    });
  }

  async object(hash: Hash, place: ObjectLocation): Promise<Uint8Array> {
    await this.#client.remote.timeSlice.yieldIfOver();
    return this.#reader.read(frameKey(place), place.slot, hash, () => this.#client.read(PACKS + place.pack, place));
  }
}
