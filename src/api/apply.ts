import type { Ref } from "./common.js";
import type { RestoreOptions, RevertResult } from "./workspaces.js";

/**
 * "ours" is the workspace, and "theirs" the snapshot. They decide only the conflicts: everything else is merged.
 */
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
  /** With "renamed": the path of the file on each side, or null if that side deleted the file. */
  renamedTo?: { ours: string | null; theirs: string | null };
  /** How the conflict was resolved. Absent in the details of `APPLY_CONFLICT`. */
  resolution?: Exclude<OnConflict, "fail">;
}

export interface ApplyResult extends RevertResult {
  /** The id of the snapshot that was applied. */
  snapshot: string;
  /**
   * The id of the merge base. For a fork of unsaved work, it is the snapshot that the work was based on. Paths that
   * an earlier apply merged separately, or left out, may have used a different base.
   */
  base: string | null;
  /** The conflicts that `onConflict` resolved. */
  conflicts: ApplyConflict[];
}
