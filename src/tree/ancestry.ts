import type { SnapshotRecord } from "../store/catalog/snapshots.js";

type Related = Pick<SnapshotRecord, "id" | "parent" | "absentAncestors">;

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
