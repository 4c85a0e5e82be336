import * as check from "../api/check.js";
import type { Catalog } from "../catalog/catalog.js";
import type { SnapshotRow } from "../catalog/snapshots.js";
import { isVisible, type WorkspaceRow } from "../catalog/workspaces.js";
import { quote, VarveError } from "../errors.js";
import { firstMatch, isIdPrefix, MAX_MATCHES, snapshotNotFound } from "./names.js";

function selection({ snapshots }: Catalog, ref: string, workspace: WorkspaceRow | undefined): SnapshotRow {
  if (!workspace) throw snapshotNotFound(ref, "Refs that start with @ mean something only to a workspace.");
  const active = workspace.active === null ? undefined : snapshots.get(workspace.active);
  const meanings: Record<string, [id: string | null | undefined, lack: string]> = {
    "@": [active?.id, "has no active snapshot"],
    "@-": [active?.parent, "has no active snapshot with a parent"],
    "@default": [workspace.default, "has no default"],
  };
  const [id, lack] = meanings[ref] ?? [];
  const row = id ? snapshots.get(id) : undefined;
  if (row) return row;
  throw snapshotNotFound(ref, lack ? `The workspace ${quote(workspace.name)} ${lack}.` : "Use @, @- or @default.");
}

/** The snapshot that a ref means: to a workspace if one is given, which keeps names of unrelated projects out. */
export function resolveRef(catalog: Catalog, ref: string, workspace?: WorkspaceRow): SnapshotRow {
  const { snapshots } = catalog;
  const byId = (id: string | undefined): SnapshotRow[] => {
    const row = id === undefined ? undefined : snapshots.get(id);
    return row ? [row] : [];
  };
  const template = (): SnapshotRow[] => byId(snapshots.template(ref));
  const names = workspace
    ? [
        () => snapshots.namedIn(workspace.id, ref, MAX_MATCHES),
        template,
        () => snapshots.namedNear(workspace.id, workspace.originFamily, ref, MAX_MATCHES),
      ]
    : [template, () => snapshots.named(ref, MAX_MATCHES)];
  return catalog.sql.read(() =>
    firstMatch(ref, [
      () => (ref.startsWith("@") ? [selection(catalog, ref, workspace)] : byId(ref)),
      ...names,
      () => (isIdPrefix(ref) ? snapshots.withIdPrefix(ref, MAX_MATCHES) : []),
    ]),
  );
}

/** The parent that a snapshot has now, which a removal may have changed. */
export function parentOf({ sql, snapshots }: Catalog, id: string): SnapshotRow | undefined {
  return sql.read(() => snapshots.get(snapshots.parentOf(id) ?? ""));
}

export function workspaceNotFound(idOrName: string): VarveError {
  const message = `There is no workspace ${quote(idOrName)}. List the workspaces to see their names.`;
  return new VarveError("WORKSPACE_NOT_FOUND", message, { workspace: idOrName });
}

export function resolveWorkspace(catalog: Catalog, idOrName: string): WorkspaceRow {
  check.text(idOrName, "idOrName");
  const row = catalog.workspaces.find(idOrName);
  if (!row || !isVisible(row)) throw workspaceNotFound(idOrName);
  return row;
}
