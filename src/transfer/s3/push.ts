/**
 * A push writes the data, then the record, and then rereads the state. If the epoch is the same and there is no gc
 * lock, every later gc will see the record. Otherwise the record may be dead, and the push starts again, reusing
 * those of its packs that remain.
 */

import * as check from "../../api/check.js";
import type { Ref } from "../../api/common.js";
import type { PushOptions, PushResult } from "../../api/remote.js";
import type { SnapshotStats } from "../../api/snapshots.js";
import { invalid, unlessDamage, VarveError } from "../../errors.js";
import type { Extent } from "../../layers/content.js";
import { measure } from "../../layers/diff.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { Framer } from "../../layers/packs/framer.js";
import { cancellable, type Hash } from "../../layers/packs/object.js";
import { objectsBeyond, oneByOne, topsOf, totalLength } from "../../layers/walk.js";
import { discard } from "../../platform/buffers.js";
import { meter } from "../../platform/progress.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import { extractFrames } from "../../store/packs/extract.js";
import type { Storage } from "../../store/storage.js";
import { MAX_ANCESTORS } from "../../tree/ancestry.js";
import { holdAll, holding } from "../../tree/holds.js";
import { mention } from "../../tree/names.js";
import { resolveRef } from "../../tree/refs.js";
import { withAffectedPath } from "../../tree/trace-damage.js";
import { findHistory, type StoredHistory, snapshotsOf } from "../history.js";
import { type SnapshotManifest, toManifest } from "../manifest.js";
import type { Client } from "./client.js";
import { type Claim, MAX_HISTORIES, RECORD, type RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { Histories } from "./histories.js";
import { encodeHistory, type HistoryContent } from "./history-format.js";
import { type Kind, RECORDS, tagName } from "./keys.js";
import { uploadPacks } from "./packs.js";
import { contentOf, objectsToSend, withEarlierAncestors } from "./push-history.js";
import { ifValid, nearest, type RecordKey, readRecord, readRecordKey, recordIds } from "./records.js";
import { extendIndex, findCopies, isBulk } from "./reuse.js";
import {
  AGAIN,
  acrossEpochs,
  ensureState,
  isCurrentEpoch,
  rereadState,
  waitForGc,
  withHistories,
} from "./state.js";
import type { Locations } from "./table-format.js";
import { moveTag, readTag, type SeenTag, TAG_OPTIONS, withClaim } from "./tags.js";
import { newToken } from "./token.js";

/** A long push rereads the state after this many bytes, since packs written under an old epoch are dead. */
const BYTES_PER_STATE_CHECK = 64 * 1024 * 1024;
/** A push with history asks for this many ancestors one by one, and then lists the records. */
const PROBES_BEFORE_LISTING = 4;

export const PUSH_OPTIONS = {
  ...check.LONG_CALL,
  ...TAG_OPTIONS,
  tag: tagName,
  config: check.flag,
  full: check.flag,
  history: check.flag,
};

/** What a snapshot adds to the nearest ancestor that both the store and the remote have. */
interface Difference {
  base: RemoteRecord | undefined;
  objects: Extent[];
  stats: SnapshotStats;
  /** The new objects of a history itself, which are not in the store. */
  pages?: Map<Hash, Uint8Array>;
  /** Set if the remote may well have the objects, however few they are. */
  mayBeThere?: boolean;
}

class Push {
  /** The token of the record that this call last tried to write. */
  written: string | undefined;
  /** The claims of the snapshot's record. */
  claims: Claim[] | undefined;
  readonly #client: Client;
  readonly #storage: Storage;
  readonly #row: SnapshotRow;
  /** The tag to move. Its snapshot is probably the last one that this host pushed. */
  readonly #tag: SeenTag | undefined;
  readonly #options: PushOptions;
  readonly #ancestors: string[] = [];
  readonly #history: HistoryContent | undefined;

  constructor(
    client: Client,
    storage: Storage,
    row: SnapshotRow,
    history: HistoryContent | undefined,
    tag: SeenTag | undefined,
    options: PushOptions,
  ) {
    this.#history = history;
    this.#tag = tag;
    this.#client = client;
    this.#storage = storage;
    this.#row = row;
    this.#options = options;
    for (const id of storage.catalog.snapshots.lineageOf(row.id))
      if (this.#ancestors.push(id) === MAX_ANCESTORS) break;
  }

  readonly #throwAsStoreError = async (error: unknown): Promise<never> => {
    const traced = await withAffectedPath(this.#storage, [this.#row], error, "push", this.#client);
    throw withDetails(traced, { store: this.#storage.layout.root });
  };

  /** The snapshot's record on the remote, if it has a valid one. */
  #ownRecord(epoch: Epoch, { record }: RecordKey): Promise<RemoteRecord | undefined> {
    const { id, digest } = this.#row;
    if (!record || record.snapshot.digest === digest) return ifValid(epoch, record);
    const { url } = this.#client.remote;
    const message = `${url} has other content under the id of ${mention(this.#row)}. One of the two was altered; pull into another store to compare them.`;
    throw new VarveError("REMOTE_CONFLICT", message, { reason: "id-conflict", remote: url, snapshot: id });
  }

  /** A full push relies on nothing that is there, so it cannot keep snapshots that it does not send itself. */
  async #checkNothingIsDropped(epoch: Epoch, own: RemoteRecord): Promise<void> {
    const earlier = await Histories.of(epoch).get(own).catch(unlessDamage);
    const sent = new Set([this.#row.id, ...(this.#history?.chain ?? []).map(({ id }) => id)]);
    if (!earlier || (this.#history && earlier.content.chain.every(({ id }) => sent.has(id)))) return;
    const { url } = this.#client.remote;
    const message = `${mention(this.#row)} has a history on ${url}, which this full push would cut short. Push with history from a store that has all of it, or remove the snapshot there first.`;
    throw new VarveError("REMOTE_CONFLICT", message, {
      reason: "has-history",
      remote: url,
      snapshot: this.#row.id,
    });
  }

  async #findBase(epoch: Epoch): Promise<RemoteRecord | undefined> {
    if (this.#options.full) return undefined;
    const { snapshots } = this.#storage.catalog;
    const ancestors =
      this.#history?.chain
        .map(({ id }) => id)
        .reverse()
        .slice(1) ?? this.#ancestors;
    const likely = ancestors.filter((id, generation) => generation === 0 || id === this.#tag?.snapshot);
    const ids = [...new Set([...likely, ...ancestors])];
    const read = async (id: string): Promise<RemoteRecord | undefined> => {
      const own = snapshots.get(id);
      const record = own && (await readRecord(epoch, id).catch(damageOrThrow));
      return record instanceof VarveError || record?.snapshot.digest !== own?.digest ? undefined : record;
    };
    const far = this.#history ? ids.splice(PROBES_BEFORE_LISTING) : [];
    const near = await nearest(this.#client, ids, read);
    if (near || far.length === 0) return near;
    const listed = new Set(await recordIds(this.#client));
    return nearest(
      this.#client,
      far.filter((id) => listed.has(id)),
      read,
    );
  }

  /** What the history adds to the base and the base's own history. */
  async #historyDifference(
    epoch: Epoch,
    base: RemoteRecord | undefined,
    history: HistoryContent,
    pages: Map<Hash, Uint8Array>,
  ): Promise<Difference> {
    // An ancestor's damaged history must not prevent an intact one from being pushed.
    const earlier = base && (await Histories.of(epoch).get(base).catch(unlessDamage));
    const isThere = ({ id, digest }: SnapshotManifest): boolean =>
      id === base?.snapshot.id || earlier?.snapshots.get(id)?.digest === digest;
    for (const hash of earlier?.objects ?? []) pages.delete(hash);
    return {
      base,
      objects: await objectsToSend(this.#storage, history, isThere, this.#client.signal).catch(
        this.#throwAsStoreError,
      ),
      stats: (history.chain.at(-1) as SnapshotManifest).stats,
      pages,
      mayBeThere: history.chain.slice(0, -1).some((snapshot) => !isThere(snapshot)),
    };
  }

  #differenceFrom(base: RemoteRecord | undefined): Promise<Difference> {
    const storage = this.#storage;
    const objects = cancellable(storage.objects, this.#client.signal);
    const roots = rootsOf(this.#row);
    const find = (): SnapshotRow | undefined => base && storage.catalog.snapshots.get(base.snapshot.id);
    return holding(storage, "read", find, async (row, older) => ({
      base: row && base,
      objects: await objectsBeyond(oneByOne(objects), topsOf(older), topsOf(roots)),
      stats: await measure(objects, older, roots),
    })).catch((error) => {
      // A damaged ancestor must not prevent an intact snapshot from being pushed.
      return damageOrThrow(error) && base ? this.#differenceFrom(undefined) : this.#throwAsStoreError(error);
    });
  }

  /** Undefined if the epoch has ended. */
  async #upload(
    epoch: Epoch,
    kind: Kind,
    objects: readonly Extent[],
    pages?: Difference["pages"],
  ): Promise<Locations | undefined> {
    const advance = meter(this.#options, "push", "bytes", totalLength(objects));
    const frames = extractFrames(this.#storage, [objects.map(({ hash }) => hash)], { signal: this.#client.signal });
    let [bytesSinceCheck, hasEnded] = [0, false];
    const onStored = async (bytes: number): Promise<void> => {
      advance(bytes);
      bytesSinceCheck += bytes;
      if (bytesSinceCheck < BYTES_PER_STATE_CHECK) return;
      bytesSinceCheck = 0;
      if ((await rereadState(this.#client)).number !== epoch.number) hasEnded = true;
    };
    const { locations } = await uploadPacks(epoch, kind, onStored, async (add) => {
      try {
        for await (const frame of frames) {
          if (hasEnded) return;
          await add(frame);
          discard([frame.bytes.buffer as ArrayBuffer]);
        }
      } catch (error) {
        await this.#throwAsStoreError(error);
      }
      const { codec, timeSlice } = this.#client.remote;
      const framer = new Framer("node", codec, codec.compressor());
      await timeSlice.eachSlow(pages ?? [], ([hash, bytes]) => framer.add(hash, bytes));
      for (const frame of framer.finish()) await add(frame);
    });
    return hasEnded ? undefined : locations;
  }

  /** Stores all that the record will need. Undefined if the epoch has ended. */
  async #prepare(epoch: Epoch, difference: Difference): Promise<RemoteRecord | undefined> {
    const { base, objects, stats, pages, mayBeThere } = difference;
    const kind = isBulk(objects) ? "bulk" : "small";
    const { missing, found } =
      (kind === "bulk" || mayBeThere) && !this.#options.full
        ? await findCopies(epoch, base, objects)
        : { missing: objects, found: [] };
    const locations = await this.#upload(epoch, kind, missing, pages);
    if (!locations) return undefined;
    for (const [hash, location] of found) locations.set(hash, location);
    const snapshot = toManifest(this.#row, this.#ancestors, stats, this.#options);
    const token = newToken(this.#storage.catalog.workspaces.get(snapshot.workspace ?? "")?.name);
    return { snapshot, epoch: epoch.number, ...(await extendIndex(epoch, base, locations)), token };
  }

  /** Returns the record to write, null if the remote has all that is wanted, or undefined if the epoch has ended. */
  async #newRecord(epoch: Epoch, own: RemoteRecord | undefined): Promise<RemoteRecord | null | undefined> {
    const { full } = this.#options;
    if (own?.epoch === epoch.number && own.token === this.written) return null;
    if (own && full) await this.#checkNothingIsDropped(epoch, own);
    if (!this.#history)
      return own && !full ? null : this.#prepare(epoch, await this.#differenceFrom(await this.#findBase(epoch)));

    const histories = Histories.of(epoch);
    const encode = (content: HistoryContent) => encodeHistory(content, this.#client.remote.codec, histories.pages);
    const replaced = own && (await epoch.validHistory(own));
    // Encoding comes first, since the pages that it shares with the remote's history need not be fetched.
    let { hash, objects } = encode(this.#history);
    const earlier = own && !full && replaced !== hash ? await histories.get(own) : undefined;
    if (earlier) ({ hash, objects } = encode(withEarlierAncestors(this.#history, earlier.content)));
    if (replaced === hash && !full) return null;
    const base = (full ? undefined : own) ?? (await this.#findBase(epoch));
    const record = await this.#prepare(epoch, await this.#historyDifference(epoch, base, this.#history, objects));
    const older = own?.epoch === epoch.number ? own.histories : replaced && [replaced];
    return record && { ...record, histories: [...new Set([hash, ...(older || [])])].slice(0, MAX_HISTORIES) };
  }

  readonly attempt = async (seen: Epoch): Promise<undefined | typeof AGAIN> => {
    const client = this.#client;
    const unlocked = await waitForGc(seen);
    const epoch = this.#history ? await withHistories(unlocked) : unlocked;
    if (!epoch) return AGAIN;
    const found = await readRecordKey(client, this.#row.id);
    this.claims = found.record?.claims;
    const record = await this.#newRecord(epoch, await this.#ownRecord(epoch, found));
    if (record === undefined) return AGAIN;
    if (record) {
      if (this.#tag) this.claims = withClaim(this.claims, this.#tag);
      this.written = record.token;
      // A refusal means that the key has changed, by another host or by an attempt whose response was lost.
      if (!(await replaceRecord(client, found, { ...record, claims: this.claims }))) return AGAIN;
    }
    return (await isCurrentEpoch(epoch)) ? undefined : AGAIN;
  };
}

function replaceRecord(client: Client, found: RecordKey, record: RemoteRecord): Promise<string | undefined> {
  const bytes = RECORD.encode(
    { ...record, replaces: found.tombstone ?? found.record?.replaces },
    client.remote.codec,
  );
  return client.swap(RECORDS + record.snapshot.id, bytes, found.etag);
}

/** Writes a record for a snapshot that is only in a history, so that it can be tagged and outlast that history. */
export async function giveOwnRecord(epoch: Epoch, held: RemoteRecord): Promise<RemoteRecord | typeof AGAIN> {
  const { client, number } = epoch;
  const snapshot = held.within?.history.withAncestors(held.snapshot) ?? held.snapshot;
  const found = await readRecordKey(client, snapshot.id);
  if (await ifValid(epoch, found.record)) return AGAIN;
  const record = {
    snapshot,
    epoch: number,
    ...(await extendIndex(epoch, held, new Map())),
    token: newToken(undefined),
  };
  return (await replaceRecord(client, found, record)) && (await isCurrentEpoch(epoch)) ? record : AGAIN;
}

export function push(client: Client, storage: Storage, ref: Ref, options: PushOptions): Promise<PushResult> {
  const { tag = null } = options;
  if (tag === null && options.expect !== undefined)
    throw invalid("The option expect goes with tag.", { argument: "expect" });
  let stored: StoredHistory | undefined;
  const find = async (): Promise<SnapshotRow[]> => {
    stored = options.history ? await findHistory(storage, ref) : undefined;
    return stored ? snapshotsOf(stored) : [resolveRef(storage.catalog, ref)];
  };
  return holdAll(storage, find, async (rows) => {
    const row = stored?.tip ?? (rows[0] as SnapshotRow);
    const history =
      stored &&
      (await contentOf(storage, stored, options).catch((error) => {
        throw withDetails(error, { store: storage.layout.root });
      }));
    const epoch = await ensureState(client);
    const seen = tag === null ? undefined : await readTag(client, tag);
    const work = new Push(client, storage, row, history, seen, options);
    await acrossEpochs(epoch, work.attempt);
    if (seen) await moveTag(client, seen, row.id, options, work.claims);
    const ids = stored && { history: [...new Set(snapshotsOf(stored).map(({ id }) => id))] };
    return { id: row.id, digest: row.digest, added: work.written !== undefined, tag, ...ids, ...client.traffic };
  });
}
