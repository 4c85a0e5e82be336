/**
 * Processes go on working while a revert captures and stages, so what its swap moves out may be newer than the undo
 * point. That lies in the staging directory, each thing at its own path, and is added to the undo point from there.
 */

import type { Area } from "../../api/common.js";
import type { Captured } from "../../files/capture/capture.js";
import { buildTree, readChanges } from "../../files/capture/capture.js";
import { moveBack } from "../../files/checkout/staging.js";
import type { DirectoryHandle } from "../../files/directory.js";
import { NO_RULES, type Rules } from "../../files/ignore/rules.js";
import type { ScanSource } from "../../files/scan/source.js";
import { addToSubset, type PathSubset } from "../../files/scan/subset.js";
import type { Timestamp } from "../../files/timestamp.js";
import { applyLayer } from "../../layers/apply.js";
import { bothDirectories, diffTrees } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { ancestorsOf, MAX_DEPTH, type Path, ROOT, Scope } from "../../layers/encoding/paths.js";
import { EMPTY_TREE, type Entry, sameInode, type Tree } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import { scratchOf, sourceOf } from "../directories.js";

export interface LateWork {
  area: Area;
  workspace: DirectoryHandle;
  discarded: DirectoryHandle;
  rules: Rules;
  /** The undo point's tree, which must have been committed. Without a session there is none, and nothing is added. */
  tree: Tree;
  /** The paths that are known to lie there whole, so that what is missing has been deleted. */
  whole?: Path[];
  /** Picks what is not to be taken. */
  skips?: (path: Path, entry: Entry | undefined) => boolean | Promise<boolean>;
  /** False if the host holds the writers still itself. */
  holds: boolean;
}

/** Returns the undo point's tree with the late work, and the time up to which it has all. Excluded paths go back. */
export async function addLateWork(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  { area, workspace, discarded, rules, tree, whole, skips, holds }: LateWork,
): Promise<{ tree: Tree; timestamp: Timestamp }> {
  const subset: PathSubset = new Map();
  for (const path of whole ?? []) addToSubset(subset, path, MAX_DEPTH);
  const source = { ...sourceOf(storage, row, area, discarded, rules), subset: whole && subset };
  const call = draft.session
    ? { inUse: { holds, allowUnstable: true, scratch: scratchOf(storage, row) } }
    : { skipContentOf: async ({ names }: { names: string }) => new Set(names.split("/") as Path[]) };
  const capture = async (from: ScanSource): Promise<Captured> =>
    buildTree(await readChanges(storage, draft, from, draft.session ? tree : EMPTY_TREE, call));
  let captured = await capture(source);
  const returned = new Set(moveBack(discarded, workspace, [...captured.leftOut.keys()]));
  // What the target has left no room for is better stored against the rules than lost.
  if (draft.session && returned.size < captured.leftOut.size)
    captured = await capture({ ...source, rules: NO_RULES });
  if (!draft.session) return { tree, timestamp: captured.timestamp as Timestamp };

  const [layer, exact] = [new Layer(), new Scope(whole ?? [])];
  const descend = ({ after }: { after: Entry | undefined }): boolean => after?.type === "directory";
  for await (const difference of diffTrees(draft, tree, captured.tree, { descend })) {
    const { path, before, after } = difference;
    // The directories on the way there are the staging directory's own.
    if ((!after || after.type === "directory") && !exact.includes(path)) continue;
    if ((before && after && sameInode(before, after)) || returned.has(path) || (await skips?.(path, after)))
      continue;
    for (const above of ancestorsOf([path])) {
      if (
        above !== ROOT &&
        !bothDirectories({
          path: above,
          before: await lookup(draft, tree, above),
          after: await lookup(draft, captured.tree, above),
        })
      )
        layer.at(above).metadata = await lookup(draft, captured.tree, above);
    }
    if (after?.type === "directory") layer.at(path).metadata = after;
    // Its other names may not have been looked at.
    else layer.set(path, after ? { ...after, link: ROOT } : null);
  }
  return { tree: await applyLayer(draft, tree, layer), timestamp: captured.timestamp as Timestamp };
}
