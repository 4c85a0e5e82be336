import type { NewPack } from "../store/catalog/objects.js";
import { transaction } from "../store/context.js";

/** Once a lost object has no row, the next writer that has its bytes stores it again. */
export const unregisterPacks = transaction(
  "unregisterPacks",
  ({ catalog: { objects } }, { old, packs, losing }: { old: number[]; packs: NewPack[]; losing: boolean }) => {
    objects.deletePacks(old);
    objects.addPacks(packs);
    if (losing) objects.setLosses(true);
  },
);

export const recordLosses = transaction("recordLosses", ({ catalog }, hasLosses: boolean) =>
  catalog.objects.setLosses(hasLosses),
);

export const commitRecords = transaction(
  "commitRecords",
  ({ catalog }, { packs, records }: { packs: NewPack[]; records: [id: string, record: string][] }) => {
    catalog.objects.addPacks(packs);
    for (const [id, record] of records) {
      const row = catalog.snapshots.get(id);
      if (row) catalog.snapshots.update({ ...row, record, shared: undefined });
    }
  },
);
