/** Decides which undo points are kept, and for how long. */
import type { UndoPoint } from "../api/workspaces.js";
import { quote, VarveError } from "../errors.js";
import type { Settings, UndoRow } from "../store/catalog/workspaces.js";
import { repositoriesOf } from "../tree/graph.js";

export function isExpired(point: UndoRow, { undoMaxAge }: Settings, now = Date.now()): boolean {
  return now - point.createdAt > undoMaxAge;
}

/** Whether the point is the only copy of some work. */
function isOnlyCopy({ unsaved, restored }: UndoRow): boolean {
  return unsaved && !restored;
}

/** Whether restoring `old` gives back all that restoring `point` would. */
function covers(old: UndoRow, point: UndoRow): boolean {
  const paths = new Set(old.paths);
  const hasPaths = old.paths === null || (point.paths?.every((path) => paths.has(path)) ?? false);
  return old.saved.roots === point.saved.roots && hasPaths && (old.state || !point.state);
}

/** Whether a new point adds anything to the existing `points`, which must be unexpired and ordered newest first. */
export function isWorthKeeping(point: UndoRow, points: readonly UndoRow[], isUndo: boolean): boolean {
  if (point.applied) return true;
  // Repeated undos pass through states that are undo points already.
  if (isUndo) return point.unsaved && !points.some((old) => covers(old, point));
  // Consecutive reverts with no changes between them count as one, so a single undo still reaches the unsaved work.
  const [newest] = points;
  // A revert of some paths has not checked for changes elsewhere.
  return point.unsaved || point.paths !== null || !newest || !isOnlyCopy(newest) || newest.superseded;
}

/**
 * Returns the ids of the points to drop. A point without unsaved work never displaces one with it, even if newer.
 */
export function evictions(points: readonly UndoRow[], settings: Settings): string[] {
  const fresh = points.filter((point) => !isExpired(point, settings));
  const rank = (point: UndoRow): number => (isOnlyCopy(point) ? 0 : point.unsaved ? 1 : 2);
  const kept = new Set(fresh.toSorted((a, b) => rank(a) - rank(b)).slice(0, settings.undoLimit));
  for (const point of fresh) if (point.rescued && !point.restored) kept.add(point);
  // Otherwise an undo just after an apply would reverse some other operation.
  if (fresh[0]?.applied && settings.undoLimit > 0) kept.add(fresh[0]);
  return points.filter((point) => !kept.has(point)).map(({ id }) => id);
}

export function choosePoint(points: readonly UndoRow[], id: string | undefined): UndoRow {
  const matches = points.filter((point) =>
    id === undefined ? !point.restored : id !== "" && point.id.startsWith(id),
  );
  if (id !== undefined && matches.length > 1) {
    const details = { ref: id, matches: matches.map(describePoint) };
    throw new VarveError(
      "AMBIGUOUS_REF",
      `Several undo points start with ${quote(id)}. Give more of the id.`,
      details,
    );
  }
  if (matches[0]) return matches[0];
  const message = id === undefined ? "There is nothing left to undo." : `There is no undo point ${quote(id)}.`;
  throw new VarveError("NOTHING_TO_UNDO", `${message} List the undo points to see what is kept.`, { id });
}

export function describePoint(point: UndoRow): UndoPoint {
  const { id, createdAt, active, unsaved, restored, paths, saved, applied } = point;
  const repositories = repositoriesOf(saved);
  return {
    id,
    createdAt: new Date(createdAt).toISOString(),
    active,
    unsaved,
    restored,
    paths,
    repositories,
    ...(applied && { applied: applied.snapshot }),
  };
}
