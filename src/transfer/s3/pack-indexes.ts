/**
 * Locates objects by the packs' own indexes. A gc therefore needs no index table, and replaces any that is damaged.
 */

import { unlessDamage, type VarveError } from "../../errors.js";
import { missingObject } from "../../layers/packs/frame-reader.js";
import { type Hash, HashMap } from "../../layers/packs/object.js";
import type { ReadMany } from "../../layers/walk.js";
import type { ListedObject } from "./bucket.js";
import type { Client } from "./client.js";
import { damageOrThrow } from "./errors.js";
import { Frames, frameKey } from "./frames.js";
import { readPackIndex } from "./packs.js";
import type { Locations, ObjectLocation } from "./table-format.js";

export class PackIndexes {
  readonly packs = new Map<string, ListedObject>();
  /** The bytes of each pack's frames. */
  readonly framedBytes = new Map<string, number>();
  readonly frames: Frames;
  readonly #client: Client;
  /** Each object's copies. The first is the copy to keep. */
  readonly #copies = new HashMap<ObjectLocation[]>();
  readonly #objectsIn = new Map<string, number>();

  constructor(client: Client) {
    this.#client = client;
    this.frames = new Frames(client);
  }

  /** Reads the indexes of the packs that are new. A pack whose index is damaged is treated as empty. */
  async add(listed: readonly ListedObject[]): Promise<void> {
    const fresh = listed.filter(({ name }) => !this.packs.has(name));
    for (const pack of fresh) this.packs.set(pack.name, pack);
    await this.#client.map(fresh, async (pack) => {
      const locations = await readPackIndex(this.#client, pack).catch(unlessDamage);
      await this.#client.remote.timeSlice.each(locations ?? [], ([hash, location]) => {
        const copies = [...(this.#copies.get(hash) ?? []), location];
        // All objects use the same order, so that one of two duplicate packs ends up unused. Bulk packs come first.
        this.#copies.set(
          hash,
          copies.sort((a, b) => (a.pack < b.pack ? 1 : -1)),
        );
        const frame = frameKey(location);
        const known = this.#objectsIn.get(frame) ?? 0;
        this.#objectsIn.set(frame, known + 1);
        if (known === 0) this.framedBytes.set(pack.name, (this.framedBytes.get(pack.name) ?? 0) + location.length);
      });
    });
  }

  locationOf(hash: Hash): ObjectLocation {
    const location = this.#copies.get(hash)?.[0];
    if (!location) throw missingObject(hash);
    return location;
  }

  /** An object's share of its frame's bytes, assuming that all objects in the frame have the same size. */
  shareOf(location: ObjectLocation): number {
    return location.length / (this.#objectsIn.get(frameKey(location)) as number);
  }

  async #locationsOf(hashes: Iterable<Hash>): Promise<Locations> {
    const locations: Locations = new Map();
    await this.#client.remote.timeSlice.each(hashes, (hash) => locations.set(hash, this.locationOf(hash)));
    return locations;
  }

  /** Returns the first intact copy of an object, and forgets the damaged copies before it. */
  async #readIntactCopy(hash: Hash): Promise<Uint8Array> {
    for (const copies = this.#copies.get(hash) ?? []; ; copies.shift()) {
      const bytes: Uint8Array | VarveError = await this.frames
        .object(hash, this.locationOf(hash))
        .catch(damageOrThrow);
      if (bytes instanceof Uint8Array) return bytes;
      if (copies.length === 1) throw bytes;
    }
  }

  readonly each: ReadMany = async (hashes, visit) => {
    const left = new Set(hashes);
    await this.frames
      .each(await this.#locationsOf(hashes), async (hash, bytes) => {
        await visit(hash, bytes);
        left.delete(hash);
      })
      .catch(unlessDamage);
    for (const hash of left) await visit(hash, await this.#readIntactCopy(hash));
  };

  /** Verifies the objects that have several copies, so that an intact copy is never dropped for a damaged one. */
  chooseCopies(hashes: readonly Hash[]): Promise<void> {
    return this.each(
      hashes.filter((hash) => (this.#copies.get(hash)?.length ?? 0) > 1),
      async () => {},
    );
  }
}
