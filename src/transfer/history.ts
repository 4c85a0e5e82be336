/** Gathers a snapshot's history in a store, for a push or an export: its ancestors, and its workspace. */
import { isAbsolute } from "node:path";
import type { Ref } from "../api/common.js";
import { patternsOf } from "../files/ignore/rules.js";
import { lookup } from "../layers/directory.js";
import { parsePath } from "../layers/encoding/paths.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Storage } from "../store/storage.js";
import { parsesOf } from "../tree/names.js";
import { resolveRef, workspaceInRef } from "../tree/refs.js";
import type { WorkspaceManifest } from "./workspace-manifest.js";

export interface StoredHistory {
  tip: SnapshotRow;
  /** The tip and its ancestors, oldest first. */
  chain: SnapshotRow[];
  /** The workspace that the ref names, or else the one that took the tip, if it still exists. */
  workspace: WorkspaceRow | undefined;
  default: SnapshotRow | undefined;
}

export async function findHistory({ catalog, context }: Storage, ref: Ref): Promise<StoredHistory> {
  const { snapshots, workspaces, sql } = catalog;
  for (;;) {
    const found = sql.read(() => {
      const tip = resolveRef(catalog, ref);
      const [base] = [...parsesOf(ref)].at(-1) as [string, number];
      const workspace = workspaceInRef(catalog, base) ?? workspaces.get(tip.workspace ?? "");
      return { tip, workspace, default: snapshots.get(workspace?.default ?? "") };
    });
    const chain: SnapshotRow[] = [];
    for (let row: SnapshotRow | undefined = found.tip; row; row = snapshots.get(row.parent ?? "")) {
      chain.push(row);
      if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
    }
    // If a parent was removed during the walk, its child has another by now.
    const last = chain.at(-1) as SnapshotRow;
    if (last.parent === null || snapshots.parentOf(last.id) === last.parent)
      return { ...found, chain: chain.reverse() };
  }
}

export function snapshotsOf(history: StoredHistory): SnapshotRow[] {
  return history.default ? [...history.chain, history.default] : history.chain;
}

export async function workspaceManifestOf(
  { objects }: Storage,
  { tip, workspace }: StoredHistory,
  options: { config?: boolean },
): Promise<WorkspaceManifest | null> {
  if (!workspace) return null;
  const { exclude, ignoreFile, maxFileSize, labels, config, requireStopped } = workspace.settings;
  const inside = ignoreFile === null || isAbsolute(ignoreFile) ? null : ignoreFile;
  // The rules of an ignore file that stays behind must still hold, since they may keep secrets out of snapshots.
  const keepsRules =
    ignoreFile === null || (inside && (await lookup(objects, rootsOf(tip).files, parsePath(inside))));
  return {
    id: workspace.id,
    default: workspace.default,
    origin: workspace.origin,
    settings: {
      exclude: keepsRules ? exclude : patternsOf({ ...tip, exclude }),
      ignoreFile: inside,
      maxFileSize,
      labels,
      config: options.config === false ? null : config,
      requireStopped,
    },
  };
}
