import type { Readable } from "node:stream";
import type { ErrorCode, VarveError } from "../errors.js";
import type { ApplyOptions, ApplyResult } from "./apply.js";
import type { Age, Area, Json, LongCall, Pairs, Ref, Size } from "./common.js";
import type { Change, ChangeCounts, ChangesOptions, PatchOptions, Resolution, SkippedPath } from "./files.js";
import type { Repository, Snapshot } from "./snapshots.js";
import type { RetentionPolicy } from "./store.js";

/**
 * "directory" works anywhere. "overlay" is a Linux mount, where the cost of a fork, snapshot or revert depends only
 * on what changed.
 */
export type DriverName = "directory" | "overlay";

/** What programs in a workspace can rely on. Normally only an overlay in a user namespace lacks these. */
export interface Capabilities {
  /** If false, rename(2) fails with EXDEV for a directory that came from a snapshot. `mv` then copies it. */
  renamesDirectories: boolean;
  /** If false, writing to a hard-linked file that came from a snapshot breaks its link with the other names. */
  keepsHardLinks: boolean;
}

export interface WorkspaceSettings {
  /** Unique in the store. Default: the id. */
  name?: string;
  /** Gitignore syntax. These rules win over those of the ignore file. They do not apply to state. */
  exclude?: readonly string[];
  /**
   * A file with more exclude rules, reread by every call. A relative path is inside the workspace. The file may be
   * missing. With ".gitignore" or ".varveignore", files of that name in subdirectories count too.
   */
  ignoreFile?: string | null;
  /** Larger files are skipped. */
  maxFileSize?: Size | null;
  labels?: Pairs;
  /** The host's own data: saved with each snapshot, and inherited by its forks. */
  config?: Json;
  /** What the state directory depends on. Never inherited from a snapshot. */
  compat?: Pairs;
  /** Refuse snapshot, revert and fork while a run is in progress. */
  requireStopped?: boolean;
  /** Revert to the active or the default snapshot when the last run stops. */
  autoDelete?: "active" | "default" | null;
  /** How many undo points to keep (default 10), and for how long (default 7 days). */
  undoLimit?: number;
  undoMaxAge?: Age;
  /** A policy that is applied after snapshots, in the background and followed by a gc. */
  retention?: RetentionPolicy | null;
}

export interface CreateWorkspaceOptions extends WorkspaceSettings, LongCall {
  /** Default: a directory in the store. Without `from`, files already in the directory become the live layer. */
  path?: string;
  from?: Ref;
  /** False restores the files of `from` without its state. */
  state?: boolean;
  /** Default: "directory". A copy made by `fork` has the driver of its source. */
  driver?: DriverName;
  /**
   * By default, symlinks, scripts and git pointer files that contain the path of their original directory are
   * rewritten to this workspace's path. False turns that off, for this checkout and later ones.
   */
  relocate?: boolean;
}

/**
 * Metadata or an entry that a checkout could not apply on this host. Later snapshots keep the saved values, and the
 * difference does not count as a change.
 */
export interface Unapplied {
  path: string;
  area: Area;
  fields: ("entry" | "owner" | "mode" | "mtime" | "xattrs")[];
}

/** What varve found and recovered on first using the workspace after a crash or a reboot. */
export interface Recovery {
  kind: "revert-finished" | "revert-abandoned" | "reboot-checked";
  at: string;
  /** The undo point that holds what recovery discarded. For an abandoned revert, that revert's own undo point. */
  undoPoint: string | null;
  /** After a reboot: paths of the last checkout that are missing, or differ although their mtime does not. */
  suspect: { path: string; area: Area }[];
}

export interface WorkspaceInfo {
  id: string;
  name: string;
  path: string;
  statePath: string;
  driver: DriverName;
  capabilities: Capabilities;
  /** Whether an overlay is mounted at `path`, as this process sees it. Null for a plain directory. */
  mounted: boolean | null;
  createdAt: string;
  status: "stopped" | "running" | "paused";
  active: string | null;
  default: string | null;
  origin: string | null;
  exclude: string[];
  ignoreFile: string | null;
  maxFileSize: number | null;
  labels: Pairs;
  config: Json;
  compat: Pairs;
  requireStopped: boolean;
  autoDelete: "active" | "default" | null;
  undoLimit: number;
  /** In milliseconds. */
  undoMaxAge: number;
  retention: RetentionPolicy | null;
  /** Why the policy was not met when it was last applied: an error, or snapshots that must stay exceed the budget. */
  retentionProblem: string | null;
  /** Cleared by the next snapshot or revert. */
  recovery: Recovery | null;
}

/** The lease on a workspace. While it is held, only calls that pass it as `{ writer }` may change the workspace. */
export interface Writer {
  release(): Promise<void>;
}

export interface WriteCall extends LongCall {
  writer?: Writer;
}

/**
 * Hooks that suspend and resume the sandbox. If `freeze` was called, `thaw` is called too, whatever fails. A hook
 * may stop a run; any other write call on the workspace is refused.
 */
export interface FreezeHooks {
  freeze?: () => unknown;
  thaw?: () => unknown;
}

export interface LookOptions extends WriteCall, FreezeHooks {
  /** Read every file, whatever its timestamps say. */
  rescan?: boolean;
}

export interface CaptureOptions extends LookOptions {
  /**
   * If a file's writer cannot be suspended, store the file as it was read and list it in `unstable`, rather than
   * fail.
   */
  allowUnstable?: boolean;
}

export interface SnapshotOptions extends CaptureOptions {
  name?: string;
  description?: string;
  labels?: Pairs;
  allowEmpty?: boolean;
  /** If neither files nor state have unsaved changes, save nothing and return the active snapshot. */
  ifChanged?: boolean;
  /** Like `ifChanged`, but only if the active snapshot also has this name, description and these labels. */
  skipDuplicate?: boolean;
  /** For a paused workspace, save the content that was captured when it was paused. */
  fromPause?: boolean;
}

export interface SavedSnapshot extends Snapshot {
  /** What this call added to the store, after deduplication and compression. */
  storedBytes: number;
  /** Set if `ifChanged` or `skipDuplicate` found nothing to save. */
  unchanged?: true;
}

export interface RestoreOptions extends LookOptions {
  dryRun?: boolean;
  /** Continue even if a file to be replaced is open for writing. The writing process keeps the old file. */
  force?: boolean;
  /**
   * Set the mtime of written files to now, for build tools that compare mtimes. By default this happens only if
   * possible build outputs stay in place: excluded files, or with `paths`, any other files.
   */
  touch?: boolean;
  /** False leaves the state directory as it is. */
  state?: boolean;
}

export interface RevertOptions extends RestoreOptions {
  /**
   * Restore only these paths, and what is below them. The active snapshot and the state directory do not change.
   */
  paths?: readonly string[];
  /** False makes no undo point, so unsaved changes are lost for good. */
  undo?: boolean;
}

export interface UndoOptions extends RestoreOptions {
  /** An undo point's id, or a prefix of it. Default: the newest that has not been restored yet. */
  id?: string;
}

/** A path that a revert left alone, because no snapshot covers what is there, or a process appends to it. */
export interface KeptPath {
  path: string;
  area: Area;
  reason: "excluded" | "holds-kept-paths" | "open-log" | SkippedPath["reason"];
}

export interface RevertResult {
  active: string | null;
  dryRun: boolean;
  /** What was done to the directories. Unlike in a diff, a directory added or deleted whole is listed once. */
  changes: { path: string; area: Area; kind: Change["kind"] }[];
  /** Counts of all changed paths, as a diff or a snapshot would count them. */
  totals: Record<Area, ChangeCounts>;
  /** Paths that still differ from the target. */
  kept: KeptPath[];
  unapplied: Unapplied[];
  /** The id of the undo point that this call made. */
  undoPoint: string | null;
  /** Set if the store now holds more than its quota, which never stops a revert. */
  overQuota?: { quotaBytes: number; packBytes: number };
}

export interface UndoPoint {
  id: string;
  createdAt: string;
  /** What was active before the revert. */
  active: string | null;
  /** Whether it holds changes that the active snapshot did not. */
  unsaved: boolean;
  /** Whether `undo` has restored it. */
  restored: boolean;
  /** The paths of a partial revert. */
  paths: string[] | null;
  /** Only if an apply made the point: the id of the snapshot that it applied. */
  applied?: string;
  /** The git repositories as they were before the revert. */
  repositories: Repository[];
}

/** A repository as it is now. If its HEAD cannot be read, all but `path` is null. */
export interface LiveRepository extends Repository {
  /** Absolute, as `git rev-parse --git-dir` and `--git-common-dir` name them. */
  gitDirectory: string | null;
  commonDirectory: string | null;
}

export interface ForkOptions extends WriteCall, FreezeHooks {
  name?: string;
  path?: string;
  /** Default: the source's. */
  labels?: Pairs;
  /** As for `workspaces.create`. Default: the source's choice. */
  relocate?: boolean;
  /** If a file's writer cannot be suspended, copy the file as it is read, rather than fail. */
  allowUnstable?: boolean;
}

export interface CleanupOptions extends WriteCall {
  /** Default: "default", which is the empty state if none is selected. */
  to?: "default" | "active";
  /** Also remove the snapshots that this workspace took. */
  deleteSnapshots?: boolean;
  force?: boolean;
  touch?: boolean;
  /** Lists the changes to the files, and removes no snapshot. */
  dryRun?: boolean;
  state?: boolean;
  undo?: boolean;
}

/** The outcome of removing the snapshots that a workspace took. */
export interface SnapshotSweep {
  removed: string[];
  /** The snapshots that are still needed, each with the error that refused its removal. */
  retained: { id: string; code: ErrorCode; message: string }[];
}

export interface CleanupResult extends RevertResult, SnapshotSweep {}

export interface DestroyOptions extends WriteCall {
  /** Delete the directory even if the caller chose its path. A directory that the store chose is always deleted. */
  deleteFiles?: boolean;
  deleteSnapshots?: boolean;
  /** Continue even if that loses unsaved changes, a pause, or the only copy of a commit or an excluded file. */
  discard?: boolean;
}

export interface DestroyResult extends SnapshotSweep {
  id: string;
  name: string;
  path: string;
  deletedFiles: boolean;
}

export interface Run {
  readonly id: string;
  /** The process whose death ends the run. */
  readonly pid: number;
  readonly startedAt: string;
  /** Ends the run, and applies `autoDelete` if it was the last. It signals no process. */
  stop(options?: WriteCall): Promise<void>;
}

export interface WatchOptions {
  /** Take a snapshot whenever the files have changed, and then stayed the same for this long. */
  snapshotWhenQuiet?: Age;
  /** Labels for those snapshots, in addition to `automatic: "true"`. */
  labels?: Pairs;
  onSnapshot?: (snapshot: SavedSnapshot) => void;
  /** Called when such a snapshot fails. It is tried again later. Default: `process.emitWarning`. */
  onError?: (error: VarveError) => void;
}

/**
 * In any state but "watching", calls scan the workspace as they do without a watcher. "unsupported" means that the
 * system or the filesystem has no reliable events. "failed" means too few inotify watches or an unreadable
 * directory, and the watcher keeps trying.
 */
export type WatcherState = "watching" | "starting" | "unsupported" | "failed" | "closed";

export interface Watcher extends AsyncDisposable {
  readonly state: WatcherState;
  close(): Promise<void>;
}

export interface Workspace {
  readonly id: string;
  readonly name: string;
  readonly path: string;
  readonly statePath: string;

  info(): Promise<WorkspaceInfo>;
  /** Each setting that is given replaces the old one. `path` follows a directory that has been moved. */
  update(settings: WorkspaceSettings & { path?: string }, options?: WriteCall): Promise<WorkspaceInfo>;
  /** Resolves a ref relative to this workspace. */
  lookup(ref: Ref): Promise<Snapshot>;
  /** The live layer; or with `since`, the changes from that snapshot to the files as they are now. */
  changes(options?: ChangesOptions & { since?: Ref | null; rescan?: boolean }): AsyncIterable<Change>;
  /** The same changes as a patch for `git apply`, with binary files and without any `.git`. */
  patch(options?: PatchOptions & { since?: Ref | null; rescan?: boolean }): Readable;
  resolve(path: string, options?: LongCall & { area?: Area }): Promise<Resolution | undefined>;
  /** What checkouts could not apply, including mtimes that `touch` replaced. Snapshots keep the saved values. */
  unapplied(): Promise<Unapplied[]>;
  /** The git repositories in the workspace, including excluded ones, or only those at `paths`. git is not run. */
  repositories(options?: { paths?: readonly string[] }): Promise<LiveRepository[]>;
  /**
   * Tells `destroy` that the current excluded files and commits also exist elsewhere, as they do for a new fork.
   */
  markCopied(options?: WriteCall): Promise<void>;

  /**
   * Tracks changes, so that snapshots and `changes` in any process cost what has changed instead of a scan. Calls
   * that delete or overwrite files still scan.
   */
  watch(options?: WatchOptions): Promise<Watcher>;
  snapshot(options?: SnapshotOptions): Promise<SavedSnapshot>;
  /** Null reverts to the empty state. */
  revert(ref: Ref | null, options?: RevertOptions): Promise<RevertResult>;
  /** Merges a snapshot's changes since the common ancestor into the files. The active snapshot does not change. */
  apply(ref: Ref, options?: ApplyOptions): Promise<ApplyResult>;
  undo(options?: UndoOptions): Promise<RevertResult>;
  /** Newest first. */
  undoPoints(): Promise<UndoPoint[]>;
  /** Copies the files as they are now, excluded ones too, into a new workspace. */
  fork(options?: ForkOptions): Promise<Workspace>;
  setDefault(ref: Ref | null, options?: WriteCall): Promise<WorkspaceInfo>;
  cleanup(options?: CleanupOptions): Promise<CleanupResult>;

  /** With `pid`, the run lasts as long as that process does, even after the calling process exits. */
  start(options?: WriteCall & { pid?: number }): Promise<Run>;
  /** The runs in progress, whichever process started them. */
  runs(): Promise<Run[]>;
  pause(options?: CaptureOptions): Promise<WorkspaceInfo>;
  resume(options?: WriteCall & { state?: boolean }): Promise<WorkspaceInfo>;
  acquireWriter(options?: LongCall): Promise<Writer>;
}

export interface Workspaces {
  create(options?: CreateWorkspaceOptions): Promise<Workspace>;
  get(idOrName: string): Promise<Workspace>;
  /** The workspace that holds a path. */
  find(path: string): Promise<Workspace | undefined>;
  /** Every pair of `labels` must match. */
  list(filter?: { labels?: Pairs }): Promise<WorkspaceInfo[]>;
  destroy(idOrName: string, options?: DestroyOptions): Promise<DestroyResult>;
}
