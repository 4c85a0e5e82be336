/** Decides which snapshots a rebuilt catalog has, from the rows that were salvaged and the records in the packs. */

import type { Codec } from "../layers/packs/object.js";
import { isId } from "../platform/ids.js";
import type { SnapshotRecord, SnapshotRow } from "../store/catalog/snapshots.js";
import { isWellFormed, namesContent, type PackedRecord, withEdits } from "./records.js";
import type { Row, SalvagedRows } from "./salvage-catalog.js";

export interface FoundRecord extends PackedRecord {
  /** In hex. */
  hash: string;
  pack: string;
}

export interface Candidate {
  snapshot: SnapshotRecord;
  /** The hash of its record, in hex. */
  record: string;
  family: string | null;
  /** "row" if the old catalog's row was read, "index" if that only knew of the id, "pack" if it says nothing. */
  confirmedBy: "row" | "index" | "pack";
}

/** Stands for a record that is lost, until repair has written another. */
const NO_RECORD = "0".repeat(64);

function parseRow({ id, parent, family, workspace, name, created_at, body }: Row): SnapshotRow | undefined {
  try {
    return { ...JSON.parse(body as string), id, parent, family, workspace, name, createdAt: created_at };
  } catch {
    return undefined;
  }
}

/** In order of arrival, as far as that is known. */
export function candidatesOf(
  { rows, snapshotIds, packNames }: SalvagedRows,
  records: readonly FoundRecord[],
  everything: boolean,
  codec: Codec,
): Candidate[] {
  const byHash = new Map(records.map((record) => [record.hash, record]));
  // One that was removed and imported again has two records. The one without trust is the safe guess.
  const ranked = records.toSorted((a, b) => Number(b.snapshot.trusted) - Number(a.snapshot.trusted));
  const byId = new Map(ranked.map((record) => [record.snapshot.id, record]));
  const candidates = new Map<string, Candidate>();
  for (const { seq, family, record, ...row } of (rows.get("snapshots") ?? []).flatMap(
    (row) => parseRow(row) ?? [],
  )) {
    // A record has a hash and a row has none, so the record decides all that cannot change.
    const found = byHash.get(record) ?? byId.get(row.id);
    const snapshot = found ? withEdits(found.snapshot, row) : row;
    // Without a record to fall back on, a row with a flaw is better than none: gc would take its content.
    if (!(found ? isWellFormed : namesContent)(snapshot, codec)) continue;
    const known = { record: found?.hash ?? NO_RECORD, family: isId(family) ? family : null };
    candidates.set(snapshot.id, { snapshot, ...known, confirmedBy: "row" });
  }
  for (const { snapshot, hash, pack } of [...byId.values()].sort(
    (a, b) => a.snapshot.createdAt - b.snapshot.createdAt,
  )) {
    const isListed = snapshotIds?.has(snapshot.id);
    // A catalog that never knew of the pack is older than the snapshot, and has not seen it removed.
    const wasRemoved = isListed === false && (packNames?.has(pack) ?? true);
    if (candidates.has(snapshot.id) || (wasRemoved && !everything)) continue;
    candidates.set(snapshot.id, { snapshot, record: hash, family: null, confirmedBy: isListed ? "index" : "pack" });
  }
  return [...candidates.values()];
}

/** Gives each the nearest ancestor that is among them for a parent, as a merge would, and puts it after that one. */
export function linked(candidates: readonly Candidate[], records: readonly FoundRecord[]): Candidate[] {
  const waiting = new Map(candidates.map((candidate) => [candidate.snapshot.id, candidate]));
  const kept = new Set(waiting.keys());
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
      // Only a damaged row could close a circle, which is cut here.
      const parent = nearest !== null && placed.has(nearest) ? nearest : null;
      const moved = { ...snapshot, parent, stats: { ...snapshot.stats, outdated: true as const } };
      placed.set(snapshot.id, parent === snapshot.parent ? candidate : { ...candidate, snapshot: moved });
    }
  }
  return [...placed.values()];
}
