/** The references that a checkout of saved content relocates. */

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

/** By snapshot and directory. A host forks the same few again and again. */
const searched = new Map<string, ReferenceRoots>();
const MAX_SEARCHED = 64;

async function search({ objects, context }: Storage, snapshot: SnapshotRow, home: string): Promise<ReferenceRoots> {
  const [finder, roots] = [new RootFinder(home), new Map() as ReferenceRoots];
  for await (const { path, after } of walkTree(objects, rootsOf(snapshot).files)) {
    const rewrite = rewriteFor(path, after.type);
    const text = rewrite && (await storedText(objects, after));
    const root = rewrite && text && finder.find(text, rewrite);
    if (root) roots.set(path, root);
    if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
  }
  return roots;
}

/** The files of a snapshot that name a directory. */
async function referencesTo(storage: Storage, snapshot: SnapshotRow, home: string): Promise<ReferenceRoots> {
  const key = `${snapshot.roots} ${home}`;
  const roots = searched.get(key) ?? (await search(storage, snapshot, home).catch(unlessDamage));
  if (searched.size >= MAX_SEARCHED) searched.clear();
  if (roots) searched.set(key, roots);
  return roots ?? new Map();
}

/** A snapshot of format 1 lists no references, so its tree is searched for the path of the workspace that took it. */
export async function withReferences<Row extends SnapshotRow | undefined>(
  storage: Storage,
  snapshot: Row,
): Promise<Row> {
  const taker = snapshot && !snapshot.directory && storage.catalog.workspaces.get(snapshot.workspace ?? "");
  return snapshot && taker
    ? { ...snapshot, ...formatReferences(await referencesTo(storage, snapshot, taker.path)) }
    : snapshot;
}

/**
 * The references of a workspace's active snapshot. One that was made elsewhere may name this very directory without listing
 * that, as an archive of it does. A fork's directory is as a rule newer than its files, and is spared the search.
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
