import * as check from "../../api/check.js";
import type { RemoteVerifyOptions } from "../../api/remote.js";
import type { Problem, VerifyResult } from "../../api/repair.js";
import { corrupt, damageIn, invalid, quote, unlessDamage } from "../../errors.js";
import { Audit, type AuditOptions } from "../../layers/audit.js";
import { wrongLength } from "../../layers/content.js";
import type { Roots } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { missingObject } from "../../layers/packs/frame-reader.js";
import type { Hash } from "../../layers/packs/object.js";
import type { ReadMany } from "../../layers/walk.js";
import { ObjectSet, topsOf } from "../../layers/walk.js";
import { meter } from "../../platform/progress.js";
import type { SnapshotManifest } from "../manifest.js";
import type { Client } from "./client.js";
import type { RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { damageOrThrow } from "./errors.js";
import { Frames, frameKey } from "./frames.js";
import { Histories } from "./histories.js";
import { PACKS, RECORDS, TAGS } from "./keys.js";
import { listPacks, readPackIndex } from "./packs.js";
import { listRecordKeys, readRecord } from "./records.js";
import { findRecord } from "./refs.js";
import { AGAIN, acrossEpochs, readState, rereadState } from "./state.js";
import type { ObjectLocation } from "./table-format.js";
import type { Index } from "./tables.js";
import { readTag, readTags } from "./tags.js";

export const VERIFY_OPTIONS = { ...check.LONG_CALL, snapshots: check.strings, full: check.flag };

type Checker = (snapshot: SnapshotManifest) => Promise<Problem[]>;

const copyKey = (hash: Hash, location: ObjectLocation): string => `${frameKey(location)} ${location.slot} ${hash}`;

/** Checks snapshots as a reader would find them: each through its own index. */
class Verification {
  readonly problems: Problem[] = [];
  readonly #epoch: Epoch;
  readonly #options: RemoteVerifyOptions;
  readonly #frames: Frames;
  readonly #advance: (bytes: number) => void;
  /** The lengths of the objects that have been read, by location and hash. */
  readonly #lengths = new Map<string, number>();
  readonly #packIndexChecks = new Map<string, Promise<void>>();
  #packSizes = new Map<string, number>();
  /** The snapshots of earlier epochs share one index, and therefore one audit. */
  #earlierEpochChecker: Checker | undefined;

  constructor(epoch: Epoch, options: RemoteVerifyOptions) {
    this.#epoch = epoch;
    this.#options = options;
    this.#frames = new Frames(epoch.client);
    this.#advance = meter(options, "verify", "bytes");
  }

  #report(snapshot: string | null, message: string): void {
    this.problems.push({ snapshot, area: null, path: null, message });
  }

  async #checkPack({ pack, offset, length }: ObjectLocation): Promise<void> {
    // The pack may be newer than the listing.
    if (!this.#packSizes.has(pack))
      this.#packSizes.set(pack, (await listPacks(this.#epoch.client, pack))[0]?.size ?? 0);
    const size = this.#packSizes.get(pack) as number;
    if (offset + length > size) throw corrupt(`${PACKS}${pack} is ${size === 0 ? "missing" : "cut short"}`);
    if (!this.#options.full) return;
    // Readers do not need a pack's own index, but gc does.
    if (!this.#packIndexChecks.has(pack))
      this.#packIndexChecks.set(
        pack,
        readPackIndex(this.#epoch.client, { name: pack, size }).then(() => {}),
      );
    await this.#packIndexChecks.get(pack);
  }

  #noteLength(hash: Hash, location: ObjectLocation, { length }: Uint8Array): void {
    this.#lengths.set(copyKey(hash, location), length);
    this.#advance(length);
  }

  /** An audit reads one object at a time, in path order. This prefetches the objects in pack order. */
  async #readAhead(index: Index, seen: ObjectSet, roots: Roots): Promise<void> {
    const read: ReadMany = async (hashes, visit) => this.#frames.each(await index.locate(hashes), visit);
    const objects = await seen.addTrees(read, topsOf(roots));
    if (!this.#options.full) return;
    const locations = await index.locate(objects.map(({ hash }) => hash));
    await this.#epoch.client.remote.timeSlice.each(
      locations,
      ([hash, location]) => this.#lengths.has(copyKey(hash, location)) && locations.delete(hash),
    );
    await this.#frames.each(locations, async (hash, bytes) =>
      this.#noteLength(hash, locations.get(hash) as ObjectLocation, bytes),
    );
  }

  #checkerOver(index: Index): Checker {
    const locate = async (hash: Hash): Promise<ObjectLocation> => {
      const location = (await index.locate([hash])).get(hash);
      if (!location) throw missingObject(hash);
      await this.#checkPack(location);
      return location;
    };
    const checkChunk: AuditOptions["checkChunk"] = async ({ hash, length }) => {
      const location = await locate(hash);
      if (!this.#options.full) return;
      const key = copyKey(hash, location);
      if (!this.#lengths.has(key)) this.#noteLength(hash, location, await this.#frames.object(hash, location));
      if (this.#lengths.get(key) !== length) throw wrongLength();
    };
    const get = async (hash: Hash): Promise<Uint8Array> => this.#frames.object(hash, await locate(hash));
    const audit = new Audit({ objects: { get }, checkChunk });
    const seen = new ObjectSet();
    return async (snapshot) => {
      // Damage is ignored here, because the audit finds it again and reports its path.
      await this.#readAhead(index, seen, rootsOf(snapshot)).catch(unlessDamage);
      return audit.problemsOf(snapshot.id, rootsOf(snapshot));
    };
  }

  async #checkHistory(record: RemoteRecord, checker: Checker): Promise<void> {
    const { id } = record.snapshot;
    try {
      const history = await Histories.of(this.#epoch).get(record);
      if (!history) return;
      // Another history may have had the same pages read, from elsewhere.
      const locations = await this.#epoch.indexOf([record]).locate(history.objects);
      for (const hash of history.objects) if (!locations.has(hash)) throw missingObject(hash);
      for (const location of locations.values()) await this.#checkPack(location);
      await this.#frames.each(locations, async () => {});
      for (const snapshot of history.snapshots.values())
        if (snapshot.id !== id) this.problems.push(...(await checker(snapshot)));
    } catch (error) {
      this.#report(id, `its history cannot be read: ${damageIn(damageOrThrow(error))}`);
    }
  }

  /** Returns whether the snapshot's record exists, damaged or not. */
  async #checkSnapshot(ref: string, find: typeof readRecord): Promise<boolean> {
    const epoch = this.#epoch;
    const record = await find(epoch, ref).catch(damageOrThrow);
    if (record instanceof Error)
      this.#report((record.details.snapshot as string | undefined) ?? null, damageIn(record) as string);
    else if (record) {
      this.#earlierEpochChecker ??= this.#checkerOver(epoch.indexOf([]));
      const checker =
        record.epoch < epoch.number ? this.#earlierEpochChecker : this.#checkerOver(epoch.indexOf([record]));
      this.problems.push(...(await checker(record.snapshot)));
      if (!record.within) await this.#checkHistory(record, checker);
    }
    return record !== undefined;
  }

  async run(): Promise<void> {
    const { client } = this.#epoch;
    const { snapshots: refs } = this.#options;
    this.#packSizes = new Map((await listPacks(client)).map(({ name, size }) => [name, size]));
    for (const ref of refs ?? []) await this.#checkSnapshot(ref, findRecord);
    if (refs) return;
    for (const folder of client.remote.encrypted ? [RECORDS, TAGS] : []) {
      for (const { forgedName } of await client.list(folder))
        if (forgedName) this.#report(null, `${quote(folder + forgedName)} was renamed, or written without a key`);
    }
    const tags = await readTags(client);
    const present = new Set<string>();
    // A record that is cut short can have the size of a tombstone, so those are read too.
    const { records, tombstones } = await listRecordKeys(client);
    for (const { name: id } of [...records, ...tombstones])
      if (await this.#checkSnapshot(id, readRecord)) present.add(id);
    for (const { name, snapshot, damage } of tags) {
      if (damage) this.#report(null, `the tag ${quote(name)} cannot be read: ${damageIn(damage)}`);
      // The tag may have been moved, and its snapshot removed, since the tag was read.
      else if (snapshot !== null && !present.has(snapshot) && (await readTag(client, name)).snapshot === snapshot)
        this.#report(snapshot, `it is missing, and the tag ${quote(name)} names it`);
    }
  }
}

export async function verifyRemote(client: Client, options: RemoteVerifyOptions): Promise<VerifyResult> {
  const first = await readState(client);
  const { url } = client.remote;
  // A mistyped or wiped prefix must not be reported as intact.
  if (!first) throw invalid(`Nothing has been pushed to ${url}. Check the URL.`, { reason: "empty", remote: url });
  return acrossEpochs(first, async (epoch) => {
    const verification = new Verification(epoch, options);
    await verification.run();
    // Several histories can hold one snapshot.
    const problems = [...new Map(verification.problems.map((each) => [JSON.stringify(each), each])).values()];
    if (problems.length > 0 && (await rereadState(client)).number !== epoch.number) return AGAIN;
    return { ok: problems.length === 0, problems };
  });
}
