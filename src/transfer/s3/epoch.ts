/**
 * An epoch is the period between two gcs on a remote. A record or pack is valid if it was written in the current
 * epoch or is in the live set. Anything else is permanently dead, even if it has not been deleted yet. So no step
 * depends on a clock: a push or a gc may stall for any time, and what it then writes or deletes is harmless.
 */

import type { Codec, Hash } from "../../layers/packs/object.js";
import type { SnapshotManifest } from "../manifest.js";
import type { Client } from "./client.js";
import type { RemoteRecord, State } from "./documents.js";
import { epochOf, PACKS, RECORDS } from "./keys.js";
import { LIVE_SET_WIDTH } from "./table-format.js";
import { Index, TableReader } from "./tables.js";

/** A snapshot's entry in the live set. */
export function snapshotKey({ id, digest }: SnapshotManifest, codec: Codec): Hash {
  return codec.hash(Buffer.from(`${RECORDS}${id} ${digest}`));
}

/** A history's entry in the live set. `id` is that of the record that has it. */
export function historyKey(id: string, history: string, codec: Codec): Hash {
  return codec.hash(Buffer.from(`histories/${id} ${history}`));
}

/** A pack's entry in the live set. */
export function packKey(name: string, codec: Codec): Hash {
  return codec.hash(Buffer.from(PACKS + name));
}

/** The remote's state at the time of one read. */
export class Epoch {
  readonly client: Client;
  readonly state: State;
  readonly etag: string;
  readonly number: number;
  readonly writtenAt: number;
  readonly #liveSet: TableReader | null;

  constructor(client: Client, state: State, etag: string, writtenAt = Date.now()) {
    this.writtenAt = writtenAt;
    this.client = client;
    this.state = state;
    this.etag = etag;
    this.number = state.epoch;
    this.#liveSet = state.liveSet && new TableReader(client, state.liveSet, LIVE_SET_WIDTH);
  }

  async #valid<Item>(
    items: readonly Item[],
    writtenIn: (item: Item) => number,
    entryOf: (item: Item) => Hash,
  ): Promise<Item[]> {
    const old = new Map(items.filter((item) => writtenIn(item) < this.number).map((item) => [item, entryOf(item)]));
    const kept = new Set<Hash>();
    await this.#liveSet?.find([...old.values()], (hash) => kept.add(hash));
    return items.filter((item) => !old.has(item) || kept.has(old.get(item) as Hash));
  }

  validRecords(records: readonly RemoteRecord[]): Promise<RemoteRecord[]> {
    const { codec } = this.client.remote;
    return this.#valid(
      records,
      ({ epoch }) => epoch,
      ({ snapshot, within }) =>
        within ? historyKey(within.id, within.history.hash, codec) : snapshotKey(snapshot, codec),
    );
  }

  /** The hash of a valid record's history, if it has one. */
  async validHistory({ snapshot, epoch, histories = [] }: RemoteRecord): Promise<string | undefined> {
    const entryOf = (history: string): Hash => historyKey(snapshot.id, history, this.client.remote.codec);
    return (await this.#valid(histories, () => epoch, entryOf))[0];
  }

  validPacks<Pack extends { name: string }>(packs: readonly Pack[]): Promise<Pack[]> {
    return this.#valid(
      packs,
      ({ name }) => epochOf(name),
      ({ name }) => packKey(name, this.client.remote.codec),
    );
  }

  /** The index that locates the objects of these records, which must be valid. */
  indexOf(records: readonly RemoteRecord[]): Index {
    const current = records.filter(({ epoch }) => epoch >= this.number);
    return new Index(
      this.client,
      [...new Set(current.map(({ inline }) => inline))],
      [...current.flatMap(({ tables }) => tables), ...this.state.index],
    );
  }
}
