import { quote } from "../errors.js";
import { fromHex } from "../layers/encoding/bytes.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { Hash } from "../layers/packs/object.js";
import { topsOf } from "../layers/walk.js";
import type { Catalog } from "../store/catalog/catalog.js";
import { recordObjects, type SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { liveLeases } from "../store/leases.js";
import type { Storage } from "../store/storage.js";
import { mention } from "../tree/names.js";
import { allSnapshots } from "../tree/store-graph.js";
import { evictions } from "../workspace/undo-points.js";

/** A gc root: a snapshot, undo point or operation whose objects must be kept. */
export interface Root {
  kind: "snapshot" | "undo" | "operation";
  /** Names the root in error messages. */
  label: string;
  trees: Hash[];
  /** The objects of a snapshot's record. */
  record?: Hash[];
  snapshot?: SnapshotRow;
  /** The id of the workspace that keeps it outside any snapshot. */
  workspace?: string;
}

const treesOf = (saved: { roots: string }): Hash[] => topsOf(rootsOf(saved));

/** A snapshot's files and state, without its record. */
export function contentRoot(row: SnapshotRow): Root {
  return { kind: "snapshot", label: `the snapshot ${mention(row)}`, trees: treesOf(row), snapshot: row };
}

export function snapshotRoot(row: SnapshotRow): Root {
  return { ...contentRoot(row), record: recordObjects(row).map((hex) => fromHex(hex) as Hash) };
}

/** Content that a workspace keeps outside any snapshot. */
type Kept = Pick<Root, "kind" | "label" | "workspace"> & { saved: { roots: string } };

function keptBy({ workspaces }: Catalog, row: WorkspaceRow, withExpired: boolean): Kept[] {
  const { key, name, pause, forkPoint, journal, settings, mounting } = row;
  const points = workspaces.undoPoints(key);
  const expired = withExpired ? [] : evictions(points, settings);
  const of = `of the workspace ${quote(name)}`;
  const kept = points
    .filter(({ id }) => !expired.includes(id))
    .map(({ saved }): Kept => ({ kind: "undo", label: `an undo point ${of}`, saved }));
  if (pause) kept.push({ kind: "undo", label: `the pause ${of}`, saved: pause });
  if (forkPoint) kept.push({ kind: "undo", label: `the fork point ${of}`, saved: forkPoint });
  if (journal?.kind === "revert")
    kept.push({ kind: "operation", label: `a revert ${of}`, saved: journal.to.saved });
  // An overlay's upper directory is relative to this tree, even if the tree's snapshot has been removed.
  if (mounting) kept.push({ kind: "operation", label: `the mounted base ${of}`, saved: mounting });
  return kept.map((each) => ({ ...each, workspace: row.id }));
}

export function keptByWorkspaces(catalog: Catalog, withExpired: boolean): Kept[] {
  return catalog.workspaces.all().flatMap((row) => keptBy(catalog, row, withExpired));
}

/**
 * Returns all current gc roots, with snapshots in order of insertion.
 *
 * Data moves both ways between snapshots and workspaces: a pause becomes a snapshot, and an undo point outlives its
 * snapshot. So the workspaces and the newest snapshots are read in one transaction, which misses nothing that the
 * catalog held then. Leases are read last, because a lease may still hold a snapshot that was removed earlier.
 */
export async function findRoots(storage: Storage, { withExpired }: { withExpired: boolean }): Promise<Root[]> {
  const { catalog, layout } = storage;
  const rows = await allSnapshots(storage);
  const older: Root[] = [];
  await storage.context.timeSlice.each(rows, (row) => older.push(snapshotRoot(row)));
  const newer = catalog.sql.read(() => {
    const kept = keptByWorkspaces(catalog, withExpired).map(({ saved, ...root }) => ({
      ...root,
      trees: treesOf(saved),
    }));
    return [...catalog.snapshots.after(rows.at(-1)?.seq ?? 0, Number.MAX_SAFE_INTEGER).map(snapshotRoot), ...kept];
  });
  const leased = liveLeases(layout, () => true)
    .filter(({ trees }) => trees.length > 0)
    .map(({ kind, pid, trees }): Root => ({ kind: "operation", label: `a ${kind} by process ${pid}`, trees }));
  return [...older, ...newer, ...leased];
}
