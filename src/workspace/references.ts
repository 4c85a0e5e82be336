/** The references that a checkout of saved content relocates. */
import { storedText } from "../capture/references.js";
import type { Saved, SnapshotRow } from "../catalog/snapshots.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { unlessDamage } from "../errors.js";
import { walkTree } from "../layers/diff.js";
import { rootsOf } from "../layers/entry-codec.js";
import { rewriteFor } from "../relocate/kinds.js";
import { formatReferences, parseReferences, RootFinder, type Roots } from "../relocate/references.js";
import type { Storage } from "../storage/storage.js";

/** By snapshot and directory. A host forks the same few again and again. */
const searched = new Map<string, Roots>();
const MAX_SEARCHED = 64;

async function search({ objects, context }: Storage, snapshot: SnapshotRow, home: string): Promise<Roots> {
  const [finder, roots] = [new RootFinder(home), new Map() as Roots];
  for await (const { path, after } of walkTree(objects, rootsOf(snapshot).files)) {
    const rewrite = rewriteFor(path, after.type);
    const text = rewrite && (await storedText(objects, after));
    const root = rewrite && text && finder.find(text, rewrite);
    if (root) roots.set(path, root);
    if (context.pace.due) await context.pace.breathe();
  }
  return roots;
}

/** A snapshot of format 1 lists no references, so its tree is searched for the path of the workspace that took it. */
export async function withReferences<Row extends SnapshotRow | undefined>(
  storage: Storage,
  snapshot: Row,
): Promise<Row> {
  const taker = snapshot && !snapshot.directory && storage.catalog.workspaces.get(snapshot.workspace ?? "");
  if (!snapshot || !taker) return snapshot;
  const key = `${snapshot.roots} ${taker.path}`;
  const roots = searched.get(key) ?? (await search(storage, snapshot, taker.path).catch(unlessDamage));
  if (!roots) return snapshot;
  if (searched.size >= MAX_SEARCHED) searched.clear();
  searched.set(key, roots);
  return { ...snapshot, ...formatReferences(roots) };
}

export function rootsToRelocate({ keepsBytes }: Pick<WorkspaceRow, "keepsBytes">, saved: Saved | undefined): Roots {
  return parseReferences(keepsBytes ? undefined : saved?.references);
}
