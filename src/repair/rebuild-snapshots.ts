/** Decides which snapshots a rebuilt catalog has, from the rows that were salvaged and the records in the packs. */

import type { Codec } from "../layers/packs/object.js";
import { isId } from "../platform/ids.js";
import { withShared } from "../store/catalog/shared-fields.js";
import type { RecordHashes, SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { linkedTo } from "../tree/ancestry.js";
import { isWellFormed, namesContent, type PackedRecord, withEdits } from "./records.js";
import type { Row, SalvagedRows } from "./salvage-catalog.js";

export interface FoundRecord extends PackedRecord {
  /** In hex. */
  hash: string;
  pack: string;
}

export interface Candidate extends RecordHashes {
  snapshot: SnapshotRecord;
  family: string | null;
  /**
   * The evidence for the snapshot: its "row" in the old catalog, only its id in an "index" there, or only a "pack".
   */
  confirmedBy: "row" | "index" | "pack";
}

/** The placeholder for a lost record, until repair has written a new one. */
const NO_RECORD = "0".repeat(64);

/** A shared field that is lost counts as empty, which keeps the snapshot's content. */
function parseRow(row: Row, sharedFields: ReadonlyMap<unknown, unknown>): SnapshotRow | undefined {
  const { id, parent, family, workspace, name, created_at, body } = row;
  try {
    const fields = withShared(JSON.parse(body as string), (hash) => String(sharedFields.get(hash) ?? "[[]]"));
    return { ...fields, id, parent, family, workspace, name, createdAt: created_at };
  } catch {
    return undefined;
  }
}

/** Returns the snapshots in the order in which they were added to the store, as far as that is known. */
export function candidatesOf(
  { rows, snapshotIds, packNames }: SalvagedRows,
  records: readonly FoundRecord[],
  everything: boolean,
  codec: Codec,
): Candidate[] {
  const byHash = new Map(records.map((record) => [record.hash, record]));
  // A snapshot that was removed and imported again has two records. The untrusted record is the safe choice.
  const ranked = records.toSorted((a, b) => Number(b.snapshot.trusted) - Number(a.snapshot.trusted));
  const byId = new Map(ranked.map((record) => [record.snapshot.id, record]));
  const candidates = new Map<string, Candidate>();
  const sharedFields = new Map(rows.get("shared_fields")?.map(({ hash, body }) => [hash, body]));
  for (const { seq, family, record, shared, ...row } of (rows.get("snapshots") ?? []).flatMap(
    (row) => parseRow(row, sharedFields) ?? [],
  )) {
    // A record is verified by its hash and a row is not, so the record supplies all immutable fields.
    const found = byHash.get(record) ?? byId.get(row.id);
    const snapshot = found ? withEdits(found.snapshot, row) : row;
    // Without a record, keep even a malformed row, since gc would otherwise delete the snapshot's content.
    if (!(found ? isWellFormed : namesContent)(snapshot, codec)) continue;
    const known = { record: found?.hash ?? NO_RECORD, shared: found?.shared, family: isId(family) ? family : null };
    candidates.set(snapshot.id, { snapshot, ...known, confirmedBy: "row" });
  }
  for (const { snapshot, hash, shared, pack } of [...byId.values()].sort(
    (a, b) => a.snapshot.createdAt - b.snapshot.createdAt,
  )) {
    const isListed = snapshotIds?.has(snapshot.id);
    // If the old catalog does not list the pack, it predates the snapshot, so a missing id does not imply a
    // removal.
    const wasRemoved = isListed === false && (packNames?.has(pack) ?? true);
    if (candidates.has(snapshot.id) || (wasRemoved && !everything)) continue;
    candidates.set(snapshot.id, {
      snapshot,
      record: hash,
      shared,
      family: null,
      confirmedBy: isListed ? "index" : "pack",
    });
  }
  return [...candidates.values()];
}

/** Makes each candidate's parent its nearest surviving ancestor, as a removal would, and sorts parents first. */
export function withSurvivingParents(
  candidates: readonly Candidate[],
  records: readonly FoundRecord[],
): Candidate[] {
  const kept = new Set(candidates.map(({ snapshot }) => snapshot.id));
  // A record does not know of the ancestors that arrived after it was written.
  const linked = (candidate: Candidate): Candidate => {
    const { snapshot, confirmedBy } = candidate;
    const arrived = confirmedBy === "row" ? undefined : snapshot.absentAncestors?.find((id) => kept.has(id));
    return arrived === undefined ? candidate : { ...candidate, snapshot: linkedTo(snapshot, arrived) };
  };
  const waiting = new Map(candidates.map((candidate) => [candidate.snapshot.id, linked(candidate)]));
  const parents = new Map(records.map(({ snapshot }) => [snapshot.id, snapshot.parent]));
  const nearestKept = (start: string | null): string | null => {
    let id = start;
    for (const seen = new Set<string>(); id !== null && !kept.has(id); id = parents.get(id) ?? null) {
      if (seen.has(id)) return null;
      seen.add(id);
    }
    return id;
  };
  const placed = new Map<string, Candidate>();
  for (const { snapshot: first } of candidates) {
    const line: [Candidate, parent: string | null][] = [];
    for (let next = waiting.get(first.id); next; next = waiting.get(line.at(-1)?.[1] ?? "")) {
      waiting.delete(next.snapshot.id);
      line.push([next, nearestKept(next.snapshot.parent)]);
    }
    for (const [candidate, nearest] of line.reverse()) {
      const { snapshot } = candidate;
      // Only a damaged row could form a cycle, which is broken here.
      const parent = nearest !== null && placed.has(nearest) ? nearest : null;
      const moved = { ...snapshot, parent, stats: { ...snapshot.stats, outdated: true as const } };
      placed.set(snapshot.id, parent === snapshot.parent ? candidate : { ...candidate, snapshot: moved });
    }
  }
  return [...placed.values()];
}
