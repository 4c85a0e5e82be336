/** Where objects really are, by the packs' own indexes. So a gc needs no run, and writes anew one that is damaged. */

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
  /** Each object's copies, the one to keep first. */
  readonly #copies = new HashMap<ObjectLocation[]>();
  readonly #objectsIn = new Map<string, number>();

  constructor(client: Client) {
    this.#client = client;
    this.frames = new Frames(client);
  }

  /** Takes in the packs that it has not seen. One whose index cannot be read holds nothing. */
  async add(listed: readonly ListedObject[]): Promise<void> {
    const fresh = listed.filter(({ name }) => !this.packs.has(name));
    for (const pack of fresh) this.packs.set(pack.name, pack);
    await this.#client.map(fresh, async (pack) => {
      const places = await readPackIndex(this.#client, pack).catch(unlessDamage);
      await this.#client.remote.timeSlice.each(places ?? [], ([hash, place]) => {
        const copies = [...(this.#copies.get(hash) ?? []), place];
        // In one order for all objects, so that of two like packs one is left with nothing. Large before small.
        this.#copies.set(
          hash,
          copies.sort((a, b) => (a.pack < b.pack ? 1 : -1)),
        );
        const frame = frameKey(place);
        const known = this.#objectsIn.get(frame) ?? 0;
        this.#objectsIn.set(frame, known + 1);
        if (known === 0) this.framedBytes.set(pack.name, (this.framedBytes.get(pack.name) ?? 0) + place.length);
      });
    });
  }

  locationOf(hash: Hash): ObjectLocation {
    const place = this.#copies.get(hash)?.[0];
    if (!place) throw missingObject(hash);
    return place;
  }

  /** An object's share of its frame's bytes, as if all in it were of one size. */
  shareOf(place: ObjectLocation): number {
    return place.length / (this.#objectsIn.get(frameKey(place)) as number);
  }

  async #placesOf(hashes: Iterable<Hash>): Promise<Locations> {
    const places: Locations = new Map();
    await this.#client.remote.timeSlice.each(hashes, (hash) => places.set(hash, this.locationOf(hash)));
    return places;
  }

  /** Forgets the damaged copies of an object, up to the first that is sound. */
  async #findSound(hash: Hash): Promise<Uint8Array> {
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
      .each(await this.#placesOf(hashes), async (hash, bytes) => {
        await visit(hash, bytes);
        left.delete(hash);
      })
      .catch(unlessDamage);
    for (const hash of left) await visit(hash, await this.#findSound(hash));
  };

  /** Reads those that have several copies, so that a sound one is never dropped for a damaged one. */
  chooseCopies(hashes: readonly Hash[]): Promise<void> {
    return this.each(
      hashes.filter((hash) => (this.#copies.get(hash)?.length ?? 0) > 1),
      async () => {},
    );
  }
}
