/** The steps of gc that delete packs. They free space on a full disk, so each may use the reserve. */

import type { LongCall } from "../api/common.js";
import type { GcResult } from "../api/store.js";
import { meter } from "../platform/progress.js";
import { batches, TaskGroup } from "../platform/task-group.js";
import type { NewPack } from "../store/catalog/objects.js";
import { transaction } from "../store/context.js";
import { packPath } from "../store/layout.js";
import { type FrameSelection, reframe } from "../store/packs/reframe.js";
import { WriteSession } from "../store/packs/write-session.js";
import { lacksSpace, withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";
import { deleteOrphans, orphanedPacks } from "./orphans.js";
import { garbageIn, type PackUse } from "./plan.js";

/** Packs are rewritten in rounds of this many live bytes, which bounds the extra space that gc needs. */
const ROUND_BYTES = 256 * 1024 * 1024;
const JOB_BYTES = 8 * 1024 * 1024;

/** Always writes and syncs the catalog, even if no row changes. "markPacksObsolete" is its task name. */
export const markPacksObsolete = transaction("markPacksObsolete", ({ catalog }, ids: number[]) => {
  catalog.sql.touch();
  catalog.objects.markObsolete(ids);
});

/** Registers the new packs and unregisters the old ones. Returns the number of objects deleted. */
export const replacePacks = transaction(
  "replacePacks",
  ({ catalog }, { packs, old }: { packs: NewPack[]; old: number[] }) => {
    catalog.objects.addPacks(packs);
    return catalog.objects.deletePacks(old);
  },
);

/** An obsolete pack, with the objects in it that are still needed. */
export interface ObsoletePack extends PackUse {
  liveFrames: FrameSelection[];
}

function storedBytesOf(selections: readonly FrameSelection[]): number {
  return selections.reduce((sum, { frame }) => sum + frame.length, 0);
}

/** Deletes obsolete packs, after copying their live objects to new packs. */
export class Repacker {
  deletedObjects = 0;
  readonly #storage: Storage;
  readonly #call: LongCall;
  readonly #result: GcResult;
  readonly #objects: number;
  #advance = (_bytes: number): void => {};

  /** Progress is added to `result`. `objects` is the number of objects in the whole store. */
  constructor(storage: Storage, call: LongCall, result: GcResult, objects: number) {
    this.#storage = storage;
    this.#call = call;
    this.#result = result;
    this.#objects = objects;
  }

  async run(obsolete: readonly ObsoletePack[]): Promise<void> {
    const dead = obsolete.filter(({ liveFrames }) => liveFrames.length === 0);
    const sparse = obsolete.filter(({ liveFrames }) => liveFrames.length > 0);
    this.#advance = meter(
      this.#call,
      "repack",
      "bytes",
      storedBytesOf(sparse.flatMap(({ liveFrames }) => liveFrames)),
    );
    // Delete the dead packs first: that needs the least space, and frees some for the copies.
    if (dead.length > 0) await withReserve(this.#storage, () => this.#replace(dead));
    const left = new Set(sparse);
    try {
      for (const round of batches(sparse, ROUND_BYTES, ({ liveBytes }) => liveBytes)) {
        await this.#replace(round);
        for (const pack of round) left.delete(pack);
      }
    } catch (error) {
      if (!lacksSpace(error)) throw error;
      await this.#replaceSingly([...left]);
    }
  }

  /**
   * For a disk too full for a round: rewrites one pack at a time, least live bytes first, to make room for the
   * next.
   */
  async #replaceSingly(packs: ObsoletePack[]): Promise<void> {
    const [storage, result] = [this.#storage, this.#result];
    const queue = packs.filter((pack) => garbageIn(pack) > 0).sort((a, b) => a.liveBytes - b.liveBytes);
    // A failed commit leaves orphaned packs behind.
    const removeOrphans = async (): Promise<void> => deleteOrphans(storage, await orphanedPacks(storage));
    for (const [index, pack] of queue.entries()) {
      try {
        await withReserve(storage, () => removeOrphans().then(() => this.#replace([pack])));
      } catch (error) {
        await removeOrphans().catch(() => {});
        if (!lacksSpace(error) || result.freedBytes <= 0) throw error;
        result.deferredBytes = Math.round(queue.slice(index).reduce((sum, each) => sum + garbageIn(each), 0));
        return;
      }
    }
  }

  async #replace(old: readonly ObsoletePack[]): Promise<void> {
    const [storage, result] = [this.#storage, this.#result];
    const { pool, layout, options } = storage;
    const selections = old.flatMap(({ liveFrames }) => liveFrames);
    const heavy = selections.reduce((sum, { frame }) => sum + frame.rawLength, 0) > JOB_BYTES / 4;
    await WriteSession.run(storage, { enforcesQuota: false }, async (session) => {
      await TaskGroup.each(
        pool.width,
        this.#call.signal,
        batches(selections, JOB_BYTES, ({ frame }) => frame.rawLength),
        async (batch) => {
          await session.add((await pool.run(reframe, batch, { heavy })).frames);
          this.#advance(storedBytesOf(batch));
        },
      );
      const ids = old.map(({ id }) => id);
      await storage.failpoint("gc:replace-packs");
      // Unregistering packs reads the whole objects table, at a tenth of the cost of writing it.
      this.deletedObjects += await session.commit(
        replacePacks,
        (packs) => ({ packs, old: ids }),
        this.#objects / 10,
      );
      result.freedBytes += old.reduce((sum, { size }) => sum + size, 0) - session.storedBytes;
      result[selections.length === 0 ? "packsDeleted" : "packsRewritten"] += old.length;
    });
    await storage.failpoint("gc:delete-packs");
    for (const { name } of old) await options.disk.remove(packPath(layout, name));
  }
}
