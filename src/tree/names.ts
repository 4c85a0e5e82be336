/** Naming and matching snapshots, wherever they are kept. */
import * as check from "../api/check.js";
import type { SnapshotRecord } from "../catalog/snapshots.js";
import { quote, VarveError } from "../errors.js";

/** How many matches an error lists. */
export const MAX_MATCHES = 20;

/** Shorter ones would turn a mistyped name into a snapshot too easily. */
export function isIdPrefix(ref: string): boolean {
  return /^[0-9a-f]{4,}$/.test(ref);
}

export function shortId(id: string): string {
  return id.slice(0, 8);
}

/** A snapshot as a message names it. */
export function mention({ id, name }: Pick<SnapshotRecord, "id" | "name">): string {
  return name === null ? shortId(id) : `${quote(name)} (${shortId(id)})`;
}

export function snapshotNotFound(ref: string, why = "List the snapshots to see their ids and names."): VarveError {
  return new VarveError("SNAPSHOT_NOT_FOUND", `There is no snapshot ${quote(ref)}. ${why}`, { ref });
}

/** The one match of the first search that has any. */
export function firstMatch<Row extends SnapshotRecord>(ref: string, searches: (() => Row[])[]): Row {
  check.ref(ref, "ref");
  for (const search of searches) {
    const rows = search();
    if (rows.length === 1) return rows[0] as Row;
    if (rows.length === 0) continue;
    const matches = rows.map(({ id, name, createdAt }) => ({
      id,
      name,
      createdAt: new Date(createdAt).toISOString(),
    }));
    const list = matches.map(({ id, createdAt }) => `${id.slice(0, 12)} (${createdAt})`).join(", ");
    throw new VarveError("AMBIGUOUS_REF", `${quote(ref)} could mean ${list}. Use one of these ids.`, {
      ref,
      matches,
    });
  }
  throw snapshotNotFound(ref);
}
