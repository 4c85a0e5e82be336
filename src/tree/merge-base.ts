/** Finds the merge base, the snapshot with all the work that two sides share, or reports why it cannot be found. */

import { fromHex } from "../layers/encoding/bytes.js";
import type { Hash } from "../layers/packs/object.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Head, VersionVector } from "../store/catalog/version-vector.js";
import type { ForkPoint } from "../store/catalog/workspaces.js";
import type { Context } from "../store/context.js";
import { contains, hasLostOrigin, vectorAt, vectorOf } from "./vectors.js";

export type Base = SnapshotRow | ForkPoint;

export const isSnapshot = (base: Base): base is SnapshotRow => "seq" in base;

/** Why there is no merge base. `ids` are the removed snapshots, or the candidates to choose from. */
export interface NoBase {
  why: "unrelated" | "removed" | "unsaved" | "several" | "unknown";
  ids: string[];
}

export const isNoBase = (found: object): found is NoBase => "why" in found;

function isAncestor({ catalog }: Context, id: string, of: string): boolean {
  for (const ancestor of id === of ? [id] : catalog.snapshots.lineageOf(of)) if (ancestor === id) return true;
  return false;
}

/**
 * Whether a snapshot without a vector has been reparented. Its record in the pack still has the original parent.
 */
function wasReparented({ catalog, objects }: Context, row: SnapshotRow): boolean {
  const workspace = catalog.workspaces.get(row.workspace ?? "");
  if (row.absentAncestors || row.stats.outdated) return true;
  if (workspace && hasLostOrigin(workspace, catalog.snapshots.get(row.parent ?? ""))) return true;
  try {
    return JSON.parse(Buffer.from(objects.read(fromHex(row.record) as Hash)).toString()).parent !== row.parent;
  } catch {
    return true;
  }
}

/**
 * The merge base of two snapshots without vectors, found through their parents. The result is "unknown" if the real
 * branch point may have been removed.
 */
function commonAncestor(context: Context, a: Head, b: Head): SnapshotRow | NoBase {
  const { snapshots } = context.catalog;
  const gone = [a.id, b.id].filter((id) => !snapshots.get(id));
  if (gone.length > 0) return { why: "removed", ids: gone };
  const chains = [a, b].map(({ id }) => [id, ...snapshots.lineageOf(id)]) as [string[], string[]];
  const others = new Set(chains[1]);
  const id = chains[0].find((each) => others.has(each));
  if (id === undefined) return { why: "unrelated", ids: [] };
  const row = snapshots.get(id);
  if (!row) return { why: "removed", ids: [id] };
  const gaps = [a, b].map((head, side) => {
    const chain = chains[side] as string[];
    const child = chain.slice(0, chain.indexOf(id)).findLast((each) => snapshots.get(each));
    if (child === undefined) return head.gap;
    return wasReparented(context, snapshots.get(child) as SnapshotRow) ? "likely" : "possible";
  });
  return gaps.includes("likely") && !gaps.includes(undefined) ? { why: "unknown", ids: [id] } : row;
}

/** For each line that both sides have, returns the earlier of the two heads. */
function sharedHeads(context: Context, ours: Head[], theirs: Head[]): Head[] | NoBase {
  const { snapshots } = context.catalog;
  const shared: Head[] = [];
  for (const own of ours) {
    const other = theirs.find(({ line }) => line === own.line);
    if (!other) continue;
    const [early, late] = own.count <= other.count ? [own, other] : [other, own];
    if (own.gap && other.gap && [own.gap, other.gap].includes("likely")) continue;
    // Two copies of a store can each continue the same line, so the counts alone do not prove ancestry.
    const canTell = early.count === late.count || (snapshots.get(early.id) && snapshots.get(late.id));
    if (canTell && !isAncestor(context, early.id, late.id)) return { why: "unknown", ids: [] };
    shared.push(early);
  }
  return shared;
}

/** Finds the merge base for the files at and below `path`. */
export function findBase(
  context: Context,
  vectors: [ours: VersionVector, theirs: VersionVector],
  path: string,
): Base | NoBase {
  const { snapshots, workspaces } = context.catalog;
  const baseAt = ({ id, unsaved }: Head): Base | undefined =>
    unsaved ? workspaces.get(id)?.forkPoint : snapshots.get(id);
  const [ours, theirs] = [vectorAt(vectors[0], path), vectorAt(vectors[1], path)];
  const shared = sharedHeads(context, ours.heads, theirs.heads);
  if (isNoBase(shared)) return shared;
  const headsOf = (row: Base): Head[] => vectorAt(vectorOf(row), path).heads;
  const includes = (row: Base, head: Head): boolean =>
    contains(headsOf(row), head) ||
    (head.count === 0 && headsOf(row).some(({ count, id }) => count === 0 && isAncestor(context, head.id, id)));
  const baseIncluding = (heads: Head[]): Base | undefined => {
    for (const row of heads.map(baseAt)) if (row && heads.every((head) => includes(row, head))) return row;
    return undefined;
  };

  const unmatchedWithoutVector = ({ heads }: VersionVector): Head[] =>
    heads.filter((head) => head.count === 0 && !contains(shared, head) && !isInherited(head));
  const isInherited = (head: Head): boolean =>
    shared.some((each) => each.count > 0 && contains(vectorOf(baseAt(each)).heads, head));
  const common = [...shared];
  for (const a of unmatchedWithoutVector(ours)) {
    for (const b of unmatchedWithoutVector(theirs)) {
      const found = commonAncestor(context, a, b);
      if (!isNoBase(found)) common.push(vectorOf(found).heads[0] as Head);
      else if (found.why !== "unrelated") return found;
    }
  }

  const base = baseIncluding(common);
  const mayBeForgotten = (side: VersionVector, head: Head): boolean =>
    head.began <= (side.forgotten ?? Number.NEGATIVE_INFINITY) &&
    !side.heads.some(({ line }) => line === head.line) &&
    !(base && includes(base, head));
  if (
    theirs.heads.some((head) => mayBeForgotten(ours, head)) ||
    ours.heads.some((head) => mayBeForgotten(theirs, head))
  )
    return { why: "unknown", ids: base && isSnapshot(base) ? [base.id] : [] };
  if (base) return base;

  const present = common.flatMap((head) => baseAt(head) ?? []);
  const latest = common.filter((head) => !present.some((row) => row.id !== head.id && includes(row, head)));
  const ids = [...new Set(latest.filter(({ unsaved }) => !unsaved).map(({ id }) => id))];
  const gone = ids.filter((id) => !snapshots.get(id));
  if (latest.some(({ unsaved }) => unsaved)) return { why: "unsaved", ids: ids.filter((id) => !gone.includes(id)) };
  return gone.length > 0 ? { why: "removed", ids: gone } : { why: ids.length > 0 ? "several" : "unrelated", ids };
}
