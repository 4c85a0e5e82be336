/**
 * Processes keep writing while a revert captures and stages, so the files that the swap moves out may be newer than
 * the undo point. They are added to the undo point from the staging directory, where each keeps its relative path.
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

export interface LateWrites {
  area: Area;
  workspace: DirectoryHandle;
  discarded: DirectoryHandle;
  rules: Rules;
  /** The undo point's tree, already committed. Without a session there is none, and nothing is added. */
  tree: Tree;
  /** The paths that were moved to `discarded` whole, so that an entry missing below them was deleted. */
  whole?: Path[];
  /** Selects the changes to leave out. */
  skips?: (path: Path, entry: Entry | undefined) => boolean | Promise<boolean>;
  /** Whether to suspend writers. False if the host has frozen them itself. */
  suspendsWriters: boolean;
}

/**
 * Returns the undo point's tree with the late writes, and the time of their capture. Excluded paths are moved back.
 */
export async function addLateWrites(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  { area, workspace, discarded, rules, tree, whole, skips, suspendsWriters }: LateWrites,
): Promise<{ tree: Tree; timestamp: Timestamp }> {
  const subset: PathSubset = new Map();
  for (const path of whole ?? []) addToSubset(subset, path, MAX_DEPTH);
  const source = { ...sourceOf(storage, row, area, discarded, rules), subset: whole && subset };
  const call = draft.session
    ? { inUse: { suspendsWriters, allowUnstable: true, scratch: scratchOf(storage, row) } }
    : { skipContentOf: async ({ names }: { names: string }) => new Set(names.split("/") as Path[]) };
  const capture = async (from: ScanSource): Promise<Captured> =>
    buildTree(await readChanges(storage, draft, from, draft.session ? tree : EMPTY_TREE, call));
  let captured = await capture(source);
  const returned = new Set(moveBack(discarded, workspace, [...captured.leftOut.keys()]));
  // An excluded path that cannot be moved back is stored despite the rules, rather than lost.
  if (draft.session && returned.size < captured.leftOut.size)
    captured = await capture({ ...source, rules: NO_RULES });
  if (!draft.session) return { tree, timestamp: captured.timestamp as Timestamp };

  const [layer, exact] = [new Layer(), new Scope(whole ?? [])];
  const descend = ({ after }: { after: Entry | undefined }): boolean => after?.type === "directory";
  for await (const difference of diffTrees(draft, tree, captured.tree, { descend })) {
    const { path, before, after } = difference;
    // The parent directories belong to the staging directory, and are not changes.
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
    // The file's other hard links may not have been scanned.
    else layer.set(path, after ? { ...after, link: ROOT } : null);
  }
  return { tree: await applyLayer(draft, tree, layer), timestamp: captured.timestamp as Timestamp };
}
