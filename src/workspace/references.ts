/** Finds a snapshot's references: the files that contain a workspace's path, which a checkout relocates. */

import { unlessDamage } from "../errors.js";
import { storedText } from "../files/capture/references.js";
import { rewriteFor } from "../files/relocate/kinds.js";
import {
  formatReferences,
  parseReferences,
  type ReferenceRoots,
  RootFinder,
} from "../files/relocate/references.js";
import { walkTree } from "../layers/diff.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { Saved, SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";

/** Caches search results by tree and directory, since a host forks the same few snapshots repeatedly. */
const searched = new Map<string, ReferenceRoots>();
const MAX_SEARCHED = 64;

async function search(
  { objects, context }: Storage,
  snapshot: SnapshotRow,
  directory: string,
): Promise<ReferenceRoots> {
  const [finder, roots] = [new RootFinder(directory), new Map() as ReferenceRoots];
  for await (const { path, after } of walkTree(objects, rootsOf(snapshot).files)) {
    const rewrite = rewriteFor(path, after.type);
    const text = rewrite && (await storedText(objects, after));
    const root = rewrite && text && finder.find(text, rewrite);
    if (root) roots.set(path, root);
    if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
  }
  return roots;
}

/** Finds the files of a snapshot that contain the path `directory`. */
async function referencesTo(storage: Storage, snapshot: SnapshotRow, directory: string): Promise<ReferenceRoots> {
  const key = `${snapshot.roots} ${directory}`;
  const roots = searched.get(key) ?? (await search(storage, snapshot, directory).catch(unlessDamage));
  if (searched.size >= MAX_SEARCHED) searched.clear();
  if (roots) searched.set(key, roots);
  return roots ?? new Map();
}

/** A format 1 snapshot lists no references, so its tree is searched for the path of the workspace that took it. */
export async function withReferences<Row extends SnapshotRow | undefined>(
  storage: Storage,
  snapshot: Row,
): Promise<Row> {
  const source = snapshot && !snapshot.directory && storage.catalog.workspaces.get(snapshot.workspace ?? "");
  return snapshot && source
    ? { ...snapshot, ...formatReferences(await referencesTo(storage, snapshot, source.path)) }
    : snapshot;
}

/**
 * Returns the references of a workspace's active snapshot. A snapshot made elsewhere, such as an imported archive
 * of this directory, may contain the directory's path without listing it. A fork skips that search, since its
 * directory is usually newer than its files.
 */
export async function knownReferences(
  storage: Storage,
  row: WorkspaceRow,
  active: SnapshotRow | undefined,
  rescan = false,
): Promise<ReferenceRoots> {
  const listed = parseReferences((await withReferences(storage, active))?.references);
  const isForeign = active && active.workspace !== row.id && !row.managed && !(row.forked && active.directory);
  return active && (isForeign || rescan)
    ? new Map([...listed, ...(await referencesTo(storage, active, row.path))])
    : listed;
}

export function rootsToRelocate(
  { keepsBytes }: Pick<WorkspaceRow, "keepsBytes">,
  saved: Saved | undefined,
): ReferenceRoots {
  return parseReferences(keepsBytes ? undefined : saved?.references);
}
