import type { SnapshotRow } from "../catalog/snapshots.js";
import { EMPTY_ROOTS, type Roots } from "../layers/entry.js";
import { parseRoots } from "../layers/entry-codec.js";
import type { HoldKind, Lease } from "../storage/leases.js";
import type { Storage } from "../storage/storage.js";

export function rootsOf(saved: { roots: string } | undefined): Roots {
  return saved ? parseRoots(saved.roots) : EMPTY_ROOTS;
}

export interface Held<Row> {
  row: Row;
  roots: Roots;
  release: Lease["release"];
}

/**
 * Finds a snapshot and keeps its data from gc; with any kind but "read", also the snapshot from removal. It looks
 * again once it has the lease, because a removal that came before that could not have seen it.
 */
export function hold<Row extends SnapshotRow | undefined>(
  storage: Storage,
  kind: HoldKind | "read",
  find: () => Row,
): Held<Row> {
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

/** Lends a held snapshot to `work`. */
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
