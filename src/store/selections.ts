/**
 * Copies of what only the catalog would otherwise know: the templates, and each workspace's default and pause. A copy
 * is written after the commit that changes it, and only a rebuild of the catalog reads it.
 *
 *   templates.json                  { templates: [{ name, snapshot }] }
 *   workspaces/ID/selections.json   { default, pause }
 *
 * There is no file while there is nothing to keep. gc updates the copies that a crash or an older varve left behind.
 */
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { errnoOf } from "../errors.js";
import { poll } from "../platform/waiting.js";
import type { WorkspaceRow } from "./catalog/workspaces.js";
import { replaceJson } from "./json-file.js";
import { type Layout, workspaceDirectoryOf } from "./layout.js";
import type { Storage } from "./storage.js";

export const templatesFile = ({ root }: Layout): string => join(root, "templates.json");

export const selectionsFile = (layout: Layout, workspace: string): string =>
  join(workspaceDirectoryOf(layout, workspace), "selections.json");

/** Undefined if there is no copy. One that is damaged has no fields. */
export function readCopy(path: string): Record<string, unknown> | undefined {
  try {
    return { ...JSON.parse(readFileSync(path, "utf8")) };
  } catch (error) {
    if (error instanceof SyntaxError) return {};
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

function holds(path: string, value: object | undefined): boolean {
  try {
    return JSON.stringify(readCopy(path)) === JSON.stringify(value);
  } catch {
    return false;
  }
}

/** It never fails, because the commit has already happened. */
async function update({ options: { disk } }: Storage, path: string, value: object | undefined): Promise<void> {
  if (holds(path, value)) return;
  try {
    await (value ? replaceJson(disk, path, value) : disk.remove(path));
    await disk.syncDirectory(dirname(path));
  } catch {
    // As on a full disk. No copy is better than an outdated one.
    for (const each of [path, `${path}.new`]) await disk.remove(each).catch(() => {});
  }
}

function selectionsOf({ default: selected, pause }: WorkspaceRow): object | undefined {
  return selected === null && pause === null ? undefined : { default: selected, pause };
}

export function hasOutdatedSelections(layout: Layout, row: WorkspaceRow): boolean {
  return !holds(selectionsFile(layout, row.id), selectionsOf(row));
}

/** The caller holds the workspace lock. */
export function copySelections(storage: Storage, row: WorkspaceRow): Promise<void> {
  return update(storage, selectionsFile(storage.layout, row.id), selectionsOf(row));
}

export async function copyTemplates(storage: Storage): Promise<void> {
  const { layout, leases, catalog, options } = storage;
  // The templates are read under the lock, so that the last process to write has seen every commit.
  const lock = await poll(() => leases.tryLock("templates"), options.lockTimeoutMs).catch(() => undefined);
  if (!lock) return;
  try {
    const templates = catalog.snapshots.templates();
    await update(storage, templatesFile(layout), templates.length > 0 ? { templates } : undefined);
  } finally {
    lock.release();
  }
}
