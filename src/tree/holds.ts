import type { Roots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { HoldKind } from "../store/leases.js";
import type { Storage } from "../store/storage.js";
import type { HeldSnapshot } from "./graph.js";

/**
 * Finds a snapshot and protects its data from gc. Every kind but "read" also prevents the snapshot's removal. The
 * catalog is checked again once the lease is taken, because an earlier removal could not have seen the lease.
 */
export function hold<Row extends SnapshotRow | undefined>(
  storage: Storage,
  kind: HoldKind | "read",
  find: () => Row,
): HeldSnapshot<Row> {
  for (;;) {
    const row = find();
    const roots = rootsOf(row);
    if (!row) return { row, roots, release() {} };
    const { release } = storage.leases.take(kind, row.id, roots);
    let exists = false;
    try {
      exists = storage.catalog.snapshots.get(row.id) !== undefined;
    } finally {
      if (!exists) release();
    }
    if (exists) return { row, roots, release };
  }
}

/** Holds a snapshot while `work` runs. */
export async function holding<Row extends SnapshotRow | undefined, Result>(
  storage: Storage,
  kind: HoldKind | "read",
  find: () => Row,
  work: (row: Row, roots: Roots) => Promise<Result>,
): Promise<Result> {
  const { row, roots, release } = hold(storage, kind, find);
  try {
    return await work(row, roots);
  } finally {
    release();
  }
}

/**
 * Holds snapshots against removal while `work` runs, using one file descriptor for any number of them. `work` gets
 * them without duplicates, in the order in which they were added to the store.
 */
export async function holdAll<Result>(
  storage: Storage,
  find: () => SnapshotRow[] | Promise<SnapshotRow[]>,
  work: (rows: SnapshotRow[]) => Promise<Result>,
): Promise<Result> {
  const { timeSlice } = storage.context;
  for (;;) {
    const rows = [...new Map((await find()).map((row) => [row.id, row])).values()].sort((a, b) => a.seq - b.seq);
    const subjects = await timeSlice.map(rows, (row): [string, Roots] => [row.id, rootsOf(row)]);
    const lease = await storage.leases.takeMany("export", subjects, timeSlice);
    try {
      // A removal that ran before the lease was taken could not have seen the lease.
      const exist = await timeSlice.map(rows, ({ id }) => storage.catalog.snapshots.has(id));
      if (!exist.includes(false)) return await work(rows);
    } finally {
      await lease.release();
    }
  }
}
