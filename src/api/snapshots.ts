import type { Readable } from "node:stream";
import type { Area, Json, LongCall, Pairs, Ref } from "./common.js";
import type { Change, ChangesOptions, PatchOptions, PathOptions, Resolution, SkippedPath, View } from "./files.js";

export interface SnapshotStats {
  /** Paths of every type in the view. */
  entries: number;
  /** Regular files in the view, and their total length. */
  files: number;
  bytes: number;
  stateBytes: number;
  /** Paths that the layer adds, modifies and deletes. */
  added: number;
  modified: number;
  deleted: number;
  /** Total length of the files whose content the layer adds or replaces. */
  changedBytes: number;
}

/** Where the HEAD of a git repository in a workspace is. */
export interface Repository {
  /** The path of the working tree, relative to the workspace's root. The root itself is "". */
  path: string;
  /** Null on a branch that has no commit yet. */
  commit: string | null;
  /** Without `refs/heads/`. Null if HEAD is detached. */
  branch: string | null;
}

export interface Snapshot {
  id: string;
  parent: string | null;
  /** `sha256:...` of files and state with their metadata; equal on every host. */
  digest: string;
  name: string | null;
  description: string | null;
  labels: Pairs;
  /** ISO 8601, UTC. */
  createdAt: string;
  /** The id of the workspace that took it. */
  workspace: string | null;
  compat: Pairs;
  config: Json;
  /** The exclude rules in effect when it was taken, including those from an ignore file. */
  exclude: string[];
  maxFileSize: number | null;
  /** Whether a checkout applies its setuid bits, file capabilities and devices. */
  trusted: boolean;
  stats: SnapshotStats;
  skipped: SkippedPath[];
  /** Files that kept changing while they were read, and are stored as read. */
  unstable: { path: string; area: Area }[];
  /** The git repositories among its files, whether or not their `.git` is saved. */
  repositories: Repository[];
}

export interface SnapshotFilter {
  /**
   * A workspace's name or id. Both still work after it has been destroyed. On a remote, a name matches every
   * workspace that had it when one of its snapshots was pushed.
   */
  workspace?: string;
  /** Whether the workspace that took it has been destroyed. That is false for an imported snapshot. */
  destroyed?: boolean;
  name?: string;
  /** Every pair must match. */
  labels?: Pairs;
  /** Taken at or after this time. */
  since?: Date | string;
  /** Taken before this time. */
  until?: Date | string;
}

/** One node of the snapshot graph. Nodes come as a flat list, depth first with older siblings first. */
export interface TreeNode extends Snapshot {
  depth: number;
  children: string[];
  /** Names of the workspaces where it is active, and of those where it is the default. */
  activeIn: string[];
  defaultIn: string[];
  /** Names of the templates that point at it. On a remote, names of tags. */
  templates: string[];
}

export interface SnapshotEdit {
  /** Null clears it. */
  name?: string | null;
  description?: string | null;
  /** Replaces all labels. */
  labels?: Pairs;
}

export interface RemoveOptions extends LongCall {
  /** With two or more dependants, merge into each. */
  reparent?: boolean;
  /** Remove its descendants too. That never takes an active snapshot. */
  recursive?: boolean;
  dryRun?: boolean;
}

export interface RemoveResult {
  id: string;
  /** "reparented" when it was merged into two or more dependants. */
  outcome: "deleted" | "merged-into-child" | "merged-into-live" | "reparented";
  /** The ids of all removed snapshots. */
  removed: string[];
  /** Ids of the snapshots and of the workspaces that it was merged into. */
  children: string[];
  workspaces: string[];
  dryRun: boolean;
}

/** Something that prevents a snapshot's removal. `SNAPSHOT_IN_USE` lists these in `details.holders`. */
export interface Holder {
  /** A push counts as an "export". */
  kind: "active" | "origin" | "default" | "template" | "view" | "fork" | "revert" | "export";
  snapshot: string;
  /** The workspace's or the template's name. */
  name?: string;
  /** The process that is reading it. */
  pid?: number;
}

export interface LogOptions extends PathOptions {
  /** The most snapshots to return. */
  limit?: number;
}

/** The read-only methods of `store.snapshots`. */
export interface SnapshotReader {
  get(ref: Ref): Promise<Snapshot>;
  /** Oldest first. */
  list(filter?: SnapshotFilter): Promise<Snapshot[]>;
  tree(): Promise<TreeNode[]>;
  /** The changes that turn the parent's view into this snapshot's. */
  layer(ref: Ref, options?: ChangesOptions): AsyncIterable<Change>;
  /** The changes that turn `a` into `b`. Null is the empty state. */
  diff(a: Ref | null, b: Ref | null, options?: ChangesOptions): AsyncIterable<Change>;
  /**
   * The changes from `a` to `b` as a patch for `git apply`, also with `--3way`. It has binary files, symlinks and
   * the executable bit. It leaves out every `.git`, and what git does not record, such as empty directories and
   * owners.
   *
   * A file is binary if it has a NUL in its first 8,000 bytes, or is over 16 MiB. Where more than 3,000 lines
   * differ, all from the first to the last count as replaced. git refuses a patch of about 1 GiB, and in a
   * repository with SHA-256 ids it takes no binary files and cannot use `--3way`.
   */
  patch(a: Ref | null, b: Ref | null, options?: PatchOptions): Readable;
  /**
   * A snapshot and its ancestors, newest first. With `paths`, `include` or `exclude`, only the snapshots that added
   * or deleted a matching path, or changed its content or type. Renames are not followed.
   */
  log(ref: Ref, options?: LogOptions): Promise<Snapshot[]>;
  /** Opens a snapshot's files for reading, without a workspace. */
  view(ref: Ref): Promise<View>;
  /** Which snapshot of the chain supplies a path; undefined if the view lacks it. */
  resolve(ref: Ref, path: string, options?: { area?: Area }): Promise<Resolution | undefined>;
}

export interface Snapshots extends SnapshotReader {
  update(ref: Ref, edit: SnapshotEdit): Promise<Snapshot>;
  /**
   * Never changes another snapshot's view or a workspace's files. The next `gc` frees the space.
   *
   * It fails with `SNAPSHOT_IN_USE` while the snapshot is a default, backs a template, is being read, or is the
   * active or origin of a running or paused workspace. Otherwise its dependants decide: its children, and the
   * stopped workspaces where it is active. With none it is deleted, and with one it is merged into that. More need
   * `reparent` or `recursive`.
   */
  remove(ref: Ref, options?: RemoveOptions): Promise<RemoveResult>;
}

export interface Template {
  name: string;
  snapshot: string;
}

export interface Templates {
  /** Creates the template, or points it at another snapshot. */
  set(name: string, ref: Ref): Promise<Template>;
  list(): Promise<Template[]>;
  remove(name: string): Promise<Template>;
}
