/** What a restore is asked to do, and what all its steps share. */

import type { RestoreOptions } from "../../api/workspaces.js";
import type { Roots } from "../../layers/entry.js";
import type { DirectoryAccess } from "../../store/catalog/snapshots.js";
import type { RevertJournal, RevertTarget, UndoRow, WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { Live } from "../capture.js";
import type { Commit } from "../commit.js";
import { commit } from "../commit.js";

export interface RestoreRequest {
  /** Without `touch`, the files that stay decide. */
  to: Omit<RevertTarget, "touch"> & { touch?: boolean };
  /**
   * Whether the current files become an undo point. Where no caller asked for them to be discarded, a function that
   * tells whether they hold anything worth keeping.
   */
  keep: boolean | ((draft: Draft, live: Roots) => Promise<boolean>);
  /** Of an undo: the point that it restores. */
  undoing?: UndoRow;
  /** Of an interrupted revert: its journal, and the way to its destination with what was written since. */
  resumes?: { journal: RevertJournal; adjust(draft: Draft, live: Roots, goal: Roots): Promise<Roots> };
  /** The rules of the ignore file as an interrupted revert found them: it may have replaced that file since. */
  ignored?: string[];
  /**
   * Of an apply: its snapshot, and what makes the destination's content and vector of the current files.
   * Staging reads from the store, so it must `commit` what is new. The session keeps that from gc until the journal does.
   */
  applies?: {
    snapshot: string;
    merge(current: {
      draft: Draft;
      live: Live;
      commit(): Promise<void>;
    }): Promise<Pick<RevertTarget, "saved" | "vector">>;
  };
  /** Whether the paths come from a caller, rather than from an earlier revert. */
  checkPaths?: boolean;
  /** More for the last transaction, given the id of the new undo point. */
  also?: (undoPoint: string | null) => Pick<Commit, "patch" | "runs">;
}

export interface RestoreCall {
  storage: Storage;
  row: WorkspaceRow;
  request: RestoreRequest;
  options: RestoreOptions;
  /** It has a session only if something may have to be stored. */
  draft: Draft;
}

export function mayKeep({ settings }: WorkspaceRow, { keep }: RestoreRequest): boolean {
  return typeof keep === "function" || (keep && settings.undoLimit > 0);
}

export function activeAfter({ row, request }: RestoreCall): string | null {
  return request.to.paths ? row.active : request.to.active;
}

/** The mode and owner for the workspace's own directory. One that the caller prepared does not take another workspace's. */
export function targetAccess({ storage, row, request }: RestoreCall): DirectoryAccess | undefined {
  const { to, undoing, applies } = request;
  const isOwn = undoing !== undefined || storage.catalog.snapshots.get(to.active ?? "")?.workspace === row.id;
  return !to.paths && !applies && (isOwn || row.inheritsAccess) ? to.saved.directory : undefined;
}

/** Commits a change, along with all that the draft has stored. */
export async function commitDraft({ storage, row, draft }: RestoreCall, change: Omit<Commit, "id">): Promise<void> {
  await draft.flush();
  await commit(storage, { id: row.id, ...change }, draft.session);
}
