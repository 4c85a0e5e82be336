/** What a restore is asked to do, and what all its steps share. */

import type { RestoreOptions } from "../../api/workspaces.js";
import type { Roots } from "../../layers/entry.js";
import type { DirectoryAccess } from "../../store/catalog/snapshots.js";
import type { RestoreJournal, RestoreTarget, UndoRow, WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { Live } from "../capture.js";
import type { Commit } from "../commit.js";
import { commit } from "../commit.js";
import { accessFrom } from "../root-access.js";

export interface RestoreRequest {
  /** If `touch` is absent, it is decided from the paths and the kept files. */
  to: Omit<RestoreTarget, "touch"> & { touch?: boolean };
  /**
   * Whether the current files become an undo point. If no caller asked to discard them, as in recovery, this is a
   * function that tells whether they hold anything worth keeping.
   */
  savesUndoPoint: boolean | ((draft: Draft, live: Roots) => Promise<boolean>);
  /** For an undo: the point that it restores. */
  undoing?: UndoRow;
  /** For an interrupted revert: its journal, and a function that adds the writes made since to its target. */
  interrupted?: { journal: RestoreJournal; adjust(draft: Draft, live: Roots, goal: Roots): Promise<Roots> };
  /**
   * The ignore file's patterns as an interrupted revert found them, since that revert may have replaced the file.
   */
  ignored?: string[];
  /**
   * For an apply: its snapshot, and a function that computes the target's content and vector from the current
   * files. Staging reads from the store, so `merge` must `commit` new content, which the session protects from gc
   * until the journal does.
   */
  applies?: {
    snapshot: string;
    merge(current: {
      draft: Draft;
      live: Live;
      commit(): Promise<void>;
    }): Promise<Pick<RestoreTarget, "saved" | "vector">>;
  };
  /** Whether the paths come from a caller, rather than from an earlier revert. */
  checkPaths?: boolean;
  /** Returns extra changes for the final transaction, given the id of the new undo point. */
  also?: (undoPoint: string | null) => Pick<Commit, "patch" | "runs">;
}

export interface RestoreCall {
  storage: Storage;
  row: WorkspaceRow;
  request: RestoreRequest;
  options: RestoreOptions;
  /** The draft has a write session only if something may have to be stored. */
  draft: Draft;
}

export function maySaveUndoPoint({ settings }: WorkspaceRow, { savesUndoPoint }: RestoreRequest): boolean {
  return typeof savesUndoPoint === "function" || (savesUndoPoint && settings.undoLimit > 0);
}

export function activeAfter({ row, request }: RestoreCall): string | null {
  return request.to.paths ? row.active : request.to.active;
}

/**
 * Returns the mode and owner to give the workspace's root directory. A directory that the caller prepared does not
 * take those of another workspace.
 */
export function targetAccess({ storage, row, request }: RestoreCall): DirectoryAccess | undefined {
  const { to, undoing, applies } = request;
  const isOwn = undoing !== undefined || storage.catalog.snapshots.get(to.active ?? "")?.workspace === row.id;
  return !to.paths && !applies && (isOwn || row.inheritsAccess) ? accessFrom(to.saved) : undefined;
}

/** Commits a change, along with all that the draft has stored. */
export async function commitDraft({ storage, row, draft }: RestoreCall, change: Omit<Commit, "id">): Promise<void> {
  await draft.flush();
  await commit(storage, { id: row.id, ...change }, draft.session);
}
