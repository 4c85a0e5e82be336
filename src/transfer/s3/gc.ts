/**
 * A gc builds the next epoch beside the present one, which it leaves whole:
 *
 *   1. It marks what the snapshots need, copies that out of the packs that it lets go, and writes an index of it.
 *   2. It seals the state. A push that has not looked at the state by now waits, and does not resolve.
 *   3. It does the same for the snapshots that have come since, and writes the roster.
 *   4. It swaps the sealed state for the next epoch's. That fails if a push has lifted the seal.
 *   5. It deletes what is void.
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
import type { Traveller } from "../manifest.js";
import { pickedObjects } from "../receive.js";
import type { Listed } from "./bucket.js";
import type { Link } from "./client.js";
import { type Epoch, packOnRoster, snapshotOnRoster } from "./epoch.js";
import { about } from "./errors.js";
import { type Plan, planPacks } from "./gc-plan.js";
import { epochOf, PACKS, RECORDS, RUNS } from "./keys.js";
import { Census } from "./pack-indexes.js";
import { listPacks, type Uploaded, uploadPacks } from "./packs.js";
import { fetchRecord } from "./records.js";
import { AGAIN, acrossEpochs, checkConditions, readState, rereadState, unsealed, writeState } from "./state.js";
import type { Places, RunRef } from "./table-format.js";
import { writeRun } from "./tables.js";

const DEFAULT_GRACE = "1h";

export const GC_OPTIONS = { ...check.LONG_CALL, dryRun: check.flag, thorough: check.flag, grace: check.age };

const sizeOf = (objects: readonly { size: number }[]): number => objects.reduce((sum, { size }) => sum + size, 0);

/** With a roster that cannot be read, everything is taken to count. That keeps too much, and never too little. */
async function orAll<Item>(items: Item[], valid: Promise<Item[]>): Promise<Item[]> {
  return (await valid.catch(unlessDamage)) ?? items;
}

class Collection {
  readonly #epoch: Epoch;
  readonly #link: Link;
  readonly #options: RemoteGcOptions;
  readonly #census: Census;
  readonly #marked = new ObjectSet();
  /** The valid records that it has read, by id. One that was void or gone is read again, since it may be back. */
  readonly #records = new Map<string, { etag: string; snapshot: Traveller }>();
  readonly #written: Uploaded["packs"] = [];
  /** By the last listings. */
  #snapshots: Traveller[] = [];
  #packs: Listed[] = [];

  constructor(epoch: Epoch, options: RemoteGcOptions) {
    this.#epoch = epoch;
    this.#link = epoch.link;
    this.#options = options;
    this.#census = new Census(epoch.link);
  }

  /** Records before packs, so that it sees every pack that one of them names. */
  async #survey(): Promise<void> {
    const link = this.#link;
    const listed = (await link.list(RECORDS)).filter(({ name }) => isId(name));
    const fresh = listed.filter(({ name, etag }) => this.#records.get(name)?.etag !== etag);
    await link.map(fresh, async ({ name, etag }) => {
      const found = await fetchRecord(link, name);
      const [record] = found ? await orAll([found], this.#epoch.validRecords([found])) : [];
      if (record) this.#records.set(name, { etag, snapshot: { ...record.snapshot, ancestors: [] } });
    });
    this.#snapshots = listed.flatMap(({ name }) => this.#records.get(name)?.snapshot ?? []);
    this.#packs = await listPacks(link);
    const ours = new Set(this.#written.map(({ name }) => name));
    const others = this.#packs.filter(({ name }) => !ours.has(name));
    await this.#census.add(await orAll(others, this.#epoch.validPacks(others)));
  }

  /** The places of what the snapshots need, beyond what it has marked before. */
  async #mark(): Promise<Places> {
    await this.#survey();
    const advance = meter(this.#options, "mark", "snapshots", this.#snapshots.length);
    const places: Places = new Map();
    for (const snapshot of this.#snapshots) {
      try {
        const found = await this.#marked.addTrees(this.#census.each, topsOf(rootsOf(snapshot)));
        const hashes = found.map(({ hash }) => hash);
        await this.#census.chooseCopies(hashes);
        await this.#link.site.pace.each(hashes, (hash) => places.set(hash, this.#census.placeOf(hash)));
      } catch (error) {
        throw about(error, { snapshot: snapshot.id });
      }
      advance(1);
    }
    return places;
  }

  async #plan(needed: Places): Promise<Plan> {
    const { grace = DEFAULT_GRACE, thorough = false } = this.#options;
    const graceMs = parseAge(grace);
    const liveBytes = new Map<string, number>();
    await this.#link.site.pace.each(needed.values(), (place) =>
      liveBytes.set(place.pack, (liveBytes.get(place.pack) ?? 0) + this.#census.shareOf(place)),
    );
    const packs = [...this.#census.packs.values()].map(({ name, size, modifiedAt }) => ({
      name,
      size,
      live: (liveBytes.get(name) ?? 0) / (this.#census.framedBytes.get(name) ?? 1),
      isYoung: graceMs > 0 && Date.now() - modifiedAt < graceMs,
    }));
    return planPacks(packs, thorough);
  }

  /** Copies objects out of the packs that are to go, and writes an index of them all. */
  async #keep(needed: Places, going: ReadonlySet<string>): Promise<RunRef[]> {
    if (needed.size === 0) return [];
    const { codec, pace } = this.#link.site;
    const moving: Places = new Map();
    await pace.each(needed, ([hash, place]) => going.has(place.pack) && moving.set(hash, place));
    const { places, packs } = await uploadPacks(
      this.#epoch,
      "bulk",
      meter(this.#options, "repack", "bytes"),
      async (add) => {
        const reframer = new Reframer(codec);
        await this.#census.frames.fetch(moving, async (picked) => {
          for (const { bytes, objects } of picked) {
            const frame = new Frame(bytes, codec);
            reframer.add(bytes, frame, pickedObjects(frame, { bytes, objects }));
            for (const full of reframer.take()) await add(full);
            await pace.breathe();
          }
        });
        for (const last of reframer.finish()) await add(last);
      },
    );
    this.#written.push(...packs);
    await pace.each(places, ([hash, place]) => needed.set(hash, place));
    return [await writeRun(this.#link, this.#epoch.number, needed)];
  }

  /** Steps 2 to 4. Undefined if another host has come between. */
  async #switch(
    early: RunRef[],
    going: ReadonlySet<string>,
  ): Promise<{ next: Epoch; kept: Set<string> } | undefined> {
    const link = this.#link;
    const { codec } = link.site;
    const { number } = this.#epoch;
    const open = await unsealed(await rereadState(link));
    const sealed = open.number === number && (await writeState(link, { ...open.state, sealed: true }, open.etag));
    if (!sealed) return undefined;
    try {
      const index = [...early, ...(await this.#keep(await this.#mark(), going))];
      const kept = new Set(
        [...this.#census.packs.keys(), ...this.#written.map(({ name }) => name)].filter((name) => !going.has(name)),
      );
      const entries = new Set<Hash>();
      await link.site.pace.each(kept, (name) => entries.add(packOnRoster(name, codec)));
      await link.site.pace.each(this.#snapshots, (snapshot) => entries.add(snapshotOnRoster(snapshot, codec)));
      const roster = await writeRun(link, number, entries);
      const next = await writeState(link, { epoch: number + 1, index, roster, sealed: false }, sealed.etag);
      for (const { name } of [...index, roster]) kept.add(name);
      return next && { next, kept };
    } catch (error) {
      // If this fails too, the next push lifts the seal.
      await writeState(link.forCleanup(), open.state, sealed.etag).catch(() => {});
      throw error;
    }
  }

  async run(): Promise<RemoteGcResult | typeof AGAIN> {
    const { dryRun = false } = this.#options;
    const needed = await this.#mark();
    const { deleted, rewritten, deferred } = await this.#plan(needed);
    const result = { dryRun, packsRewritten: rewritten.length, deferredBytes: sizeOf(deferred) };
    if (dryRun) {
      const gone = [...deleted, ...this.#packs.filter(({ name }) => !this.#census.packs.has(name))];
      const spared = rewritten.map(({ size, live }) => ({ size: Math.round(size * (1 - live)) }));
      return { ...result, freedBytes: sizeOf([...gone, ...spared]), packsDeleted: gone.length };
    }
    const going = new Set([...deleted, ...rewritten].map(({ name }) => name));
    const switched = await this.#switch(await this.#keep(needed, going), going);
    if (!switched) return AGAIN;
    const isVoid = ({ name }: Listed): boolean =>
      isId(name) && epochOf(name) < switched.next.number && !switched.kept.has(name);
    const [packs, runs] = [this.#packs.filter(isVoid), (await this.#link.list(RUNS)).filter(isVoid)];
    await this.#link.removeMany([...packs.map(({ name }) => PACKS + name), ...runs.map(({ name }) => RUNS + name)]);
    const freedBytes = Math.max(0, sizeOf(packs) - sizeOf(this.#written));
    return { ...result, freedBytes, packsDeleted: Math.max(0, packs.length - rewritten.length) };
  }
}

export async function collectRemote(link: Link, options: RemoteGcOptions): Promise<RemoteGcResult> {
  const { dryRun = false } = options;
  const first = await readState(link);
  if (!first) return { dryRun, freedBytes: 0, packsDeleted: 0, packsRewritten: 0, deferredBytes: 0 };
  if (!dryRun) await checkConditions(link);
  return acrossEpochs(first, (epoch) => new Collection(epoch, options).run());
}
