import type { SnapshotRow } from "../catalog/snapshots.js";
import { fromHex } from "../encoding/bytes.js";
import { quote } from "../errors.js";
import type { Hash } from "../objects/object.js";
import { liveLeases } from "../storage/leases.js";
import type { Storage } from "../storage/storage.js";
import { rootsOf } from "../tree/holds.js";
import { mention } from "../tree/refs.js";
import { allSnapshots } from "../tree/store-forest.js";
import { isExpired } from "../workspace/undo-ring.js";

/** Something that needs objects. */
export interface Root {
  kind: "snapshot" | "undo" | "operation";
  /** How a message names it. */
  label: string;
  trees: Hash[];
  record?: Hash;
  snapshot?: SnapshotRow;
}

function treesOf(saved: { roots: string }): Hash[] {
  const { files, state } = rootsOf(saved);
  return [files.hash, state.hash];
}

export function snapshotRoot(row: SnapshotRow): Root {
  return {
    kind: "snapshot",
    label: `the snapshot ${mention(row)}`,
    trees: treesOf(row),
    record: fromHex(row.record) as Hash,
    snapshot: row,
  };
}

/**
 * All that needs objects now, with snapshots in order of arrival.
 *
 * They are not read at one instant, so the order follows the way that data is handed on: a pause becomes a snapshot,
 * and a snapshot that is removed lives on in a lease. What leaves one list while we read is then found in a later one.
 */
export async function findRoots(storage: Storage, { withExpired }: { withExpired: boolean }): Promise<Root[]> {
  const { catalog, layout } = storage;
  const kept: Root[] = catalog.sql.read(() =>
    catalog.workspaces.all().flatMap(({ key, name, pause, journal, settings }) => {
      const points = catalog.workspaces
        .undoPoints(key)
        .filter((point) => withExpired || !isExpired(point, settings));
      const of = `of the workspace ${quote(name)}`;
      const roots = points.map(
        ({ saved }): Root => ({ kind: "undo", label: `an undo point ${of}`, trees: treesOf(saved) }),
      );
      if (pause) roots.push({ kind: "undo", label: `the pause ${of}`, trees: treesOf(pause) });
      if (journal?.kind === "revert")
        roots.push({ kind: "operation", label: `a revert ${of}`, trees: treesOf(journal.to.saved) });
      return roots;
    }),
  );
  const snapshots: Root[] = [];
  await storage.context.pace.each(await allSnapshots(storage), (row) => snapshots.push(snapshotRoot(row)));
  const leased = liveLeases(layout, () => true)
    .filter(({ trees }) => trees.length > 0)
    .map(({ kind, pid, trees }): Root => ({ kind: "operation", label: `a ${kind} by process ${pid}`, trees }));
  return [...snapshots, ...kept, ...leased];
}
