/**
 * A gc builds the next epoch beside the current one, which it leaves intact:
 *
 *   1. It marks what the snapshots need, copies those objects out of obsolete packs, and writes their index.
 *   2. It sets the gc lock in the state. A push that has not yet made its final read of the state now waits.
 *   3. It repeats step 1 for the snapshots that were pushed in the meantime, and writes the live set.
 *   4. It swaps the locked state for the next epoch's. That fails if a push has broken the lock.
 *   5. It deletes the dead packs and tables.
 */

import * as check from "../../api/check.js";
import type { RemoteGcOptions, RemoteGcResult } from "../../api/remote.js";
import { unlessDamage } from "../../errors.js";
import { parseAge } from "../../layers/encoding/units.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { Frame } from "../../layers/packs/frame.js";
import type { Hash } from "../../layers/packs/object.js";
import { ObjectSet, topsOf } from "../../layers/walk.js";
import { isId } from "../../platform/ids.js";
import { meter } from "../../platform/progress.js";
import { Reframer } from "../../store/packs/reframe.js";
import type { SnapshotManifest } from "../manifest.js";
import { pickedObjects } from "../receive.js";
import type { ListedObject } from "./bucket.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES } from "./documents.js";
import { type Epoch, historyKey, packKey, snapshotKey } from "./epoch.js";
import { withDetails } from "./errors.js";
import { type PackPlan, planPacks } from "./gc-plan.js";
import { History, type PageCache } from "./history-format.js";
import { epochOf, PACKS, STATE_KEY, TABLES } from "./keys.js";
import { PackIndexes } from "./pack-indexes.js";
import { listPacks, type Uploaded, uploadPacks } from "./packs.js";
import { fetchRecord, listRecordKeys } from "./records.js";
import { deleteTombstones } from "./remove.js";
import { AGAIN, acrossEpochs, checkConditions, readState, rereadState, waitForGc, writeState } from "./state.js";
import type { Locations, TableRef } from "./table-format.js";
import { writeTable } from "./tables.js";

const DEFAULT_GRACE = "1h";

export const GC_OPTIONS = { ...check.LONG_CALL, dryRun: check.flag, thorough: check.flag, grace: check.age };

const sizeOf = (objects: readonly { size: number }[]): number => objects.reduce((sum, { size }) => sum + size, 0);

/** If the live set cannot be read, every item is treated as valid. That may keep too much, but never too little. */
async function validOrAll<Item>(items: Item[], valid: Promise<Item[]>): Promise<Item[]> {
  return (await valid.catch(unlessDamage)) ?? items;
}

interface LiveRecord {
  snapshot: SnapshotManifest;
  history: string | undefined;
}

class GarbageCollection {
  readonly #epoch: Epoch;
  readonly #client: Client;
  readonly #options: RemoteGcOptions;
  readonly #indexes: PackIndexes;
  readonly #marked = new ObjectSet();
  /** The valid records read so far, by id. A dead or missing record is read again, since it may be pushed again. */
  readonly #records = new Map<string, LiveRecord & { etag: string }>();
  readonly #historyPages: PageCache = new Map();
  /** The histories that have been marked, and the roots of the snapshots. */
  readonly #done = new Set<string>();
  readonly #written: Uploaded["packs"] = [];
  /** The snapshots, packs and tombstones of the latest listing. */
  #snapshots: LiveRecord[] = [];
  #packs: ListedObject[] = [];
  #tombstones: ListedObject[] = [];

  constructor(epoch: Epoch, options: RemoteGcOptions) {
    this.#epoch = epoch;
    this.#client = epoch.client;
    this.#options = options;
    this.#indexes = new PackIndexes(epoch.client);
  }

  /** Records are listed first, so that the listing of packs includes every pack that a record refers to. */
  async #listRecordsAndPacks(): Promise<void> {
    const client = this.#client;
    const { records: listed, tombstones } = await listRecordKeys(client);
    this.#tombstones = tombstones;
    const fresh = listed.filter(({ name, etag }) => this.#records.get(name)?.etag !== etag);
    await client.map(fresh, async ({ name, etag }) => {
      const found = await fetchRecord(client, name);
      const [record] = found ? await validOrAll([found], this.#epoch.validRecords([found])) : [];
      if (!record) return;
      const history = await this.#epoch
        .validHistory(record)
        .catch((error) => unlessDamage(error) ?? record.histories?.[0]);
      this.#records.set(name, { etag, snapshot: { ...record.snapshot, ancestors: [] }, history });
    });
    this.#snapshots = listed.flatMap(({ name }) => this.#records.get(name) ?? []);
    this.#packs = await listPacks(client);
    const ours = new Set(this.#written.map(({ name }) => name));
    const others = this.#packs.filter(({ name }) => !ours.has(name));
    await this.#indexes.add(await validOrAll(others, this.#epoch.validPacks(others)));
  }

  /** Returns the objects of a snapshot and its history that were not marked yet. */
  async #markRecord({ snapshot, history: hash }: LiveRecord): Promise<Hash[]> {
    const { each } = this.#indexes;
    const isNew = (key: string): boolean => this.#done.size < this.#done.add(key).size;
    const history =
      hash !== undefined && isNew(hash)
        ? await History.read(each, hash, snapshot, this.#client.remote.codec, this.#historyPages)
        : undefined;
    const snapshots = [snapshot, ...(history?.snapshots.values() ?? [])].filter(({ roots }) => isNew(roots));
    const found = await this.#marked.addTrees(
      each,
      snapshots.flatMap((one) => topsOf(rootsOf(one))),
    );
    const collector = this.#marked.collector((object) => found.push(object));
    for (const object of history?.objects ?? []) collector.visit({ hash: object, length: 0, isPage: false });
    return found.map((object) => object.hash);
  }

  /** Returns the locations of the objects that the snapshots need, except those that an earlier call marked. */
  async #mark(): Promise<Locations> {
    await this.#listRecordsAndPacks();
    const advance = meter(this.#options, "mark", "snapshots", this.#snapshots.length);
    const locations: Locations = new Map();
    for (const record of this.#snapshots) {
      try {
        const hashes = await this.#markRecord(record);
        await this.#indexes.chooseCopies(hashes);
        await this.#client.remote.timeSlice.each(hashes, (hash) =>
          locations.set(hash, this.#indexes.locationOf(hash)),
        );
      } catch (error) {
        throw withDetails(error, { snapshot: record.snapshot.id });
      }
      advance(1);
    }
    return locations;
  }

  async #plan(needed: Locations): Promise<PackPlan> {
    const { grace = DEFAULT_GRACE, thorough = false } = this.#options;
    const graceMs = parseAge(grace);
    const liveBytes = new Map<string, number>();
    await this.#client.remote.timeSlice.each(needed.values(), (location) =>
      liveBytes.set(location.pack, (liveBytes.get(location.pack) ?? 0) + this.#indexes.shareOf(location)),
    );
    const packs = [...this.#indexes.packs.values()].map(({ name, size, modifiedAt }) => ({
      name,
      size,
      live: (liveBytes.get(name) ?? 0) / (this.#indexes.framedBytes.get(name) ?? 1),
      isYoung: graceMs > 0 && Date.now() - modifiedAt < graceMs,
    }));
    return planPacks(packs, thorough);
  }

  /** Copies the needed objects out of the obsolete packs, and writes an index of all needed objects. */
  async #repackAndIndex(needed: Locations, obsolete: ReadonlySet<string>): Promise<TableRef[]> {
    if (needed.size === 0) return [];
    const { codec, timeSlice } = this.#client.remote;
    const moving: Locations = new Map();
    await timeSlice.each(needed, ([hash, location]) => obsolete.has(location.pack) && moving.set(hash, location));
    const { locations, packs } = await uploadPacks(
      this.#epoch,
      "bulk",
      meter(this.#options, "repack", "bytes"),
      async (add) => {
        const reframer = new Reframer(codec);
        await this.#indexes.frames.fetch(moving, async (picked) => {
          for (const { bytes, objects } of picked) {
            const frame = new Frame(bytes, codec);
            reframer.add(bytes, frame, pickedObjects(frame, { bytes, objects }));
            for (const full of reframer.take()) await add(full);
            await timeSlice.yieldIfOver();
          }
        });
        for (const last of reframer.finish()) await add(last);
      },
    );
    this.#written.push(...packs);
    await timeSlice.each(locations, ([hash, location]) => needed.set(hash, location));
    return [await writeTable(this.#client, this.#epoch.number, needed)];
  }

  /** Steps 2 to 4. Returns undefined if another host changed the state in the meantime. */
  async #startNextEpoch(
    firstTables: TableRef[],
    obsolete: ReadonlySet<string>,
  ): Promise<{ next: Epoch; kept: Set<string> } | undefined> {
    const client = this.#client;
    const { codec } = client.remote;
    const { number } = this.#epoch;
    const unlocked = await waitForGc(await rereadState(client));
    const locked =
      unlocked.number === number &&
      (await writeState(client, { ...unlocked.state, gcLocked: true }, unlocked.etag));
    if (!locked) return undefined;
    try {
      const index = [...firstTables, ...(await this.#repackAndIndex(await this.#mark(), obsolete))];
      const kept = new Set(
        [...this.#indexes.packs.keys(), ...this.#written.map(({ name }) => name)].filter(
          (name) => !obsolete.has(name),
        ),
      );
      const entries = new Set<Hash>();
      await client.remote.timeSlice.each(kept, (name) => entries.add(packKey(name, codec)));
      await client.remote.timeSlice.each(this.#snapshots, ({ snapshot, history }) => {
        entries.add(snapshotKey(snapshot, codec));
        if (history !== undefined) entries.add(historyKey(snapshot.id, history, codec));
      });
      const liveSet = await writeTable(client, number, entries);
      const next = await writeState(client, { ...unlocked.state, epoch: number + 1, index, liveSet }, locked.etag);
      for (const { name } of [...index, liveSet]) kept.add(name);
      return next && { next, kept };
    } catch (error) {
      // If this fails too, the next push breaks the lock.
      await writeState(client.forCleanup(), unlocked.state, locked.etag).catch(() => {});
      throw error;
    }
  }

  async run(): Promise<Omit<RemoteGcResult, "retainedBytes"> | typeof AGAIN> {
    const { dryRun = false } = this.#options;
    const needed = await this.#mark();
    const { deleted, rewritten, deferred } = await this.#plan(needed);
    const result = { dryRun, packsRewritten: rewritten.length, deferredBytes: sizeOf(deferred) };
    if (dryRun) {
      const gone = [...deleted, ...this.#packs.filter(({ name }) => !this.#indexes.packs.has(name))];
      const reclaimed = rewritten.map(({ size, live }) => ({ size: Math.round(size * (1 - live)) }));
      return { ...result, freedBytes: sizeOf([...gone, ...reclaimed]), packsDeleted: gone.length };
    }
    const obsolete = new Set([...deleted, ...rewritten].map(({ name }) => name));
    const switched = await this.#startNextEpoch(await this.#repackAndIndex(needed, obsolete), obsolete);
    if (!switched) return AGAIN;
    const isDead = ({ name }: ListedObject): boolean =>
      isId(name) && epochOf(name) < switched.next.number && !switched.kept.has(name);
    const [packs, tables] = [this.#packs.filter(isDead), (await this.#client.list(TABLES)).filter(isDead)];
    await this.#client.removeMany([
      ...packs.map(({ name }) => PACKS + name),
      ...tables.map(({ name }) => TABLES + name),
    ]);
    await deleteTombstones(switched.next, this.#tombstones);
    const freedBytes = Math.max(0, sizeOf(packs) - sizeOf(this.#written));
    return { ...result, freedBytes, packsDeleted: Math.max(0, packs.length - rewritten.length) };
  }
}

/** If the bucket's settings may not be read, the state tells: it has a version if the bucket gave it one. */
async function keepsVersions(client: Client): Promise<boolean> {
  return (await client.isVersioned()) ?? (await client.get(STATE_KEY, MAX_DOCUMENT_BYTES))?.hasVersion ?? false;
}

export async function collectRemote(client: Client, options: RemoteGcOptions): Promise<RemoteGcResult> {
  const { dryRun = false } = options;
  const first = await readState(client);
  if (!first)
    return { dryRun, freedBytes: 0, packsDeleted: 0, packsRewritten: 0, deferredBytes: 0, retainedBytes: 0 };
  if (!dryRun) await checkConditions(client);
  const result = await acrossEpochs(first, (epoch) => new GarbageCollection(epoch, options).run());
  const isRetained = result.freedBytes > 0 && (await keepsVersions(client));
  return isRetained
    ? { ...result, freedBytes: 0, retainedBytes: result.freedBytes }
    : { ...result, retainedBytes: 0 };
}
