import * as check from "../api/check.js";
import { quote, VarveError } from "../errors.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import { isVisible, type WorkspaceRow } from "../store/catalog/workspaces.js";
import { findRef, isIdPrefix, MAX_MATCHES, snapshotNotFound } from "./names.js";

/** `@`, `@-` or `@default`, perhaps after a workspace's name. */
const AT_REF = /^(.*)(@|@-|@default)$/s;

/** The workspace that a ref such as `WORKSPACE@` names. */
export function workspaceInRef({ workspaces }: Catalog, ref: string): WorkspaceRow | undefined {
  const [, owner] = AT_REF.exec(ref) ?? [];
  return owner ? workspaces.find(owner) : undefined;
}

function resolveAtRef(catalog: Catalog, ref: string, current: WorkspaceRow | undefined): SnapshotRow[] {
  const { snapshots, workspaces } = catalog;
  const [, owner, which] = AT_REF.exec(ref) ?? [];
  if (which === undefined) return [];
  const workspace = owner ? workspaces.find(owner) : current;
  if (!workspace || (owner && !isVisible(workspace))) return [];
  const active = workspace.active === null ? undefined : snapshots.get(workspace.active);
  const meanings: Record<string, [id: string | null | undefined, problem: string]> = {
    "@": [active?.id, "has no active snapshot"],
    "@-": [active?.parent, "has no active snapshot with a parent"],
    "@default": [workspace.default, "has no default"],
  };
  const [id, problem] = meanings[which] ?? [];
  const row = id ? snapshots.get(id) : undefined;
  if (row) return [row];
  throw snapshotNotFound(ref, `The workspace ${quote(workspace.name)} ${problem}.`);
}

/** Advice for a ref that matches nothing, if its form suggests what the caller meant. */
function adviceOn(ref: string, workspace: WorkspaceRow | undefined): string | undefined {
  if (ref.startsWith("@"))
    return workspace
      ? "Use @, @-, @~N or @default."
      : "Refs that start with @ mean something only to a workspace. Name one, as in WORKSPACE@.";
  if (/^HEAD($|[~^])/.test(ref)) return "The active snapshot is @, and its parent @~1.";
  const [, owner] = AT_REF.exec(ref.replace(/~\d*$/, "")) ?? [];
  return owner && `Nor is there a workspace ${quote(owner)}.`;
}

/**
 * Resolves a ref to a snapshot. With a workspace, names are looked up relative to it, so that names from unrelated
 * projects do not match.
 */
export function resolveRef(catalog: Catalog, ref: string, workspace?: WorkspaceRow): SnapshotRow {
  const { snapshots, workspaces } = catalog;
  const byId = (id: string | null | undefined): SnapshotRow[] => {
    const row = id ? snapshots.get(id) : undefined;
    return row ? [row] : [];
  };
  const searches = (name: string): (() => SnapshotRow[])[] => {
    const selected = (): SnapshotRow[] => resolveAtRef(catalog, name, workspace);
    if (name.startsWith("@")) return [selected];
    const template = (): SnapshotRow[] => byId(snapshots.template(name));
    const names = workspace
      ? [
          () => snapshots.namedIn(workspace.id, name, MAX_MATCHES),
          template,
          () => snapshots.namedNear(workspace.id, workspace.originFamily, name, MAX_MATCHES),
        ]
      : [template, () => snapshots.named(name, MAX_MATCHES)];
    const prefix = (): SnapshotRow[] => (isIdPrefix(name) ? snapshots.withIdPrefix(name, MAX_MATCHES) : []);
    return [() => byId(name), ...names, prefix, selected];
  };
  const row = catalog.sql.read(() =>
    findRef(ref, {
      searches,
      parentOf: ({ parent }) => byId(parent)[0],
      workspaceName: (id) => workspaces.get(id)?.name,
    }),
  );
  if (!row) throw snapshotNotFound(ref, adviceOn(ref, workspace));
  return row;
}

/** The parent that a snapshot has now, which a removal may have changed. */
export function parentSnapshot({ sql, snapshots }: Catalog, id: string): SnapshotRow | undefined {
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
