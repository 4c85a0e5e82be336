/**
 * Garbage collection. It runs concurrently with writers and readers, and never blocks them.
 *
 *   1. mark    the objects that the roots need, and plan which packs to delete
 *   2. flag    those packs as obsolete: writers that start now store their own copy of any object in them
 *   3. wait    for the writers that started earlier, which may rely on the obsolete packs
 *   4. mark    the roots that have appeared since
 *   5. sweep   copy live objects out of the obsolete packs, unregister the packs, and delete their files
 *
 * A reader that finds a pack missing looks the object up again.
 */

import type { GcOptions, GcResult } from "../api/store.js";
import { fromHex } from "../layers/encoding/bytes.js";
import type { Hash } from "../layers/packs/object.js";
import { meter } from "../platform/progress.js";
import { poll } from "../platform/waiting.js";
import { task, transaction } from "../store/context.js";
import { liveLeases } from "../store/leases.js";
import type { FrameSelection } from "../store/packs/reframe.js";
import { storedSize } from "../store/packs/stored-size.js";
import { HEAVY_ROWS } from "../store/packs/write-session.js";
import { lacksSpace, withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { updateStats } from "../tree/stats.js";
import { eachObject, Inventory, presenceCheck } from "./inventory.js";
import { evictLayers, expireUndoPoints, recoverWorkspaces, updateCopies } from "./leftovers.js";
import { withoutGc } from "./lock.js";
import { MarkSet } from "./mark.js";
import { deleteOrphans, orphanedPacks } from "./orphans.js";
import { type PackUse, planSweep, type SweepPlan } from "./plan.js";
import { markPacksObsolete, type ObsoletePack, Repacker } from "./repack.js";
import { findRoots } from "./roots.js";
import { expireSetAside } from "./set-aside.js";

/** The catalog is vacuumed once this fraction of it is free. */
const VACUUM_SHARE = 0.15;

/** Returns the catalog's free space to the filesystem. If the catalog is busy, that is left to the next gc. */
export const compactCatalog = task("compactCatalog", ({ catalog: { sql } }, freedShare: number): void => {
  const pages = (pragma: string): number => sql.db.pragma(pragma, { simple: true }) as number;
  try {
    if (freedShare + pages("freelist_count") / pages("page_count") > VACUUM_SHARE)
      sql.withoutWaiting(() => sql.db.exec("VACUUM"));
  } finally {
    sql.emptyLog();
  }
});

export const deleteUnusedShared = transaction("deleteUnusedShared", ({ catalog }, _: null) =>
  catalog.snapshots.deleteUnusedShared(),
);

class Collection {
  readonly result: GcResult;
  readonly #storage: Storage;
  readonly #options: GcOptions;
  readonly #marks: MarkSet;
  /** The snapshots whose stats must be recomputed because their parent was merged into them. */
  #outdated: string[] = [];
  #objects = 0;
  #deletedObjects = 0;

  constructor(storage: Storage, options: GcOptions) {
    const dryRun = options.dryRun ?? false;
    this.result = {
      dryRun,
      freedBytes: 0,
      packsDeleted: 0,
      packsRewritten: 0,
      leftoversCleared: 0,
      undoPointsExpired: 0,
      deferredBytes: 0,
      layersEvicted: 0,
      cacheFreedBytes: 0,
    };
    this.#storage = storage;
    this.#options = options;
    this.#marks = new MarkSet(storage);
  }

  async run(): Promise<void> {
    const [storage, result] = [this.#storage, this.result];
    result.leftoversCleared = await recoverWorkspaces(storage, result.dryRun);
    result.leftoversCleared += await expireSetAside(storage, result.dryRun);
    result.undoPointsExpired = await withReserve(storage, () => expireUndoPoints(storage, result.dryRun));
    Object.assign(result, await evictLayers(storage, this.#options));
    // Take the inventory before marking, so that the pack of a later snapshot is not mistaken for garbage.
    const inventory = await Inventory.take(storage, this.#options);
    await this.#mark();
    const plan = planSweep(await this.#usesOf(inventory), this.#options.thorough ?? false);

    const orphans = await orphanedPacks(storage);
    result.leftoversCleared += orphans.length + storage.leases.removeDead(result.dryRun);
    result.freedBytes = orphans.reduce((sum, { size }) => sum + size, 0);
    if (result.dryRun) {
      result.freedBytes += plan.freedBytes;
      result.packsDeleted = plan.dead.length;
      result.packsRewritten = plan.rewrite.length;
      return;
    }
    await deleteOrphans(storage, orphans);
    try {
      await this.#sweep(plan, inventory);
    } finally {
      // If this fails, the packs stay obsolete until the next gc, which only costs some deduplication.
      if (storage.catalog.objects.hasObsolete()) await storage.transact(markPacksObsolete, []).catch(() => {});
    }
    await updateStats(storage, this.#outdated, this.#options).catch((error) => {
      // The stats can still be computed on demand.
      if (!lacksSpace(error)) throw error;
    });
    if (storage.catalog.snapshots.sharedHashes().some((hex) => !this.#marks.has(fromHex(hex) as Hash)))
      await withReserve(storage, () => storage.transact(deleteUnusedShared, null, { heavy: true }));
    // On a full disk, the lock of a workspace may not be had. The next gc tries again.
    await updateCopies(storage).catch((error) => {
      if (!lacksSpace(error)) throw error;
    });
    const freedShare = this.#deletedObjects / Math.max(1, this.#objects);
    const compacted = () =>
      storage.pool.run(compactCatalog, freedShare, { heavy: this.#objects > 10 * HEAVY_ROWS });
    await storage.queues
      .run("catalog", () => storage.options.disk.commit(compactCatalog.name, compacted))
      .catch(() => {});
  }

  async #mark(): Promise<void> {
    const roots = await findRoots(this.#storage, { withExpired: !this.result.dryRun });
    this.#outdated = roots.flatMap(({ snapshot }) => (snapshot?.stats.outdated ? snapshot.id : []));
    const advance = meter(this.#options, "mark", "snapshots", roots.length);
    // Stop if a needed object is missing: a pack that looks like garbage may hold its last copy.
    const checkPresent = presenceCheck(this.#storage);
    for (const root of roots) {
      await this.#marks.add(root, this.#options, checkPresent);
      advance(1);
    }
  }

  async #usesOf({ packs, frames }: Inventory): Promise<PackUse[]> {
    const uses = new Map(
      [...packs].map(([id, pack]) => [id, { ...pack, objects: 0, liveObjects: 0, liveBytes: 0 }]),
    );
    for (const frame of frames.values()) {
      const use = uses.get(frame.pack);
      if (use) use.objects += frame.objects;
    }
    await eachObject(this.#storage, this.#options, ([hash, id, , size]) => {
      this.#objects++;
      const frame = frames.get(id);
      const use = frame && this.#marks.has(hash) ? uses.get(frame.pack) : undefined;
      if (!frame || !use) return;
      use.liveObjects++;
      use.liveBytes += storedSize(frame, size);
    });
    return [...uses.values()];
  }

  async #waitForEarlierWriters(): Promise<boolean> {
    const { layout, options } = this.#storage;
    const earlier = new Set(liveLeases(layout, (kind) => kind === "write").map(({ subject }) => subject));
    const ended = (): true | undefined =>
      liveLeases(layout, (kind, id) => kind === "write" && earlier.has(id)).length === 0 || undefined;
    return (await poll(ended, options.lockTimeoutMs, this.#options.signal)) === true;
  }

  async #withLiveFrames(packs: readonly PackUse[], { frames }: Inventory): Promise<ObsoletePack[]> {
    const byPack = new Map(packs.map((pack): [number, ObsoletePack] => [pack.id, { ...pack, liveFrames: [] }]));
    const byFrame = new Map<number, FrameSelection>();
    await eachObject(this.#storage, this.#options, ([hash, id, slot, size]) => {
      const frame = frames.get(id);
      const selections = frame && byPack.get(frame.pack)?.liveFrames;
      if (!frame || !selections || !this.#marks.has(hash)) return;
      const selection = byFrame.get(id) ?? { frame, objects: [] };
      if (selection.objects.push([slot, hash, size]) === 1) selections.push(selection);
      byFrame.set(id, selection);
    });
    for (const { liveFrames } of byPack.values()) liveFrames.sort((a, b) => a.frame.id - b.frame.id);
    return [...byPack.values()];
  }

  async #sweep(plan: SweepPlan, inventory: Inventory): Promise<void> {
    const obsolete = [...plan.dead, ...plan.rewrite];
    if (obsolete.length === 0) return;
    const ids = obsolete.map(({ id }) => id);
    await this.#storage.failpoint("gc:mark-obsolete");
    await withReserve(this.#storage, () => this.#storage.transact(markPacksObsolete, ids));
    await this.#storage.failpoint("gc:wait-for-writers");
    if (!(await this.#waitForEarlierWriters())) {
      this.result.deferredBytes = plan.freedBytes;
      return;
    }
    await this.#mark();
    const repacker = new Repacker(this.#storage, this.#options, this.result, this.#objects);
    await repacker.run(await this.#withLiveFrames(obsolete, inventory));
    this.#deletedObjects = repacker.deletedObjects;
  }
}

export function collect(storage: Storage, options: GcOptions): Promise<GcResult> {
  return withoutGc(storage, options.signal, async () => {
    const collection = new Collection(storage, options);
    await collection.run();
    return { ...collection.result, freedBytes: Math.max(0, collection.result.freedBytes) };
  });
}
