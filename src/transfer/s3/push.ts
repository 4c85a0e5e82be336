/**
 * A push writes the data, then the record, and then rereads the state. If the epoch is the same and there is no gc
 * lock, every later gc will see the record. Otherwise the record may be dead, and the push starts again, reusing
 * those of its packs that remain.
 */

import * as check from "../../api/check.js";
import type { Ref } from "../../api/common.js";
import type { PushOptions, PushResult } from "../../api/remote.js";
import type { SnapshotStats } from "../../api/snapshots.js";
import { invalid, VarveError } from "../../errors.js";
import type { Extent } from "../../layers/content.js";
import { measure } from "../../layers/diff.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { cancellable } from "../../layers/packs/object.js";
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
import { toManifest } from "../manifest.js";
import type { Client } from "./client.js";
import { type Claim, RECORD, type RemoteRecord } from "./documents.js";
import type { Epoch } from "./epoch.js";
import { damageOrThrow, withDetails } from "./errors.js";
import { type Kind, RECORDS, tagName } from "./keys.js";
import { uploadPacks } from "./packs.js";
import { ifValid, nearest, type RecordKey, readRecord, readRecordKey } from "./records.js";
import { extendIndex, findCopies, isBulk } from "./reuse.js";
import { AGAIN, acrossEpochs, ensureState, rereadState, waitForGc } from "./state.js";
import type { Locations } from "./table-format.js";
import { moveTag, readTag, type SeenTag, TAG_OPTIONS, withClaim } from "./tags.js";
import { newToken } from "./token.js";

/** A long push rereads the state after this many bytes, since packs written under an old epoch are dead. */
const BYTES_PER_STATE_CHECK = 64 * 1024 * 1024;

export const PUSH_OPTIONS = {
  ...check.LONG_CALL,
  ...TAG_OPTIONS,
  tag: tagName,
  config: check.flag,
  full: check.flag,
};

/** What a snapshot adds to the nearest ancestor that both the store and the remote have. */
interface Difference {
  base: RemoteRecord | undefined;
  objects: Extent[];
  stats: SnapshotStats;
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

  constructor(client: Client, storage: Storage, row: SnapshotRow, tag: SeenTag | undefined, options: PushOptions) {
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

  /** Whether the snapshot is on the remote already, as this push wants it. */
  async #isThere(epoch: Epoch, { record }: RecordKey): Promise<boolean> {
    const { id, digest } = this.#row;
    if (record && record.snapshot.digest !== digest) {
      const { url } = this.#client.remote;
      const message = `${url} has other content under the id of ${mention(this.#row)}. One of the two was altered; pull into another store to compare them.`;
      throw new VarveError("REMOTE_CONFLICT", message, { reason: "id-conflict", remote: url, snapshot: id });
    }
    const isOurs = record?.epoch === epoch.number && record.token === this.written;
    return (isOurs || !this.#options.full) && (await ifValid(epoch, record)) !== undefined;
  }

  async #findBase(epoch: Epoch): Promise<RemoteRecord | undefined> {
    const { snapshots } = this.#storage.catalog;
    const likely = this.#ancestors.filter((id, generation) => generation === 0 || id === this.#tag?.snapshot);
    return nearest(
      this.#client,
      this.#options.full ? [] : [...new Set([...likely, ...this.#ancestors])],
      async (id) => {
        const own = snapshots.get(id);
        const record = own && (await readRecord(epoch, id).catch(damageOrThrow));
        return record instanceof VarveError || record?.snapshot.digest !== own?.digest ? undefined : record;
      },
    );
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
  async #upload(epoch: Epoch, kind: Kind, objects: readonly Extent[]): Promise<Locations | undefined> {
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
    });
    return hasEnded ? undefined : locations;
  }

  /** Stores all that the record will need. Undefined if the epoch has ended. */
  async #prepare(epoch: Epoch): Promise<RemoteRecord | undefined> {
    const { base, objects, stats } = await this.#differenceFrom(await this.#findBase(epoch));
    const kind = isBulk(objects) ? "bulk" : "small";
    const { missing, found } =
      kind === "bulk" && !this.#options.full
        ? await findCopies(epoch, base, objects)
        : { missing: objects, found: [] };
    const locations = await this.#upload(epoch, kind, missing);
    if (!locations) return undefined;
    for (const [hash, location] of found) locations.set(hash, location);
    const snapshot = toManifest(this.#row, this.#ancestors, stats, this.#options);
    const token = newToken(this.#storage.catalog.workspaces.get(snapshot.workspace ?? "")?.name);
    return { snapshot, epoch: epoch.number, ...(await extendIndex(epoch, base, locations)), token };
  }

  readonly attempt = async (seen: Epoch): Promise<undefined | typeof AGAIN> => {
    const client = this.#client;
    const epoch = await waitForGc(seen);
    const found = await readRecordKey(client, this.#row.id);
    this.claims = found.record?.claims;
    if (!(await this.#isThere(epoch, found))) {
      const prepared = await this.#prepare(epoch);
      if (!prepared) return AGAIN;
      if (this.#tag) this.claims = withClaim(this.claims, this.#tag);
      const record = { ...prepared, claims: this.claims, replaces: found.tombstone ?? found.record?.replaces };
      this.written = record.token;
      // A refusal means that the key has changed, by another host or by an attempt whose response was lost.
      if (!(await client.swap(RECORDS + this.#row.id, RECORD.encode(record, client.remote.codec), found.etag)))
        return AGAIN;
    }
    return (await waitForGc(await rereadState(client))).number === epoch.number ? undefined : AGAIN;
  };
}

export function push(client: Client, storage: Storage, ref: Ref, options: PushOptions): Promise<PushResult> {
  const { tag = null } = options;
  if (tag === null && options.expect !== undefined)
    throw invalid("The option expect goes with tag.", { argument: "expect" });
  return holdAll(
    storage,
    () => [resolveRef(storage.catalog, ref)],
    async (rows) => {
      const row = rows[0] as SnapshotRow;
      const epoch = await ensureState(client);
      const seen = tag === null ? undefined : await readTag(client, tag);
      const work = new Push(client, storage, row, seen, options);
      await acrossEpochs(epoch, work.attempt);
      if (seen) await moveTag(client, seen, row.id, options, work.claims);
      return { id: row.id, digest: row.digest, added: work.written !== undefined, tag, ...client.traffic };
    },
  );
}
