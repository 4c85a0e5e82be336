/** Lists the packs, frames and objects in the catalog, one page of rows at a time. */

import type { LongCall } from "../api/common.js";
import { throwIfAborted } from "../errors.js";
import { missingObject } from "../layers/packs/frame-reader.js";
import type { Hash } from "../layers/packs/object.js";
import type { FrameRow, ObjectRow, PackRow } from "../store/catalog/objects.js";
import { checkFramePresent } from "../store/layout.js";
import type { Storage } from "../store/storage.js";

const PAGE_ROWS = 1000;

async function eachPage<Row>(
  { context }: Storage,
  { signal }: LongCall,
  after: (last: Row | undefined) => Row[],
  visit: (row: Row) => void,
): Promise<void> {
  for (let page = after(undefined); page.length > 0; page = after(page.at(-1))) {
    page.forEach(visit);
    await context.timeSlice.yieldIfOver();
    throwIfAborted(signal);
  }
}

export function eachObject(storage: Storage, call: LongCall, visit: (row: ObjectRow) => void): Promise<void> {
  return eachPage<ObjectRow>(
    storage,
    call,
    (last) => storage.catalog.objects.objectsAfter(last?.[0], PAGE_ROWS),
    visit,
  );
}

/** The packs and frames of a store. */
export class Inventory {
  readonly packs = new Map<number, PackRow>();
  readonly frames = new Map<number, FrameRow>();

  static async take(storage: Storage, call: LongCall): Promise<Inventory> {
    const { objects } = storage.catalog;
    const inventory = new Inventory();
    const { packs, frames } = inventory;
    await eachPage<PackRow>(
      storage,
      call,
      (last) => objects.packsAfter(last?.id ?? 0, PAGE_ROWS),
      (pack) => packs.set(pack.id, pack),
    );
    await eachPage<FrameRow>(
      storage,
      call,
      (last) => objects.framesAfter(last?.id ?? 0, PAGE_ROWS),
      (frame) => frames.set(frame.id, frame),
    );
    return inventory;
  }
}

/** Returns a function that gives an object's length, and throws if its bytes are missing. It does not read them. */
export function presenceCheck({ catalog, layout }: Storage): (hash: Hash) => number {
  const present = new Set<number>();
  return (hash) => {
    const [id = -1, , size = 0] = catalog.objects.locate(hash) ?? [];
    if (present.has(id)) return size;
    const frame = catalog.objects.frame(id);
    if (!frame) throw missingObject(hash);
    checkFramePresent(layout, frame);
    present.add(id);
    return size;
  };
}
