/**
 * Updates version vectors for snapshots and applies; store/catalog/version-vector.ts defines lines, heads and
 * regions. Paths in a vector are text, not bytes, and are cast to `Path` only for `parentOf`, which just looks for
 * "/".
 */
import { type Path, parentOf } from "../layers/encoding/paths.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import {
  type Head,
  MAX_HEADS,
  MAX_PARTIAL,
  MAX_REGION_PATHS,
  type Region,
  type VersionVector,
} from "../store/catalog/version-vector.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";

export function vectorOf(snapshot: Pick<SnapshotRecord, "id" | "createdAt" | "vector"> | undefined): VersionVector {
  if (!snapshot) return { heads: [] };
  const { id, createdAt, vector } = snapshot;
  return vector ?? { heads: [{ line: id, began: createdAt, count: 0, id }] };
}

/** Whether a fork may be based on this snapshot only because its origin was removed. */
export function hasLostOrigin(row: WorkspaceRow, snapshot: SnapshotRecord | undefined): boolean {
  return row.originFamily !== null && row.origin === null && snapshot?.workspace !== row.id;
}

/** The vector of a workspace's current files, or of one of its undo points. */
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
  // Heads that were once dropped as too old go last, so that they do not displace newer heads.
  const isRecent = (head: Head): boolean => head === theirs[0] || head.began > forgotten;
  return [...new Set([...(first ? [first] : []), ...gained.filter(isRecent), ...rest, ...gained])];
}

/** Returns the path if it is listed, and otherwise its nearest listed ancestor. */
function nearest(path: string, listed: { has(path: string): boolean }): string | undefined {
  for (let at = path as Path; at !== ""; at = parentOf(at)) if (listed.has(at)) return at;
  return undefined;
}

const onLine = (heads: readonly Head[], line: string): Head | undefined => heads.find((head) => head.line === line);

const headsByPath = new WeakMap<VersionVector, Map<string, Head[]>>();

function regionsOf(vector: VersionVector): Map<string, Head[]> {
  const known = headsByPath.get(vector);
  if (known) return known;
  const regions = new Map<string, Head[]>();
  for (const { paths, heads, lacks = [] } of vector.partial ?? []) {
    const rest = vector.heads.filter(({ line }) => !lacks.includes(line));
    const all = [...new Set([...rest.map((head) => onLine(heads, head.line) ?? head), ...heads])];
    for (const path of paths) regions.set(path, all);
  }
  headsByPath.set(vector, regions);
  return regions;
}

function headsAt(vector: VersionVector, path: string): Head[] {
  const regions = regionsOf(vector);
  return regions.get(nearest(path, regions) ?? "") ?? vector.heads;
}

/** The vector that applies to one path. */
export function vectorAt(vector: VersionVector, path: string): VersionVector {
  return { heads: headsAt(vector, path), forgotten: vector.forgotten };
}

/** Trims a vector to the size limits. A line that cannot be recorded for every path is dropped for all paths. */
function trimmed(heads: Head[], regions: Region[], times: (number | undefined)[]): VersionVector {
  const kept = regions.filter(({ paths }, index) => index < MAX_PARTIAL && paths.length <= MAX_REGION_PATHS);
  const dropped = [
    ...[heads, ...kept.map((region) => region.heads)].flatMap((each) => each.slice(MAX_HEADS)),
    ...regions
      .filter((region) => !kept.includes(region))
      .flatMap((region) => [...region.heads, ...heads.filter(({ line }) => region.lacks?.includes(line))]),
  ];
  const rest = (all: Head[]): Head[] => all.filter(({ line }) => !onLine(dropped, line));
  const partial = kept.map((region) => ({ ...region, heads: rest(region.heads) }));
  const known = [...times.filter((time) => time !== undefined), ...dropped.map(({ began }) => began)];
  return {
    heads: rest(heads),
    ...(partial.length > 0 && { partial }),
    ...(known.length > 0 && { forgotten: Math.max(...known) }),
  };
}

/**
 * Builds a vector from `at`, which gives the heads for a path. Its result may differ from that of the parent
 * directory only at the regions of `sources` and at `borders`.
 */
function combined(sources: VersionVector[], borders: string[], at: (path: string) => Head[]): VersionVector {
  const heads = at("");
  const differenceAt = (path: string): Omit<Region, "paths"> => {
    const own = at(path);
    const lacks = heads.map(({ line }) => line).filter((line) => !onLine(own, line));
    return {
      heads: own.filter(({ line, id }) => onLine(heads, line)?.id !== id),
      ...(lacks.length > 0 && { lacks }),
    };
  };
  const regions = new Map<string, Region>();
  for (const path of new Set([...borders, ...sources.flatMap((source) => [...regionsOf(source).keys()])])) {
    const difference = differenceAt(path);
    const key = JSON.stringify(difference);
    if (key === JSON.stringify(differenceAt(parentOf(path as Path)))) continue;
    if (!regions.has(key)) regions.set(key, { paths: [], ...difference });
    regions.get(key)?.paths.push(path);
  }
  return trimmed(
    heads,
    [...regions.values()],
    sources.map(({ forgotten }) => forgotten),
  );
}

/** The vector of the next snapshot in a workspace. */
export function nextVector(catalog: Catalog, row: WorkspaceRow, id: string, now: number): VersionVector {
  const live = liveVectorOf(catalog, row);
  const [own] = live.heads;
  const continuesLine =
    own && own.id === row.lastTaken && (own.id === row.active || !catalog.snapshots.get(own.id));
  const next = continuesLine ? { ...own, count: own.count + 1, id } : { line: id, began: now, count: 1, id };
  return combined([live], [], (path) => [next, ...headsAt(live, path).filter(({ line }) => line !== next.line)]);
}

/** The vector `ours` after `theirs` has been applied to `paths` (by default all), except the `pending` paths. */
export function withApplied(
  ours: VersionVector,
  theirs: VersionVector,
  paths?: string[],
  pending: string[] = [],
): VersionVector {
  const [chosen, left] = [new Set(paths), new Set(pending)];
  return combined([theirs, ours], [...pending, ...chosen], (path) =>
    (!paths || nearest(path, chosen)) && !nearest(path, left)
      ? join(headsAt(ours, path), headsAt(theirs, path), ours.forgotten)
      : headsAt(ours, path),
  );
}

/** Undoes the change from `before` to `after` in `now`, on the lines that have not advanced since. */
export function withUndone(now: VersionVector, before: VersionVector, after: VersionVector): VersionVector {
  return combined([now, before, after], [], (path) => {
    const [current, old, made] = [headsAt(now, path), headsAt(before, path), headsAt(after, path)];
    return [
      ...current.flatMap((head) =>
        onLine(made, head.line)?.id === head.id ? (onLine(old, head.line) ?? []) : head,
      ),
      ...old.filter(({ line }) => !onLine(made, line) && !onLine(current, line)),
    ];
  });
}

/** The head for the unsaved files that the fork `id` starts with. Forks of the same source count along one line. */
export function forkHead({ heads }: VersionVector, source: WorkspaceRow, id: string, now: number): Head {
  const last = heads.find((head) => head.id === source.lastForked);
  return last ? { ...last, count: last.count + 1, id } : { line: id, began: now, count: 1, id, unsaved: true };
}
