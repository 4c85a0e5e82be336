import { throwIfAborted } from "../../errors.js";
import { missingObject } from "../../layers/packs/frame-reader.js";
import type { Hash, ObjectSource } from "../../layers/packs/object.js";
import type { ReadMany } from "../../layers/walk.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { type FrameHandler, Frames } from "./frames.js";
import { notOnRemote } from "./refs.js";
import { acrossEpochs } from "./state.js";
import type { Locations, ObjectLocation } from "./table-format.js";
import type { Index } from "./tables.js";

/** The objects of some snapshots. It holds nothing on the remote: when a gc has moved them, it follows. */
export class RemoteObjects implements ObjectSource {
  readonly #records: readonly RemoteRecord[];
  readonly #frames: Frames;
  #epoch: Epoch;
  #index: Index;

  constructor(epoch: Epoch, records: readonly RemoteRecord[]) {
    this.#records = records;
    this.#frames = new Frames(epoch.client);
    this.#epoch = epoch;
    this.#index = epoch.indexOf(records);
  }

  async #follow(epoch: Epoch): Promise<void> {
    const valid = new Set(await epoch.validRecords(this.#records));
    const gone = this.#records.find((record) => !valid.has(record));
    if (gone) throw notOnRemote(epoch.client, gone.snapshot.id, "It was removed while it was being read.");
    [this.#epoch, this.#index] = [epoch, epoch.indexOf(this.#records)];
  }

  /** Lends the places of the objects that are still `wanted`, as often as a gc makes that necessary. */
  #withPlaces<Result>(wanted: Set<Hash>, work: (places: Locations) => Promise<Result>): Promise<Result> {
    throwIfAborted(this.#epoch.client.signal);
    return acrossEpochs(this.#epoch, async (epoch) => {
      if (epoch.number > this.#epoch.number) await this.#follow(epoch);
      const places = await this.#index.locate([...wanted]);
      for (const hash of wanted) if (!places.has(hash)) throw missingObject(hash);
      return work(places);
    });
  }

  get(hash: Hash): Promise<Uint8Array> {
    return this.#withPlaces(new Set([hash]), (places) =>
      this.#frames.object(hash, places.get(hash) as ObjectLocation),
    );
  }

  readonly each: ReadMany = (hashes, visit) => {
    const wanted = new Set(hashes);
    return this.#withPlaces(wanted, (places) =>
      this.#frames.each(places, async (hash, bytes) => {
        await visit(hash, bytes);
        wanted.delete(hash);
      }),
    );
  };

  fetch(hashes: readonly Hash[], take: FrameHandler): Promise<void> {
    const wanted = new Set(hashes);
    return this.#withPlaces(wanted, (places) =>
      this.#frames.fetch(places, async (frames) => {
        await take(frames);
        for (const { objects } of frames) for (const [, hash] of objects) wanted.delete(hash);
      }),
    );
  }
}
