/**
 * A driver is how a workspace's files come to be at its path. Capture and checkout work on any directory, so a driver
 * only makes, finds and moves that directory. One whose directory is a mount has more to do, and can do some things
 * faster: that is its `mount`. To add a driver, implement this and list it in index.ts.
 *
 * The state directory is a plain one with every driver. But for the methods that only look, the caller has the
 * workspace's turn. What spans a transaction is repeated or taken back after a crash, as the row's journal says.
 */

import type { LongCall } from "../../api/common.js";
import type { Capabilities, DestroyOptions } from "../../api/workspaces.js";
import type { Exchange } from "../../files/checkout/checkout.js";
import type { StageOutput } from "../../files/checkout/items.js";
import type { CheckoutPlan } from "../../files/checkout/plan.js";
import type { CopyCall } from "../../files/copy.js";
import type { DirectoryHandle } from "../../files/directory.js";
import type { InUsePolicy } from "../../files/in-use/recopy.js";
import type { ReferenceRoots } from "../../files/relocate/references.js";
import type { Hints, ScanSource } from "../../files/scan/source.js";
import type { Timestamp } from "../../files/timestamp.js";
import type { Path } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Journal, RevertTarget, WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";

/** Another workspace of the same driver, to copy as it is. */
export interface ForkSource {
  row: WorkspaceRow;
  source: ScanSource;
  /** Its active snapshot's files. */
  base: Tree;
  inUse: InUsePolicy;
  /** Its active snapshot's references. */
  references: ReferenceRoots;
  /** Runs the part that reads it. */
  whileStill<Result>(read: () => Promise<Result>): Promise<Result>;
}

/** What a new workspace starts with. With neither, its directory is adopted as it is. */
export interface InitialContent {
  snapshot?: SnapshotRow;
  original?: ForkSource;
}

export interface Prepared extends StageOutput {
  /** For the transaction after which the workspace is sure to land. */
  patch: Pick<WorkspaceRow, "mounting"> & { journal: Journal & { kind: "land" } };
  /** Whether files were written and not synced. */
  isUnsynced: boolean;
  /** Called once that transaction is over. */
  release?(): void;
}

export interface Replacement {
  to: RevertTarget;
  plan: CheckoutPlan;
  /** What is on disk and in no tree, and must stay. */
  leftOut: Path[];
  /** The plan knows nothing of what was written after this. */
  timestamp: Timestamp | undefined;
}

export interface Driver {
  describe(storage: Storage, row: WorkspaceRow): { capabilities: Capabilities; mounted: boolean | null };
  /** Builds a new workspace's files out of sight. The directory above the row's path exists. */
  prepare(storage: Storage, row: WorkspaceRow, seed: InitialContent, call: LongCall): Promise<Prepared>;
  /** Makes them appear at the path. */
  land(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Takes back `prepare`, and with a mount `land` too. */
  abandon(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Undefined if the files are lost. */
  open(storage: Storage, row: WorkspaceRow): DirectoryHandle | undefined;
  /** Makes an empty directory in place of one that is lost, and returns what takes that back. */
  rebuild(storage: Storage, row: WorkspaceRow): Promise<() => Promise<unknown>>;
  /** Calls `commit`, which gives the row another path. */
  move(storage: Storage, row: WorkspaceRow, path: string, commit: () => Promise<unknown>): Promise<void>;
  readonly mount?: MountDriver;
}

export interface MountDriver {
  /** Throws unless this process can mount. */
  checkSupport(): void;
  /** Whether the files exist, but not at the path, as after a reboot. */
  isDetached(storage: Storage, row: WorkspaceRow): boolean;
  /** Mounts them if so. */
  attach(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** The directory that holds what has been written since the mount was made. */
  writtenFiles(storage: Storage, row: WorkspaceRow): DirectoryHandle;
  /** With `base`, which must have been captured under today's rules, it also says where nothing has changed. */
  scanHints(storage: Storage, row: WorkspaceRow, base: Tree | undefined): Promise<Hints>;
  /** Prepares to revert in one step. Undefined if a checkout must do it. */
  prepareRemount(
    storage: Storage,
    row: WorkspaceRow,
    request: Replacement,
    call: LongCall,
  ): Promise<Exchange | undefined>;
  /** Unmounts for good. With `keepFiles`, returns a directory inside the path whose entries are to be moved up into it. */
  release(storage: Storage, row: WorkspaceRow, keepFiles: boolean, call: DestroyOptions): Promise<string | null>;
  /** Directories that a crash has left, and that are safe to delete. */
  leftovers(storage: Storage, row: WorkspaceRow): Promise<string[]>;
}

export function asUpdate(
  { key }: WorkspaceRow,
  area: DirectoryUpdate["area"],
  staged: StageOutput,
): DirectoryUpdate {
  return { workspace: key, area, cache: staged.records, unapplied: staged.shortfalls };
}

/** How an original is copied for a new workspace. */
export function copyCall(
  { inUse, references }: ForkSource,
  { path, keepsBytes }: WorkspaceRow,
  call: LongCall,
): CopyCall {
  return { ...call, ...inUse, relocation: keepsBytes ? undefined : { to: path, known: references } };
}
