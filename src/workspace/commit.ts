/**
 * The transactions on a workspace's rows. Callers hold the workspace lock, except for `registerWorkspace`.
 */

import { invalid, quote, VarveError } from "../errors.js";
import { dropRecords, indexOf, saveRecords } from "../files/scan/index-file.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { DirectoryUpdate } from "../store/catalog/directories.js";
import type { NewPack } from "../store/catalog/objects.js";
import type { RecordHashes, SnapshotRecord } from "../store/catalog/snapshots.js";
import type { RunRow, UndoRow, WorkspaceRow } from "../store/catalog/workspaces.js";
import { type Context, transaction } from "../store/context.js";
import { HEAVY_ROWS, type WriteSession } from "../store/packs/write-session.js";
import { quotaExceeded } from "../store/quota/quota.js";
import { copySelections } from "../store/selections.js";
import type { Storage } from "../store/storage.js";
import { snapshotNotFound } from "../tree/names.js";
import { workspaceNotFound } from "../tree/refs.js";

export interface Commit {
  id: string;
  packs?: NewPack[];
  snapshot?: SnapshotRecord & RecordHashes;
  /** The commit fails if the store's packs would then exceed this size. */
  quotaBytes?: number | null;
  patch?: Partial<WorkspaceRow>;
  directories?: DirectoryUpdate[];
  undoPoints?: { save?: UndoRow[]; drop?: string[] };
  runs?: { save?: RunRow[]; drop?: string[] };
}

function checkSnapshotsExist({ snapshots }: Catalog, row: Partial<WorkspaceRow>): void {
  for (const id of [
    row.active,
    row.default,
    row.origin,
    row.journal?.kind === "revert" ? row.journal.to.active : null,
  ]) {
    if (id && !snapshots.get(id)) throw snapshotNotFound(id, "It has just been removed.");
  }
}

/** Checks that the name is unique and that workspaces do not nest: the outer would capture and revert the inner. */
export function checkNameAndPath(
  { workspaces }: Catalog,
  { id, name, path, managed }: Pick<WorkspaceRow, "id" | "name" | "path" | "managed">,
): void {
  const sameName = workspaces.find(name);
  if (sameName && sameName.id !== id) {
    const message = `There is a workspace named ${quote(name)} already, at ${quote(sameName.path)}. Choose another name.`;
    throw new VarveError("WORKSPACE_EXISTS", message, { workspace: sameName.id, name, path: sameName.path });
  }
  if (managed) return;
  const other = [workspaces.holding(path), ...workspaces.below(path)].find((row) => row && row.id !== id);
  if (!other) return;
  const details = { workspace: other.id, name: other.name, path: other.path };
  if (other.path === path) {
    const message = `${quote(path)} is the workspace ${quote(other.name)} already. Use that one, or destroy it first.`;
    throw new VarveError("WORKSPACE_EXISTS", message, details);
  }
  const relation = other.path.length < path.length ? "lies inside" : "holds";
  const message = `${quote(path)} ${relation} the workspace ${quote(other.name)} at ${quote(other.path)}. Workspaces cannot be nested: choose a directory beside it.`;
  throw invalid(message, { reason: "nested-workspace", ...details });
}

export const registerWorkspace = transaction(
  "registerWorkspace",
  ({ catalog }, row: Omit<WorkspaceRow, "key">): WorkspaceRow => {
    checkNameAndPath(catalog, row);
    checkSnapshotsExist(catalog, row);
    return { ...row, key: catalog.workspaces.save(row) };
  },
);

export const forgetWorkspace = transaction("forgetWorkspace", ({ catalog }, key: number) =>
  catalog.workspaces.delete(key),
);

export function applyCommit({ catalog }: Context, commit: Commit): WorkspaceRow {
  const { workspaces } = catalog;
  const old = workspaces.get(commit.id);
  if (!old) throw workspaceNotFound(commit.id);
  const { packs = [], patch = {}, quotaBytes = null } = commit;
  catalog.objects.addPacks(packs);
  if (quotaBytes !== null && catalog.objects.packBytes() > quotaBytes) throw quotaExceeded(quotaBytes);
  if (commit.snapshot) catalog.snapshots.insert(commit.snapshot);
  const row = { ...old, ...patch };
  if (row.name !== old.name || row.path !== old.path) checkNameAndPath(catalog, row);
  checkSnapshotsExist(catalog, patch);
  if (commit.patch) workspaces.save(row);
  for (const update of commit.directories ?? []) catalog.directories.update(update);
  for (const point of commit.undoPoints?.save ?? []) workspaces.saveUndoPoint(row.key, point);
  for (const id of commit.undoPoints?.drop ?? []) workspaces.deleteUndoPoint(id);
  for (const run of commit.runs?.save ?? []) workspaces.saveRun(row.key, run);
  for (const id of commit.runs?.drop ?? []) workspaces.deleteRun(id);
  return row;
}

export const commitWorkspace = transaction("commitWorkspace", applyCommit);

/** Commits a change together with the session's packs, and returns the updated row. */
export function commit(storage: Storage, whole: Commit, session?: WriteSession): Promise<WorkspaceRow> {
  return commitThrough(storage, whole, (change, rows) =>
    session
      ? session.commit(commitWorkspace, (packs) => ({ ...change, packs }), rows)
      : storage.transact(commitWorkspace, change, { heavy: rows > HEAVY_ROWS }),
  );
}

/** Updates the workspace's indexes around `transact`, whose transaction must call `applyCommit`. */
export async function commitThrough(
  storage: Storage,
  whole: Commit,
  transact: (change: Commit, rows: number) => Promise<WorkspaceRow>,
): Promise<WorkspaceRow> {
  const updates = (whole.directories ?? []).map(({ newRecords = [], staleRecords = [], ...rest }) => ({
    newRecords,
    staleRecords,
    rest,
    index: indexOf(storage, whole.id, rest.area),
  }));
  const change = { ...whole, directories: updates.map(({ rest }) => rest) };
  const rows = change.directories.reduce(
    (sum, { applied = [], unapplied = [] }) => sum + applied.length + unapplied.length,
    0,
  );
  // The index may lack a record, but must never disagree with the catalog. So records are dropped before the commit
  // and saved after it.
  for (const { index, staleRecords } of updates) await dropRecords(storage, index, staleRecords);
  const row = await transact(change, rows);
  const { patch = {} } = whole;
  if (row.default !== null || "default" in patch || "pause" in patch) await copySelections(storage, row);
  for (const { index, newRecords } of updates) await saveRecords(storage, index, newRecords);
  return row;
}
