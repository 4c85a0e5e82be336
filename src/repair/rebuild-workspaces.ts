/** Restores what the packs do not record to a rebuilt catalog: workspaces, templates and undo points. */

import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf, quote } from "../errors.js";
import { rootsOf } from "../layers/entry-codec.js";
import { isId } from "../platform/ids.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { Connection } from "../store/catalog/connection.js";
import type { UnappliedRow } from "../store/catalog/directories.js";
import type { Mounting } from "../store/catalog/workspaces.js";
import type { Context } from "../store/context.js";
import { workspaceDirectoryOf } from "../store/layout.js";
import { readLocation } from "../store/location.js";
import type { Storage } from "../store/storage.js";
import { ancestorsFirst } from "../tree/ancestry.js";
import { readLayer, unappliedOf } from "../workspace/drivers/overlay/cache/layer.js";
import { findMounting } from "../workspace/drivers/overlay/generation.js";
import { DEFAULT_SETTINGS } from "../workspace/settings.js";
import type { FoundRecord } from "./rebuild-snapshots.js";
import { type Row, type SalvagedRows, tablesToSalvage } from "./salvage-catalog.js";

/** Whether the row's JSON parses, and has every field that gc reads. */
function isReadable(table: string, { id, body = "{}", journal }: Row): boolean {
  try {
    const { saved, pause, mounting, settings } = JSON.parse(body as string);
    const revert = JSON.parse((journal as string | undefined) ?? "null");
    for (const each of [saved, pause, mounting, revert?.to?.saved]) rootsOf(each ?? undefined);
    return table === "workspaces" ? isId(id) && !!settings : table !== "undo_points" || !!saved;
  } catch {
    return false;
  }
}

/** Inserts a row, with null for references to missing snapshots. Returns false if the row violates a constraint. */
function insertRow(sql: Connection, table: string, row: Row): boolean {
  const columns = sql.values<string>("SELECT name FROM pragma_table_info(?)", table);
  const snapshotColumns = sql.values<string>(
    `SELECT "from" FROM pragma_foreign_key_list(?) WHERE "table" = 'snapshots'`,
    table,
  );
  const values = columns.map((column) => {
    const value = row[column] ?? null;
    return snapshotColumns.includes(column)
      ? (sql.value<string>("SELECT id FROM snapshots WHERE id = ?", value) ?? null)
      : value;
  });
  try {
    sql.run(`INSERT INTO ${table} VALUES (${columns.map(() => "?")}) ON CONFLICT DO NOTHING`, ...values);
    return true;
  } catch (error) {
    if (!/^SQLITE_(CONSTRAINT|MISMATCH)/.test(errnoOf(error) ?? "")) throw error;
    return false;
  }
}

/** Returns notes on what was dropped. */
export function insertSalvagedRows({ sql }: Catalog, { rows }: SalvagedRows): string[] {
  return tablesToSalvage(sql).flatMap((table) => {
    if (table === "snapshots" || table === "shared_fields") return [];
    const dropped = (rows.get(table) ?? []).filter(
      (row) => !(isReadable(table, row) && insertRow(sql, table, row)),
    );
    return dropped.length > 0
      ? `Rows of the catalog's table of ${table} that could not be kept: ${dropped.length}.`
      : [];
  });
}

/** A workspace's directory in the store, with the overlay mount that its contents describe. */
export interface WorkspaceDirectory {
  id: string;
  mounting: Mounting | undefined;
  /**
   * What the mounted layers could not apply. Without these rows, withheld privileges would reach a trusted
   * snapshot.
   */
  unapplied: UnappliedRow[];
}

export async function findWorkspaceDirectories(storage: Storage): Promise<WorkspaceDirectory[]> {
  const { layout } = storage;
  const found: WorkspaceDirectory[] = [];
  for (const id of (await readdir(layout.workspaces)).filter(isId)) {
    const mounting = await findMounting(storage, id).catch((error) => {
      if (!(error instanceof SyntaxError)) throw error;
      return undefined;
    });
    found.push({
      id,
      mounting,
      unapplied: await unappliedOf(layout, mounting && readLayer(layout, mounting.layer)),
    });
  }
  return found;
}

/**
 * Adds a row for every workspace directory that has none, since gc would delete the directory with its files and
 * state. The row's values come from the newest snapshot that the workspace took.
 */
export function adoptWorkspaces(
  { catalog: { workspaces, snapshots, directories }, layout }: Context,
  found: readonly WorkspaceDirectory[],
  records: readonly FoundRecord[],
): { adopted: string[]; notes: string[] } {
  const notes: string[] = [];
  const byTime = records.toSorted((a, b) => a.snapshot.createdAt - b.snapshot.createdAt);
  const taken = ancestorsFirst(
    byTime.map((record) => ({ ...record, id: record.snapshot.id, parent: record.snapshot.parent })),
  ).filter(({ takenIn }) => takenIn);
  const newest = new Map(taken.map((record) => [record.snapshot.workspace, record]));
  const lastUse = (id: string): number => newest.get(id)?.snapshot.createdAt ?? 0;
  const foreign = new Set<string | undefined>(readLocation(layout.root)?.foreign.map(({ path }) => path));
  const unknown = found.filter(({ id }) => !workspaces.get(id));
  if (unknown.length > 0)
    notes.push(
      "Workspaces that were found again have their files, and the settings of their newest snapshot, which is now active.",
    );
  // If two workspaces have the same name or path, the more recently used one gets it.
  for (const { id, mounting, unapplied } of unknown.sort((a, b) => lastUse(b.id) - lastUse(a.id))) {
    const { snapshot, takenIn } = newest.get(id) ?? {};
    const own = join(workspaceDirectoryOf(layout, id), "files");
    const managed = existsSync(own);
    const named = foreign.has(takenIn?.path) ? undefined : takenIn?.path;
    const isFree = named && existsSync(named) && !workspaces.holding(named) && workspaces.below(named).length === 0;
    const name = takenIn && !workspaces.find(takenIn.name) ? takenIn.name : id;
    const key = workspaces.save({
      id,
      name,
      path: !managed && isFree ? named : own,
      active: snapshots.idsTakenBy(id).at(-1) ?? null,
      default: null,
      origin: null,
      journal: null,
      originFamily: null,
      driver: mounting ? "overlay" : "directory",
      mounting,
      managed,
      createdAt: Date.now(),
      settings: { ...DEFAULT_SETTINGS, ...takenIn?.settings, config: snapshot?.config ?? null },
      pause: null,
      checkoutBoot: null,
      recovery: null,
    });
    directories.update({ workspace: key, area: "files", unapplied });
    if (!managed && isFree)
      notes.push(
        `The workspace ${quote(name)} is taken to be at ${quote(named)}. If it was moved, update its path before a revert.`,
      );
    if (!managed && !isFree)
      notes.push(`The directory of the workspace ${quote(name)} is not known. Update its path, or destroy it.`);
  }
  return { adopted: unknown.map(({ id }) => id), notes };
}
