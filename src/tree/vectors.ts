/** How version vectors follow snapshots and applies. */
import type { Catalog } from "../catalog/catalog.js";
import type { SnapshotRecord } from "../catalog/snapshots.js";
import { type Head, MAX_HEADS, MAX_PARTIAL, type VersionVector } from "../catalog/version-vector.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";

type Partial = NonNullable<VersionVector["partial"]>[number];

export function vectorOf(snapshot: SnapshotRecord | undefined): VersionVector {
  if (!snapshot) return { heads: [] };
  const { id, createdAt, vector } = snapshot;
  return vector ?? { heads: [{ line: id, began: createdAt, count: 0, id }] };
}

/** Whether a fork may have come to rest on this snapshot only because its origin was removed. */
export function hasLostOrigin(row: WorkspaceRow, snapshot: SnapshotRecord | undefined): boolean {
  return row.originFamily !== null && row.origin === null && snapshot?.workspace !== row.id;
}

/** That of a workspace's files, or of one of its undo points. */
export function liveVectorOf(
  { snapshots }: Catalog,
  row: WorkspaceRow,
  { vector, active }: Pick<WorkspaceRow, "vector" | "active"> = row,
): VersionVector {
  if (vector) return vector;
  const snapshot = snapshots.get(active ?? "");
  const gap = hasLostOrigin(row, snapshot) ? "likely" : "possible";
  return snapshot?.vector ?? { heads: vectorOf(snapshot).heads.map((head) => ({ ...head, gap })) };
}

export function contains(heads: readonly Head[], { line, count }: Head): boolean {
  return heads.some((head) => head.line === line && head.count >= count);
}

function join(ours: readonly Head[], theirs: readonly Head[], forgotten = Number.NEGATIVE_INFINITY): Head[] {
  const gained = theirs.filter((head) => !contains(ours, head));
  const [first, ...rest] = ours.map((own) => gained.find(({ line }) => line === own.line) ?? own);
  // What was dropped as old must not push out what came later.
  const isRecent = (head: Head): boolean => head === theirs[0] || head.began > forgotten;
  return [...new Set([...(first ? [first] : []), ...gained.filter(isRecent), ...rest, ...gained])];
}

function isAtOrBelow(path: string, paths: readonly string[]): boolean {
  return paths.some((above) => path === above || path.startsWith(`${above}/`));
}

/** The vector as it holds for one path. */
export function vectorAt({ heads, partial = [], forgotten }: VersionVector, path: string): VersionVector {
  const own = partial.filter(({ paths }) => isAtOrBelow(path, paths));
  return { heads: own.reduce((all, each) => join(all, each.heads), heads), forgotten };
}

/** Without what says nothing new, and within the limits. */
function trimmed(heads: Head[], all: Partial[], times: (number | undefined)[]): VersionVector {
  const partial: Partial[] = [];
  for (const { paths, heads: more } of all) {
    const lacking = more.filter((head) => !contains(heads, head));
    const isCovered = (newer: Partial): boolean =>
      lacking.every((head) => contains(newer.heads, head)) && paths.every((path) => isAtOrBelow(path, newer.paths));
    if (lacking.length > 0 && paths.length > 0 && !partial.some(isCovered)) partial.push({ paths, heads: lacking });
  }
  const dropped = [...heads.slice(MAX_HEADS), ...partial.splice(MAX_PARTIAL).flatMap((each) => each.heads)];
  const known = [...times.filter((time) => time !== undefined), ...dropped.map(({ began }) => began)];
  return {
    // A line of which some paths have more than is noted must count as forgotten too.
    heads: heads.filter((head) => !dropped.some(({ line }) => line === head.line)),
    ...(partial.length > 0 && { partial }),
    ...(known.length > 0 && { forgotten: Math.max(...known) }),
  };
}

/** That of the next snapshot in a workspace. */
export function nextVector(catalog: Catalog, row: WorkspaceRow, id: string, now: number): VersionVector {
  const { heads, partial = [], forgotten } = liveVectorOf(catalog, row);
  const [own, ...others] = heads;
  const goesOn = own && own.id === row.lastTaken && (own.id === row.active || !catalog.snapshots.get(own.id));
  const next = goesOn
    ? [{ ...own, count: own.count + 1, id }, ...others]
    : [{ line: id, began: now, count: 1, id }, ...heads];
  return trimmed(next, partial, [forgotten]);
}

/** `ours` once `theirs` has been applied, to everything or to some paths. */
export function withApplied(
  ours: VersionVector,
  theirs: VersionVector,
  paths: string[] | undefined,
): VersionVector {
  const times = [ours.forgotten, theirs.forgotten];
  const [own, other] = [ours.partial ?? [], theirs.partial ?? []];
  if (!paths) return trimmed(join(ours.heads, theirs.heads, ours.forgotten), [...other, ...own], times);
  const inBoth = (others: string[]): string[] => [
    ...new Set([
      ...others.filter((path) => isAtOrBelow(path, paths)),
      ...paths.filter((path) => isAtOrBelow(path, others)),
    ]),
  ];
  const carried = other.map((each) => ({ ...each, paths: inBoth(each.paths) }));
  return trimmed(ours.heads, [{ paths, heads: theirs.heads }, ...carried, ...own], times);
}
