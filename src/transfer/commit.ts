/** The last step of every import: one transaction for all its packs and snapshots. */

import type { ImageFormat, ImportOptions, ImportResult } from "../api/images.js";
import { throwIfAborted, VarveError } from "../errors.js";
import { measure } from "../layers/diff.js";
import { toHex } from "../layers/encoding/bytes.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { ObjectSource } from "../layers/packs/object.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { NewPack } from "../store/catalog/objects.js";
import type { RecordHashes } from "../store/catalog/snapshots.js";
import { recordOf, type SnapshotRecord, type SnapshotRow } from "../store/catalog/snapshots.js";
import { transaction } from "../store/context.js";
import { Draft } from "../store/packs/draft.js";
import type { WriteSession } from "../store/packs/write-session.js";
import { quotaExceeded } from "../store/quota/quota.js";
import type { Storage } from "../store/storage.js";
import { holdAll } from "../tree/holds.js";
import { linkDescendants } from "../tree/link.js";
import { mention, snapshotNotFound } from "../tree/names.js";
import { describeStored } from "../tree/stats.js";
import { type SnapshotManifest, toRecord } from "./manifest.js";
import { installOwner, isOwnerless, type NewOwner } from "./ownership.js";

/** Returns the store's copy of an incoming snapshot, if any. Throws if the id matches but the content differs. */
export function existing(
  { snapshots }: Catalog,
  { id, name, digest }: Pick<SnapshotRecord, "id" | "name" | "digest">,
): SnapshotRow | undefined {
  const row = snapshots.get(id);
  if (!row || row.digest === digest) return row;
  const message = `The store has other content under the id of ${mention({ id, name })}. One of the two was altered; import into another store to compare them.`;
  throw new VarveError("INVALID_IMAGE", message, {
    reason: "id-conflict",
    snapshot: id,
    digests: { store: row.digest, image: digest },
  });
}

interface ImportCommit {
  packs: NewPack[];
  /** Each as JSON, since cloning thousands of objects for a worker would block the event loop. */
  snapshots: string[];
  quotaBytes: number | null;
  owner: NewOwner | undefined;
  adopted: [id: string, record: string][];
}

export const commitImport = transaction(
  "commitImport",
  (context, { packs, snapshots: texts, quotaBytes, owner, adopted }: ImportCommit) => {
    const { catalog } = context;
    const snapshots = texts.map((text): SnapshotRecord & RecordHashes => JSON.parse(text));
    catalog.objects.addPacks(packs);
    const added: string[] = [];
    for (const snapshot of snapshots) {
      const own = existing(catalog, snapshot);
      if (own && snapshot.trusted && !own.trusted) catalog.snapshots.update({ ...own, trusted: true });
      if (own) continue;
      if (snapshot.parent && !catalog.snapshots.get(snapshot.parent))
        throw snapshotNotFound(snapshot.parent, "It has just been removed.");
      catalog.snapshots.insert(snapshot);
      added.push(snapshot.id);
    }
    linkDescendants(
      catalog,
      snapshots.map(({ id }) => id),
    );
    if (owner) installOwner(context, owner, adopted);
    if (added.length > 0 && quotaBytes !== null && catalog.objects.packBytes() > quotaBytes)
      throw quotaExceeded(quotaBytes);
    return {
      added,
      snapshots: snapshots.map(({ id }) => JSON.stringify(catalog.snapshots.get(id))),
    };
  },
);

/**
 * Adds the snapshots, each parent before its children. A snapshot that the store already has keeps its metadata,
 * and can only become trusted. The caller must hold such snapshots, and any parent that is in the store.
 */
export async function finishImport(
  storage: Storage,
  draft: Draft,
  format: ImageFormat,
  records: readonly SnapshotRecord[],
  { signal }: ImportOptions,
  owner?: NewOwner,
): Promise<ImportResult> {
  const session = draft.session as WriteSession;
  const snapshots: ImportCommit["snapshots"] = [];
  const adopted: ImportCommit["adopted"] = [];
  const workspace = owner && storage.catalog.workspaces.get(owner.commit.id);
  // A lost catalog is rebuilt from the records, so those name the new owner too.
  const takenIn = workspace && {
    name: workspace.name,
    path: workspace.path,
    settings: { ...workspace.settings, config: null },
  };
  const owned = (record: SnapshotRecord): object => ({ ...record, workspace: workspace?.id, takenIn });
  const { timeSlice } = storage.context;
  await timeSlice.eachSlow(records, (record) => {
    const own = existing(storage.catalog, record);
    const isOwned = owner?.owned.has(record.id) ?? false;
    if (own && isOwned && isOwnerless(storage.catalog, own))
      adopted.push([own.id, toHex(draft.putRecord(owned(recordOf(own))))]);
    snapshots.push(
      JSON.stringify({
        ...record,
        workspace: workspace && isOwned ? workspace.id : record.workspace,
        ...(own
          ? { record: own.record, shared: own.shared }
          : draft.putSharingRecord(isOwned ? owned(record) : record)),
      }),
    );
  });
  await draft.flush();
  throwIfAborted(signal);
  const quotaBytes = await session.packLimit(await timeSlice.map(records, rootsOf));
  const result = await session.commit(
    commitImport,
    (packs) => ({ packs, snapshots, quotaBytes, owner, adopted }),
    10 * snapshots.length,
  );
  const described: ImportResult["snapshots"] = [];
  for (const row of result.snapshots) {
    described.push(await describeStored(storage, JSON.parse(row)));
    await timeSlice.yieldIfOver();
  }
  return { format, snapshots: described, added: result.added, storedBytes: session.storedBytes };
}

/** For each incoming snapshot, the store's copy of it, or else the stored snapshot that will be its parent. */
async function relativesOf(
  { catalog, context }: Storage,
  snapshots: readonly SnapshotManifest[],
): Promise<SnapshotRow[]> {
  const incoming = new Set(snapshots.map(({ id }) => id));
  const relatives = await context.timeSlice.map(snapshots, (snapshot) => {
    const own = existing(catalog, snapshot);
    if (own) return [own];
    for (const id of snapshot.ancestors) {
      const row = incoming.has(id) ? [] : catalog.snapshots.get(id);
      if (row) return row;
    }
    return [];
  });
  return relatives.flat();
}

/**
 * Adds snapshots from an image or a remote, each as a child of its nearest ancestor in the store. The caller must
 * have audited `objects`.
 */
export function commitSnapshots(
  storage: Storage,
  session: WriteSession,
  objects: ObjectSource,
  snapshots: readonly SnapshotManifest[],
  options: ImportOptions,
  owner?: NewOwner,
): Promise<ImportResult> {
  return holdAll(
    storage,
    () => relativesOf(storage, snapshots),
    async (relatives) => {
      const known = new Map<string, SnapshotRecord>(relatives.map((row) => [row.id, row]));
      const records: SnapshotRecord[] = [];
      for (const snapshot of snapshots) {
        throwIfAborted(options.signal);
        const parent = snapshot.ancestors.find((id) => known.has(id)) ?? null;
        const stats =
          known.get(snapshot.id)?.stats ??
          (await measure(objects, rootsOf(known.get(parent ?? "")), rootsOf(snapshot)));
        const record = { ...toRecord(snapshot, parent, options.trusted ?? false), stats };
        known.set(record.id, record);
        records.push(record);
        await storage.context.timeSlice.yieldIfOver();
      }
      return finishImport(storage, new Draft(storage, session), "varve", records, options, owner);
    },
  );
}
