/**
 * Finds the snapshots that a remote holds in the histories of records. Each is read through the index of the record
 * whose history holds it, and is valid as long as that history is.
 */
import type { VarveError } from "../../errors.js";
import { missingObject } from "../../layers/packs/frame-reader.js";
import type { ReadMany } from "../../layers/walk.js";
import type { SnapshotManifest } from "../manifest.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { Frames } from "./frames.js";
import { History, type PageCache } from "./history-format.js";
import { readRecord, recordIds } from "./records.js";
import { rereadState } from "./state.js";

/** Every snapshot on a remote, by id, and the first damage that kept any from being read. */
export interface Inventory {
  records: Map<string, RemoteRecord>;
  damage: VarveError | undefined;
}

/** What a snapshot in a record's history would have as a record of its own. */
export function recordWithin(holder: RemoteRecord, history: History, snapshot: SnapshotManifest): RemoteRecord {
  const { epoch, inline, tables, token } = holder;
  return {
    snapshot,
    epoch,
    inline,
    tables,
    token,
    within: { id: holder.within?.id ?? holder.snapshot.id, history },
  };
}

/** The histories of one epoch, with the caches that their readers share. */
export class Histories {
  static readonly #all = new WeakMap<Epoch, Histories>();
  readonly pages: PageCache = new Map();
  readonly #epoch: Epoch;
  readonly #frames: Frames;
  readonly #read = new WeakMap<RemoteRecord, History>();
  #inventory: Promise<Inventory> | undefined;

  private constructor(epoch: Epoch) {
    this.#epoch = epoch;
    this.#frames = new Frames(epoch.client);
  }

  static of(epoch: Epoch): Histories {
    if (!Histories.#all.has(epoch)) Histories.#all.set(epoch, new Histories(epoch));
    return Histories.#all.get(epoch) as Histories;
  }

  /** The history that a valid record has, or is part of. */
  async get(record: RemoteRecord): Promise<History | undefined> {
    const known = record.within?.history ?? this.#read.get(record);
    const hash = known ? undefined : await this.#epoch.validHistory(record);
    if (hash === undefined) return known;
    const index = this.#epoch.indexOf([record]);
    const read: ReadMany = async (hashes, visit) => {
      const locations = await index.locate(hashes);
      for (const wanted of hashes) if (!locations.has(wanted)) throw missingObject(wanted);
      await this.#frames.each(locations, visit);
    };
    const { codec } = this.#epoch.client.remote;
    const history = await History.read(read, hash, record.snapshot, codec, this.pages).catch((error) => {
      throw withDetails(error, { snapshot: record.snapshot.id });
    });
    this.#read.set(record, history);
    return history;
  }

  /** Fetches every record and history. */
  inventory(): Promise<Inventory> {
    this.#inventory ??= this.#takeInventory();
    return this.#inventory;
  }

  async #takeInventory(): Promise<Inventory> {
    const epoch = this.#epoch;
    const { client } = epoch;
    const records = new Map<string, RemoteRecord>();
    const add = async (id: string): Promise<void> => {
      const record = await readRecord(epoch, id);
      if (!record) return;
      // Objects are read only through the records of histories, so the index entries of the others are dropped.
      records.set(id, { ...record, inline: new Uint8Array(0) });
      const history = await this.get(record);
      for (const snapshot of history?.snapshots.values() ?? [])
        if (!records.has(snapshot.id)) records.set(snapshot.id, recordWithin(record, history as History, snapshot));
    };
    const outcomes = await client.map(await recordIds(client), (id) => add(id).catch(damageOrThrow));
    const damage = outcomes.find((outcome) => outcome !== undefined);
    // After a gc, this makes the caller start over.
    if (damage && (await rereadState(client)).number !== epoch.number) throw damage;
    return { records, damage };
  }

  /** The snapshots that have no record of their own, among those whose id `matches`. */
  async search(matches: (id: string) => boolean): Promise<{ found: RemoteRecord[]; damage?: VarveError }> {
    if (!this.#epoch.state.hasHistories) return { found: [] };
    const { records, damage } = await this.inventory();
    return {
      found: [...records.values()].filter(({ snapshot, within }) => within && matches(snapshot.id)),
      damage,
    };
  }
}
