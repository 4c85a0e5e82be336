import type { Ref } from "../api/common.js";
import type { RevertOptions, RevertResult, UndoOptions } from "../api/workspaces.js";
import { failure, invalid } from "../errors.js";
import { parsePath, toText } from "../layers/encoding/paths.js";
import type { UndoRow, WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { checkStatus } from "../store/workspaces/status.js";
import { holding } from "../tree/holds.js";
import { resolveRef } from "../tree/refs.js";
import { liveVectorOf, vectorOf, withUndone } from "../tree/vectors.js";
import { withReferences } from "./references.js";
import { checkCompat, savedIn } from "./restore/plan.js";
import type { RestoreRequest } from "./restore/request.js";
import { restore } from "./restore/restore.js";
import { choosePoint, isExpired } from "./undo-points.js";

/** Reverts without checking the workspace's status. */
export function revertTo(
  storage: Storage,
  row: WorkspaceRow,
  ref: Ref | null,
  options: RevertOptions,
  also?: RestoreRequest["also"],
): Promise<RevertResult> {
  if (options.paths?.length === 0)
    throw invalid("paths is empty. Name a path, or leave it out to revert everything.");
  const paths = options.paths?.map((path) => toText(parsePath(path))) ?? null;
  const state = options.state !== false && paths === null;
  const find = () => (ref === null ? undefined : resolveRef(storage.catalog, ref, row));
  return holding(storage, "revert", find, async (target) => {
    const saved = savedIn(await withReferences(storage, target));
    if (state) checkCompat(saved, row.settings.compat);
    const isWhole = !paths || (paths.includes("") && (target?.id ?? null) === row.active);
    const vector = isWhole ? vectorOf(target) : undefined;
    const to = { saved, active: target?.id ?? null, paths, state, touch: options.touch, vector };
    return restore(storage, row, { to, savesUndoPoint: options.undo !== false, checkPaths: true, also }, options);
  });
}

export function revert(
  storage: Storage,
  row: WorkspaceRow,
  ref: Ref | null,
  options: RevertOptions,
): Promise<RevertResult> {
  checkStatus(storage.context, row, "revert");
  return revertTo(storage, row, ref, options);
}

/** Returns the unexpired undo points, newest first. */
export function undoPoints({ catalog }: Storage, row: WorkspaceRow): UndoRow[] {
  return catalog.workspaces.undoPoints(row.key).filter((point) => !isExpired(point, row.settings));
}

export async function undo(storage: Storage, row: WorkspaceRow, options: UndoOptions): Promise<RevertResult> {
  checkStatus(storage.context, row, "undo");
  const choose = (): UndoRow => choosePoint(undoPoints(storage, row), options.id);
  const attempt = (): Promise<RevertResult> =>
    holding(
      storage,
      "revert",
      () => storage.catalog.snapshots.get(choose().active ?? ""),
      (active) => {
        const point = choose();
        const state = point.state && options.state !== false;
        if (state) checkCompat(point.saved, row.settings.compat);
        const [now, before] = [liveVectorOf(storage.catalog, row), liveVectorOf(storage.catalog, row, point)];
        const to = {
          saved: point.saved,
          active: active?.id ?? null,
          paths: point.paths,
          state,
          touch: options.touch,
          vector: point.paths ? point.vectorAfter && withUndone(now, before, point.vectorAfter) : before,
        };
        return restore(storage, row, { to, savesUndoPoint: true, undoing: point }, options);
      },
    );
  for (;;) {
    const { active } = choose();
    try {
      return await attempt();
    } catch (error) {
      // A concurrent removal that had already passed its checks has moved the point to that snapshot's parent.
      if (failure(error).code !== "SNAPSHOT_NOT_FOUND" || choose().active === active) throw error;
    }
  }
}
