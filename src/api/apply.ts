import type { Ref } from "./common.js";
import type { RestoreOptions, RevertResult } from "./workspaces.js";

/** "ours" is the workspace, and "theirs" the snapshot. Either decides only what conflicts: all else still merges. */
export type OnConflict = "fail" | "markers" | "ours" | "theirs";

export interface ApplyOptions extends Omit<RestoreOptions, "touch" | "state"> {
  /** Apply only the changes to these paths, and to what is below them. */
  paths?: readonly string[];
  /** Apply what changed since this snapshot; with null, since the empty state. Default: the common ancestor. */
  base?: Ref | null;
  /** Default: "fail", which changes nothing. */
  onConflict?: OnConflict;
}

export interface ApplyConflict {
  path: string;
  reason:
    | "content"
    | "both-added"
    | "binary"
    | "too-large"
    | "target"
    | "type"
    | "deleted-by-us"
    | "deleted-by-them"
    | "renamed"
    | "excluded"
    | "mode"
    | "owner"
    | "xattrs";
  /** With "renamed": where each side has the file now, or null if it has deleted it. */
  renamedTo?: { ours: string | null; theirs: string | null };
  /** What the path was given. Absent in the details of `APPLY_CONFLICT`. */
  resolution?: Exclude<OnConflict, "fail">;
}

export interface ApplyResult extends RevertResult {
  /** The id of the snapshot that was applied. */
  snapshot: string;
  /**
   * The id of the base; for a fork of unsaved work, of the snapshot under that. Paths that an earlier apply brought on
   * their own, or left out, may have had another.
   */
  base: string | null;
  /** Those that `onConflict` has dealt with. */
  conflicts: ApplyConflict[];
}
