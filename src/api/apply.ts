import type { Ref } from "./common.js";
import type { RestoreOptions, RevertResult } from "./workspaces.js";

/**
 * "ours" is the workspace, and "theirs" the snapshot. They decide only the conflicts: everything else is merged.
 */
export type OnConflict = "fail" | "markers" | "ours" | "theirs";

export interface ApplyOptions extends Omit<RestoreOptions, "touch" | "state"> {
  /** Apply only the changes to these paths, and to what is below them. */
  paths?: readonly string[];
  /**
   * Apply what changed since this snapshot; with null, since the empty state. Default: the common ancestor. A base
   * that the workspace does not have picks out some changes, as `git cherry-pick` does.
   *
   * It is required (`needs-base`) if the ancestor was removed or never imported, or is unsaved work that the store
   * lacks; if the two sides are unrelated, or have each applied the other at once; if a removal among snapshots of
   * format 1 may have hidden it; or if it lies further back than varve remembers: 128 branches, and 32 partial
   * applies of up to 4,096 paths.
   */
  base?: Ref | null;
  /** Default: "fail", which changes nothing. */
  onConflict?: OnConflict;
}

export interface ApplyConflict {
  path: string;
  /**
   * What the two sides did, and what "markers" makes of it:
   *
   * - "content", "both-added": they changed the same or adjacent lines, or added different files. Both versions are
   *   marked in the file.
   * - "deleted-by-us", "deleted-by-them": one changed a file and one deleted it. The changed file stays.
   * - "renamed": they renamed a file differently, or one renamed and one deleted it. The renamed files stay.
   * - "binary", "too-large": they changed a file that has a NUL, is over 8 MiB, or had thousands of lines
   *   reordered. The workspace's version stays, as it does in the cases below.
   * - "type", "target", "mode", "owner", "xattrs": they left different values.
   * - "excluded": the change collides with a path that the workspace excludes.
   */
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
