/** What takes up a store's quota. */

import { unlessDamage } from "../../errors.js";
import { fromHex } from "../../layers/encoding/bytes.js";
import type { Roots } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { Frame, hashAt } from "../../layers/packs/frame.js";
import { type Hash, HashMap, type ObjectSource } from "../../layers/packs/object.js";
import type { PlacedFrame } from "../../layers/packs/pack.js";
import { ObjectSet, oneByOne, TreeWalk, topsOf } from "../../layers/walk.js";
import { readRange } from "../../platform/disk.js";
import type { NewPack } from "../catalog/objects.js";
import { recordObjects } from "../catalog/snapshots.js";
import { packPath } from "../layout.js";
import { storedSizeLookup } from "../packs/stored-size.js";
import type { Storage } from "../storage.js";

const PAGE_ROWS = 500;

/** Stored bytes, each counted once. */
export interface QuotaUse {
  /** The total size of the packs, less `undoBytes`. */
  usedBytes: number;
  snapshotBytes: number;
  pauseBytes: number;
  garbageBytes: number;
  /** What only undo points need. */
  undoBytes: number;
  /** The part of `undoBytes` that the new snapshots would need too. */
  adoptedBytes: number;
}

/** New snapshots, with the packs that were written for them and are not registered yet. */
export interface Incoming {
  roots: readonly Roots[];
  packs: readonly NewPack[];
}

export function hasUndoPoints({ catalog }: Storage): boolean {
  return catalog.sql.value("SELECT 1 FROM undo_points LIMIT 1") !== undefined;
}

async function withPacks({ objects, context, layout }: Storage, packs: readonly NewPack[]): Promise<ObjectSource> {
  const locations = new HashMap<[path: string, frame: PlacedFrame, slot: number]>();
  for (const { name, frames } of packs) {
    const path = packPath(layout, name);
    await context.timeSlice.each(frames, (frame) => {
      for (const slot of frame.sizes.keys()) locations.set(hashAt(frame, slot), [path, frame, slot]);
    });
  }
  let last: { placed: PlacedFrame; frame: Frame } | undefined;
  return {
    async get(hash, length) {
      const [path, placed, slot] = locations.get(hash) ?? [];
      if (!placed) return objects.get(hash, length);
      await context.timeSlice.yieldIfOver();
      if (last?.placed !== placed)
        last = { placed, frame: new Frame(readRange(path as string, placed.offset, placed.length), context.codec) };
      return last.frame.object(slot as number, hash);
    },
  };
}

/** Walks every tree in the store. The caller must keep gc from deleting live objects. */
export async function measureQuotaUse(storage: Storage, incoming?: Incoming): Promise<QuotaUse> {
  const { catalog, context } = storage;
  const packBytes = catalog.objects.packBytes();
  const objects = await withPacks(storage, incoming?.packs ?? []);
  const sizeOf = storedSizeLookup(storage);
  /**
   * A counter adds up the sizes of the objects that `counts` accepts. Each object counts once, across all calls.
   */
  const counter = (counts: (hash: Hash) => boolean = () => true) => {
    const seen = new ObjectSet();
    const add = async (trees: readonly Roots[], records: readonly Hash[] = []): Promise<number> => {
      let bytes = 0;
      const collector = seen.collector(({ hash }) => (bytes += counts(hash) ? sizeOf(hash) : 0));
      for (const hash of records) collector.visit({ hash, length: 0, isPage: false });
      // Damage elsewhere must not keep a snapshot from being taken.
      for (const top of trees.flatMap(topsOf)) {
        await new TreeWalk(oneByOne(objects), [top], collector).finish().catch(unlessDamage);
        await context.timeSlice.yieldIfOver();
      }
      return bytes;
    };
    return { add, has: (hash: Hash) => seen.has(hash) };
  };

  const saved = counter();
  let snapshotBytes = 0;
  const pageAfter = (seq = 0) => catalog.snapshots.after(seq, PAGE_ROWS);
  for (let page = pageAfter(); page.length > 0; page = pageAfter(page.at(-1)?.seq))
    snapshotBytes += await saved.add(
      page.map((row) => rootsOf(row)),
      page.flatMap(recordObjects).map((hex) => fromHex(hex) as Hash),
    );
  const rows = catalog.workspaces.all();
  const undone = counter((hash) => !saved.has(hash));
  const undoBytes = await undone.add(
    rows.flatMap(({ key }) => catalog.workspaces.undoPoints(key).map((point) => rootsOf(point.saved))),
  );
  const adoptedBytes = await counter((hash) => undone.has(hash) && !saved.has(hash)).add(incoming?.roots ?? []);
  const others = counter((hash) => !undone.has(hash) && !saved.has(hash));
  const pauseBytes = await others.add(rows.flatMap(({ pause }) => (pause ? rootsOf(pause) : [])));
  // An overlay's lower tree and a fork point are kept even if no snapshot has them.
  const bases = rows.flatMap(({ mounting, forkPoint }) => [mounting ?? [], forkPoint ?? []].flat());
  snapshotBytes += await others.add(bases.map((base) => rootsOf(base)));
  const usedBytes = packBytes - Math.round(undoBytes);
  return {
    usedBytes,
    snapshotBytes: Math.round(snapshotBytes),
    pauseBytes: Math.round(pauseBytes),
    garbageBytes: Math.max(0, Math.round(usedBytes - snapshotBytes - pauseBytes - catalog.objects.framingBytes())),
    undoBytes: Math.round(undoBytes),
    adoptedBytes: Math.round(adoptedBytes),
  };
}
