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

interface WantedFrame extends KeyedSpan, Omit<Picked, "bytes"> {
  id: string;
}

export type FrameHandler = (frames: (WantedFrame & Picked)[]) => Promise<void>;

/** Fetches frames from a remote's packs. */
export class Frames {
  readonly #client: Client;
  readonly #reader: FrameReader<string>;

  constructor(client: Client) {
    this.#client = client;
    this.#reader = new FrameReader(client.remote.codec);
  }

  /** Passes the frames at these locations to `handle` in batches, unverified. The handler owns the buffers. */
  async fetch(locations: Locations, handle: FrameHandler, inOrder = false): Promise<void> {
    const wanted = new Map<string, WantedFrame>();
    await this.#client.remote.timeSlice.each(locations, ([hash, location]) => {
      const [id, { pack, offset, length, slot }] = [frameKey(location), location];
      if (!wanted.has(id)) wanted.set(id, { id, key: PACKS + pack, offset, length, objects: [] });
      wanted.get(id)?.objects.push([slot, hash]);
    });
    const cached: (WantedFrame & Picked)[] = [];
    const uncached: WantedFrame[] = [];
    for (const part of wanted.values()) {
      const bytes = this.#reader.cached(part.id)?.stored;
      if (bytes) cached.push({ ...part, bytes });
      else uncached.push(part);
    }
    await TaskGroup.each(
      2,
      this.#client.signal,
      batches(cached, BATCH_BYTES, ({ bytes }) => bytes.length),
      (batch) => handle(batch.map((part) => ({ ...part, bytes: part.bytes.slice() }))),
    );
    await readSpans(this.#client, uncached, handle, inOrder);
  }

  /** Visits the objects at these locations, each checked against its hash. */
  each(locations: Locations, visit: (hash: Hash, bytes: Uint8Array) => Promise<void>): Promise<void> {
    return this.fetch(locations, async (frames) => {
      for (const { id, bytes, objects } of frames) {
        // The frame is copied, so that the cache does not retain the whole response buffer.
        for (const [slot, hash] of objects)
          await visit(
            hash,
            this.#reader.readSync(id, slot, hash, () => bytes.slice()),
          );
        await this.#client.remote.timeSlice.yieldIfOver();
      }
    });
  }

  async object(hash: Hash, location: ObjectLocation): Promise<Uint8Array> {
    await this.#client.remote.timeSlice.yieldIfOver();
    return this.#reader.read(frameKey(location), location.slot, hash, () =>
      this.#client.read(PACKS + location.pack, location),
    );
  }
}
