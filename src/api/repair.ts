import type { Area, LongCall } from "./common.js";
import type { Remote } from "./remote.js";

export interface VerifyOptions extends LongCall {
  /**
   * Read every byte of every pack and cached layer. By default trees and indexes are read, and chunks are only
   * checked for presence.
   */
  full?: boolean;
}

export interface Problem {
  /**
   * What the problem affects, if known. At most 100 paths are named for each snapshot and area. Damage in a pack,
   * the catalog, a pause, an undo point or an unfinished revert has no snapshot, and `message` says where it is.
   */
  snapshot: string | null;
  area: Area | null;
  path: string | null;
  message: string;
}

export interface VerifyResult {
  ok: boolean;
  problems: Problem[];
}

export interface RepairOptions extends LongCall {
  /**
   * Where to look for lost content, besides the store's own packs and workspaces. A varve image gives any object in
   * it, and a remote the snapshots that were pushed to it. A directory gives file content under any name, and is
   * stored whole until the next gc, whatever the quota.
   */
  from?: readonly (string | Pick<Remote, "pull">)[];
  /** The key or passphrase of the images in `from`, if they are encrypted. */
  key?: string;
  /**
   * Rebuild the catalog even if it looks intact, and recover every snapshot recorded in the packs, complete or not.
   */
  rebuild?: boolean;
}

export interface Rebuilt {
  /** Snapshots that were recovered as they were first taken. Later edits, merges and removals are lost. */
  recovered: string[];
  /** Snapshots whose content is partly gone though no pack is damaged, as after a removal and a gc. */
  leftOut: string[];
  /**
   * Workspaces that were recovered with the settings of their newest snapshot, which is now active. One that took
   * none has its id for a name, and a directory outside the store must be given again with `update`.
   */
  workspaces: string[];
}

/** `ok` and `problems` describe the damage that remains. */
export interface RepairResult extends VerifyResult {
  /** Snapshots that were damaged, and are now complete. */
  healed: string[];
  /** Null if the catalog was intact. */
  rebuilt: Rebuilt | null;
  /** The paths that damaged files were moved to. gc deletes them after 30 days. */
  setAside: string[];
  /** Sentences for the user about anything else that repair did or found. */
  notes: string[];
}
