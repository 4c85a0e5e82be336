import type { SnapshotRecord } from "../store/catalog/snapshots.js";

/** How many ids of ancestors a snapshot takes with it to another store. */
export const MAX_ANCESTORS = 256;

type Related = Pick<SnapshotRecord, "id" | "parent" | "absentAncestors">;

/** The snapshot as a child of one of its absent ancestors, which has arrived. */
export function linkedTo<Row extends SnapshotRecord>(snapshot: Row, parent: string): Row {
  const absent = snapshot.absentAncestors ?? [];
  const stats = { ...snapshot.stats, outdated: true };
  return { ...snapshot, parent, absentAncestors: absent.slice(0, absent.indexOf(parent)), stats };
}

/**
 * Keeps the order of the snapshots, except that ancestors move before their descendants. Timestamps are ignored.
 */
export function ancestorsFirst<Row extends Related>(rows: readonly Row[]): Row[] {
  const byId = new Map<string | null, Row>(rows.map((row) => [row.id, row]));
  const nearest = ({ parent, absentAncestors }: Row): Row | undefined =>
    // An ancestor that was absent at the import may have been added since.
    byId.get(absentAncestors?.find((id) => byId.has(id)) ?? parent);
  const seen = new Set<Row>();
  const ordered: Row[] = [];
  for (const row of rows) {
    const line: Row[] = [];
    for (let at: Row | undefined = row; at && !seen.has(at); at = nearest(at)) {
      seen.add(at);
      line.push(at);
    }
    for (const each of line.reverse()) ordered.push(each);
  }
  return ordered;
}
