/** The transactions on a workspace's rows. But for `registerWorkspace` and runs, the caller has the workspace's turn. */

import { invalid, quote, VarveError } from "../errors.js";
import { dropRecords, indexOf, saveRecords } from "../files/scan/index-file.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { DirectoryUpdate } from "../store/catalog/directories.js";
import type { NewPack } from "../store/catalog/objects.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import type { RunRow, UndoRow, WorkspaceRow } from "../store/catalog/workspaces.js";
import { transaction } from "../store/context.js";
import { HEAVY_ROWS, type WriteSession } from "../store/packs/write-session.js";
import { quotaExceeded } from "../store/quota/quota.js";
import type { Storage } from "../store/storage.js";
import { snapshotNotFound } from "../tree/names.js";
import { workspaceNotFound } from "../tree/refs.js";

export interface Commit {
  id: string;
  packs?: NewPack[];
  snapshot?: SnapshotRecord & { record: string };
  /** Refuse if the packs then come to more. */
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

/** Names are unique, and no workspace lies in another, which would capture and revert its files. */
export function checkRoom({ workspaces }: Catalog, { id, name, path, managed }: Omit<WorkspaceRow, "key">): void {
  const namesake = workspaces.find(name);
  if (namesake && namesake.id !== id) {
    const message = `There is a workspace named ${quote(name)} already, at ${quote(namesake.path)}. Choose another name.`;
    throw new VarveError("WORKSPACE_EXISTS", message, { workspace: namesake.id, name, path: namesake.path });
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
    checkRoom(catalog, row);
    checkSnapshotsExist(catalog, row);
    return { ...row, key: catalog.workspaces.save(row) };
  },
);

export const forgetWorkspace = transaction("forgetWorkspace", ({ catalog }, key: number) =>
  catalog.workspaces.delete(key),
);

export const commitWorkspace = transaction("commitWorkspace", ({ catalog }, commit: Commit): WorkspaceRow => {
  const { workspaces } = catalog;
  const old = workspaces.get(commit.id);
  if (!old) throw workspaceNotFound(commit.id);
  const { packs = [], patch = {}, quotaBytes = null } = commit;
  catalog.objects.addPacks(packs);
  if (quotaBytes !== null && catalog.objects.packBytes() > quotaBytes) throw quotaExceeded(quotaBytes);
  if (commit.snapshot) catalog.snapshots.insert(commit.snapshot);
  const row = { ...old, ...patch };
  if (row.name !== old.name || row.path !== old.path) checkRoom(catalog, row);
  checkSnapshotsExist(catalog, patch);
  if (commit.patch) workspaces.save(row);
  for (const update of commit.directories ?? []) catalog.directories.update(update);
  for (const point of commit.undoPoints?.save ?? []) workspaces.saveUndoPoint(row.key, point);
  for (const id of commit.undoPoints?.drop ?? []) workspaces.deleteUndoPoint(id);
  for (const run of commit.runs?.save ?? []) workspaces.saveRun(row.key, run);
  for (const id of commit.runs?.drop ?? []) workspaces.deleteRun(id);
  return row;
});

/** Commits, along with what the session has written, and returns the workspace as it then is. */
export async function commit(storage: Storage, whole: Commit, session?: WriteSession): Promise<WorkspaceRow> {
  const updates = (whole.directories ?? []).map(({ cache = [], uncache = [], ...rest }) => ({
    cache,
    uncache,
    rest,
    index: indexOf(storage, whole.id, rest.area),
  }));
  const change = { ...whole, directories: updates.map(({ rest }) => rest) };
  const rows = change.directories.reduce(
    (sum, { applied: settled = [], unapplied: shortfalls = [] }) => sum + settled.length + shortfalls.length,
    0,
  );
  // An index may lack a record at any time, but must not have one that the catalog does not bear out.
  for (const { index, uncache } of updates) await dropRecords(storage, index, uncache);
  const row = await (session
    ? session.commit(commitWorkspace, (packs) => ({ ...change, packs }), rows)
    : storage.transact(commitWorkspace, change, { heavy: rows > HEAVY_ROWS }));
  for (const { index, cache } of updates) await saveRecords(storage, index, cache);
  return row;
}
