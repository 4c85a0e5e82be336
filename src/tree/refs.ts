import * as check from "../api/check.js";
import type { Catalog } from "../catalog/catalog.js";
import type { SnapshotRecord, SnapshotRow } from "../catalog/snapshots.js";
import { isVisible, type WorkspaceRow } from "../catalog/workspaces.js";
import { quote, VarveError } from "../errors.js";

/** How many matches an error lists. */
export const MAX_MATCHES = 20;

/** Shorter ones would turn a mistyped name into a snapshot too easily. */
export function isIdPrefix(ref: string): boolean {
  return /^[0-9a-f]{4,}$/.test(ref);
}

export function shortId(id: string): string {
  return id.slice(0, 8);
}

/** A snapshot as a message names it. */
export function mention({ id, name }: Pick<SnapshotRecord, "id" | "name">): string {
  return name === null ? shortId(id) : `${quote(name)} (${shortId(id)})`;
}

export function snapshotNotFound(ref: string, why = "List the snapshots to see their ids and names."): VarveError {
  return new VarveError("SNAPSHOT_NOT_FOUND", `There is no snapshot ${quote(ref)}. ${why}`, { ref });
}

/** The one match of the first search that has any. */
export function firstMatch<Row extends SnapshotRecord>(ref: string, searches: (() => Row[])[]): Row {
  check.ref(ref, "A ref");
  for (const search of searches) {
    const rows = search();
    if (rows.length === 1) return rows[0] as Row;
    if (rows.length === 0) continue;
    const matches = rows.map(({ id, name, createdAt }) => ({
      id,
      name,
      createdAt: new Date(createdAt).toISOString(),
    }));
    const list = matches.map(({ id, createdAt }) => `${id.slice(0, 12)} (${createdAt})`).join(", ");
    throw new VarveError("AMBIGUOUS_REF", `${quote(ref)} could mean ${list}. Use one of these ids.`, {
      ref,
      matches,
    });
  }
  throw snapshotNotFound(ref);
}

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

export function workspaceNotFound(idOrName: string): VarveError {
  const message = `There is no workspace ${quote(idOrName)}. List the workspaces to see their names.`;
  return new VarveError("WORKSPACE_NOT_FOUND", message, { workspace: idOrName });
}

export function resolveWorkspace(catalog: Catalog, idOrName: string): WorkspaceRow {
  check.text(idOrName, "A workspace's id or name");
  const row = catalog.workspaces.find(idOrName);
  if (!row || !isVisible(row)) throw workspaceNotFound(idOrName);
  return row;
}
