import type { SnapshotRow } from "../catalog/snapshots.js";
import type { Storage } from "../storage/storage.js";
import { rootsOf } from "./holds.js";

/**
 * Lends snapshots to an export, once each and each parent before its children. They cannot be removed meanwhile, and
 * however many they are, it takes one descriptor.
 */
export async function holdAll<Result>(
  storage: Storage,
  find: () => SnapshotRow[],
  work: (rows: SnapshotRow[]) => Promise<Result>,
): Promise<Result> {
  for (;;) {
    const rows = [...new Map(find().map((row) => [row.id, row])).values()].sort((a, b) => a.seq - b.seq);
    const lease = storage.leases.takeMany(
      "export",
      rows.map((row) => [row.id, rootsOf(row)]),
    );
    try {
      // A removal that came before the lease could not have seen it.
      if (rows.every(({ id }) => storage.catalog.snapshots.get(id))) return await work(rows);
    } finally {
      lease.release();
    }
  }
}
