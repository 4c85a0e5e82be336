import type { Readable } from "node:stream";
import type { ErrorCode } from "../errors.js";
import type { ApplyOptions, ApplyResult } from "./apply.js";
import type { Age, Area, Json, LongCall, Pairs, Ref, Size } from "./common.js";
import type { CodedError } from "./errors.js";
import type {
  Change,
  ChangeCounts,
  ChangesOptions,
  EntryInfo,
  PatchOptions,
  Resolution,
  SkippedPath,
} from "./files.js";
import type { Repository, Snapshot } from "./snapshots.js";
import type { RetentionPolicy } from "./store.js";

/**
 * "directory" works anywhere. "overlay" is a Linux mount, where the cost of a fork, snapshot or revert depends only
 * on what changed.
 */
export type DriverName = "directory" | "overlay";

/** What programs in a workspace can rely on. Normally only an overlay in a user namespace lacks these. */
export interface Capabilities {
  /**
   * If false, rename(2) may fail with EXDEV for a directory that came from a snapshot. `mv` then copies it. As root,
   * that happens only to a directory whose path is 256 bytes or longer.
   */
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
   * A file with more exclude rules, in UTF-8 or UTF-16, reread by every call. A relative path is inside the
   * workspace. The file may be missing. With ".gitignore" or ".varveignore", files of that name in subdirectories
   * count too, while "./.gitignore" reads only the root's.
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
  /**
   * Revert to the active or the default snapshot when the last run stops, or if that was killed, before the next
   * starts.
   */
  autoDelete?: "active" | "default" | null;
  /** How many undo points to keep (default 10), and for how long (default 7 days). */
  undoLimit?: number;
  undoMaxAge?: Age;
  /**
   * A policy that is applied after snapshots, in the background and followed by a gc. It covers the snapshots of
   * this workspace and of its destroyed forks, and spares named ones. Without `labels`, it also removes unnamed
   * snapshots that were taken by hand. A fork of a snapshot does not inherit it.
   */
  retention?: RetentionPolicy | null;
}

export interface CreateWorkspaceOptions extends WorkspaceSettings, LongCall {
  /** Default: a directory in the store. Without `from`, files already in the directory become the live layer. */
  path?: string;
  /**
   * The snapshot to fork. The directory must be missing or empty. It gets the mode and owner of the source's,
   * unless it exists and is someone else's or more private.
   */
  from?: Ref;
  /** False restores the files of `from` without its state. */
  state?: boolean;
  /**
   * Default: "directory". A copy made by `fork` has the driver of its source.
   *
   * An overlay adopts a directory's files by renaming them, so they must be on the store's filesystem, and a shell
   * that stands there must `cd` again. The mount takes `nosuid`, `nodev` and `noexec` from the filesystem of its
   * path. Devices 0:0 and overlayfs's own xattrs would be instructions to the kernel, so they are left unapplied.
   * One that was made in a user namespace cannot be mounted outside one, nor the reverse.
   */
  driver?: DriverName;
  /**
   * By default, files that contain the path of their original directory are rewritten to this workspace's path.
   * False turns that off, for this checkout and later ones. Views and exports have the saved bytes. The files are:
   *
   * - absolute symlinks, those that climb out of the workspace and back in, and the `#!` line of scripts in a
   *   `bin`;
   * - Python's `pyvenv.cfg`, `activate` scripts and records of editable installs;
   * - the shims in `node_modules/.bin`, and pnpm's records;
   * - git's `.git` files, `gitdir`, `commondir`, `config` and `alternates`. A pointer that would lead git out of
   *   the fork is left unapplied.
   *
   * A file over 1 MiB is not rewritten. Moving a workspace's directory relocates nothing until the next revert. A
   * snapshot from varve 0.1.0 is relocated only while the store has the workspace that took it.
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
export interface Writer extends AsyncDisposable {
  release(): Promise<void>;
}

export interface WriteCall extends LongCall {
  writer?: Writer;
}

/**
 * Hooks that suspend and resume the sandbox. `freeze` is called before the first file is read, and `thaw` after the
 * last, before the store is synced. With them the host is in charge: varve holds no process, lists files that
 * change all the same in `unstable`, and reverts over open files.
 *
 * If `freeze` was called, `thaw` is called too, whatever fails, so it must cope with a `freeze` that got only half
 * way. If `thaw` fails after a revert, the error has the result in `details.result`. A hook may stop a run; any
 * other write call on the workspace is refused.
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
  /** Allow a first snapshot that holds nothing, which is otherwise taken for a wrong path. */
  allowEmpty?: boolean;
  /**
   * If neither files nor state have unsaved changes, save nothing and return the active snapshot. A new one is taken
   * all the same if the workspace's retention policy may remove the active one and would spare the new one.
   */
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
   * possible build outputs stay in place: excluded files, or with `paths`, any other files. The new times do not
   * count as a change.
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

/**
 * A path that a revert left alone, because no snapshot covers what is there, or a process appends to it. Later
 * reverts spare an excluded path too, even if the rule is gone, until a snapshot saves it or a revert names it.
 *
 * A log that is open only for appending gets the snapshot's content, or is emptied and listed as "open-log" if the
 * snapshot lacks it. It stays as it was, and is listed, if it is the target of `>`, a `.log` that is open only for
 * writing at its end, or has a writer that cannot be held. A file that is also open for reading may be a database,
 * and counts as a log only if its name ends in `.log`.
 */
export interface KeptPath {
  path: string;
  area: Area;
  reason: "excluded" | "holds-kept-paths" | "open-log" | SkippedPath["reason"];
}

export interface RevertResult {
  active: string | null;
  dryRun: boolean;
  /**
   * What was done to the directories. Unlike in a diff, a directory added or deleted whole is listed once. `type` is
   * that of the new entry, or of the deleted one.
   */
  changes: { path: string; area: Area; kind: Change["kind"]; type: EntryInfo["type"] }[];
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
  /**
   * Continue even if that loses unsaved changes, a pause, or the only copy of something that is excluded or
   * skipped.
   *
   * In a fork, that is a file written since the fork, or a commit that the fork neither began with nor has on a
   * remote-tracking branch. varve cannot tell that the source has fetched it. In any other workspace, it is any
   * such file or repository. Build output never counts: `node_modules`, `__pycache__`, `build`, `dist`, `target`,
   * `*.o`, `*.pyc`, and directories with `CACHEDIR.TAG` or `pyvenv.cfg`.
   */
  discard?: boolean;
}

export interface DestroyResult extends SnapshotSweep {
  id: string;
  name: string;
  path: string;
  deletedFiles: boolean;
}

export interface Run extends AsyncDisposable {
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
  onError?: (error: CodedError) => void;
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

/** A directory whose files and state can be saved and restored. Calls that change it run one at a time. */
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
  /**
   * The same changes as a patch, like that of `snapshots.patch`. If a file is rewritten meanwhile, the stream fails
   * with a retryable `IO` error. A file that only grows is given as it was at the start.
   */
  patch(options?: PatchOptions & { since?: Ref | null; rescan?: boolean }): Readable;
  resolve(path: string, options?: LongCall & { area?: Area }): Promise<Resolution | undefined>;
  /** What checkouts could not apply, including mtimes that `touch` replaced. Snapshots keep the saved values. */
  unapplied(): Promise<Unapplied[]>;
  /**
   * The git repositories in the workspace, including excluded ones, or only those at `paths`. git is not run. A git
   * directory outside the workspace is read only if it names this working tree, or was made by
   * `--separate-git-dir`, so run `git worktree repair` after moving a linked worktree.
   */
  repositories(options?: { paths?: readonly string[] }): Promise<LiveRepository[]>;
  /**
   * Tells `destroy` that the current excluded files and commits also exist elsewhere, as they do for a new fork.
   */
  markCopied(options?: WriteCall): Promise<void>;

  /**
   * Tracks changes, so that snapshots and `changes` in any process cost what has changed instead of a scan. Calls
   * that delete or overwrite files still scan. It needs Linux's inotify and a local filesystem; elsewhere it works
   * by scanning. It ends with `close`, the workspace or the store.
   */
  watch(options?: WatchOptions): Promise<Watcher>;
  /**
   * Saves files and state as a child of the active snapshot, and makes it active. It is durable once this resolves.
   */
  snapshot(options?: SnapshotOptions): Promise<SavedSnapshot>;
  /**
   * Restores a snapshot's files and state, and makes it active. Null reverts to the empty state. What this discards
   * becomes an undo point. The new files are built in `.varve-staging-ID` in the workspace, and whatever else has
   * that name is deleted.
   *
   * While an overlay's mount is swapped, its path is briefly an empty directory. What is written there is moved
   * into the workspace, with the suffix `.during-revert-ID` if its name is taken. Files that had changed since the
   * last mount get new inodes.
   */
  revert(ref: Ref | null, options?: RevertOptions): Promise<RevertResult>;
  /**
   * Merges a snapshot's changes since the common ancestor into the files, and leaves an undo point. The active
   * snapshot does not change.
   *
   * - Text merges by lines, and keeps its line endings and encoding. Content, mode, owner and each xattr merge
   *   apart. A new mtime alone is no change, and applied files get the current time.
   * - If one side renamed a file without changing it, the other side's edit follows it. A deleted directory stays
   *   for the files that the other side added to it.
   * - An edit breaks a hard link that only the workspace has.
   * - A path that the snapshot only excludes or skips is not deleted. Changes to paths that the workspace excludes
   *   come with a later apply, once they are no longer excluded.
   * - Snapshots, forks and exports remember what was applied. An undo or a revert to an earlier snapshot forgets
   *   it, while a revert of some paths rejects that part of the work, as an edit would.
   */
  apply(ref: Ref, options?: ApplyOptions): Promise<ApplyResult>;
  /**
   * Restores an undo point, and when repeated, steps further back. An undo point without unsaved work never
   * displaces one that has some.
   */
  undo(options?: UndoOptions): Promise<RevertResult>;
  /** Newest first. */
  undoPoints(): Promise<UndoPoint[]>;
  /**
   * Copies the files as they are now, excluded ones too, into a new workspace. The store keeps up to 32 MiB of the
   * unsaved changes as the base for `apply`, until the fork is destroyed, or none with an `undoLimit` of 0.
   */
  fork(options?: ForkOptions): Promise<Workspace>;
  /** Selects the snapshot that `cleanup` reverts to. Null clears it. */
  setDefault(ref: Ref | null, options?: WriteCall): Promise<WorkspaceInfo>;
  /** Reverts to the default or the active snapshot. It is refused while the workspace is running. */
  cleanup(options?: CleanupOptions): Promise<CleanupResult>;

  /**
   * With `pid`, the run lasts as long as that process does, even after the calling process exits. If the process has
   * exited already, so has the run.
   */
  start(options?: WriteCall & { pid?: number }): Promise<Run>;
  /**
   * The runs in progress, whichever process started them. While there is one, the workspace is "running": it cannot
   * be cleaned up or destroyed, and its active snapshot and origin cannot be removed.
   */
  runs(): Promise<Run[]>;
  /**
   * Saves files and state outside the tree of snapshots. Until `resume`, calls that save or restore fail with
   * `NOT_RUNNING`, except for a snapshot with `fromPause`.
   */
  pause(options?: CaptureOptions): Promise<WorkspaceInfo>;
  /** Ends the pause. It rebuilds the directories if they are gone, or if the machine has rebooted. */
  resume(options?: WriteCall & { state?: boolean }): Promise<WorkspaceInfo>;
  /**
   * Takes the writer lease, until it is released, the store is closed or the process dies. Meanwhile, write calls
   * that do not pass it fail at once with `WRITER_CONFLICT`.
   */
  acquireWriter(options?: LongCall): Promise<Writer>;
}

export interface Workspaces {
  /** Makes a workspace: an empty one, one of a directory that exists, or a fork of a snapshot. */
  create(options?: CreateWorkspaceOptions): Promise<Workspace>;
  get(idOrName: string): Promise<Workspace>;
  /** The workspace that holds a path. */
  find(path: string): Promise<Workspace | undefined>;
  /** Every pair of `labels` must match. */
  list(filter?: { labels?: Pairs }): Promise<WorkspaceInfo[]>;
  /**
   * Forgets a workspace and deletes its state. Its snapshots stay. An overlay is unmounted, which fails while it is
   * in use, and a directory that stays gets a plain copy of the files.
   */
  destroy(idOrName: string, options?: DestroyOptions): Promise<DestroyResult>;
}
