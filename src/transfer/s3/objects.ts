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

/**
 * Reads the objects of some snapshots. It takes no lock on the remote, and looks objects up again if a gc moves
 * them.
 */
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

  async #switchTo(epoch: Epoch): Promise<void> {
    const valid = new Set(await epoch.validRecords(this.#records));
    const gone = this.#records.find((record) => !valid.has(record));
    if (gone) throw notOnRemote(epoch.client, gone.snapshot.id, "It was removed while it was being read.");
    [this.#epoch, this.#index] = [epoch, epoch.indexOf(this.#records)];
  }

  /** Calls `work` with the locations of the objects that are still `wanted`, and again if a gc has moved them. */
  #withLocations<Result>(wanted: Set<Hash>, work: (locations: Locations) => Promise<Result>): Promise<Result> {
    throwIfAborted(this.#epoch.client.signal);
    return acrossEpochs(this.#epoch, async (epoch) => {
      if (epoch.number > this.#epoch.number) await this.#switchTo(epoch);
      const locations = await this.#index.locate([...wanted]);
      for (const hash of wanted) if (!locations.has(hash)) throw missingObject(hash);
      return work(locations);
    });
  }

  get(hash: Hash): Promise<Uint8Array> {
    return this.#withLocations(new Set([hash]), (locations) =>
      this.#frames.object(hash, locations.get(hash) as ObjectLocation),
    );
  }

  readonly each: ReadMany = (hashes, visit) => {
    const wanted = new Set(hashes);
    return this.#withLocations(wanted, (locations) =>
      this.#frames.each(locations, async (hash, bytes) => {
        await visit(hash, bytes);
        wanted.delete(hash);
      }),
    );
  };

  /** With `inOrder`, the first of the hashes are asked for first. */
  fetch(hashes: readonly Hash[], handle: FrameHandler, inOrder = false): Promise<void> {
    const wanted = new Set(hashes);
    const ordered = (locations: Locations): Locations =>
      inOrder ? new Map([...wanted].map((hash) => [hash, locations.get(hash) as ObjectLocation])) : locations;
    return this.#withLocations(wanted, (locations) =>
      this.#frames.fetch(
        ordered(locations),
        async (frames) => {
          await handle(frames);
          for (const { objects } of frames) for (const [, hash] of objects) wanted.delete(hash);
        },
        inOrder,
      ),
    );
  }
}
