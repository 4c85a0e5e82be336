/**
 * A driver provides a workspace's files at its path. Capture and checkout work on any directory, so a driver only
 * creates, opens and moves that directory. A driver whose directory is a mount also implements `MountDriver`, for
 * the extra duties and shortcuts of a mount. docs/contributing.md lists where a new driver must be named.
 *
 * The state directory is a plain directory with every driver. Callers hold the workspace lock, except for read-only
 * methods. After a crash, work that spans a transaction is repeated or rolled back according to the row's journal.
 */

import type { LongCall } from "../../api/common.js";
import type { Capabilities, DestroyOptions } from "../../api/workspaces.js";
import type { Exchange } from "../../files/checkout/checkout.js";
import type { StageOutput } from "../../files/checkout/items.js";
import type { CheckoutPlan } from "../../files/checkout/plan.js";
import type { checkOut } from "../../files/checkout/staging.js";
import type { CopyCall } from "../../files/copy.js";
import type { DirectoryHandle } from "../../files/directory.js";
import type { InUsePolicy } from "../../files/in-use/recopy.js";
import type { ReferenceRoots } from "../../files/relocate/references.js";
import type { Hints, ScanSource } from "../../files/scan/source.js";
import type { Timestamp } from "../../files/timestamp.js";
import type { Path } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { SnapshotRecord } from "../../store/catalog/snapshots.js";
import type { Journal, RestoreTarget, WorkspaceRow } from "../../store/catalog/workspaces.js";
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
  /** Runs `read` between the caller's `freeze` and `thaw` hooks. */
  whileFrozen<Result>(read: () => Promise<Result>): Promise<Result>;
}

/** What a new workspace starts with. With neither, its directory is adopted as it is. */
export interface InitialContent {
  snapshot?: SnapshotRecord;
  /** Builds the files of a snapshot whose chunks are still arriving. A driver with a mount is never given one. */
  checkOut?: typeof checkOut;
  original?: ForkSource;
}

export interface Prepared extends StageOutput {
  /** Committed in the transaction after which the workspace is certain to be installed. */
  patch: Pick<WorkspaceRow, "mounting"> & { journal: Journal & { kind: "land" } };
  /** Whether files were written and not synced. */
  isUnsynced: boolean;
  /** Called once that transaction is over. */
  release?(): void;
}

/** A request to replace a workspace's files by remounting. */
export interface Replacement {
  to: RestoreTarget;
  plan: CheckoutPlan;
  /** Paths that are on disk but in no tree, and must be kept. */
  leftOut: Path[];
  /** The time of the capture. The plan does not cover later writes. */
  timestamp: Timestamp | undefined;
}

export interface Driver {
  describe(storage: Storage, row: WorkspaceRow): { capabilities: Capabilities; mounted: boolean | null };
  /** Stages a new workspace's files. The parent of the row's path already exists. */
  prepare(storage: Storage, row: WorkspaceRow, content: InitialContent, call: LongCall): Promise<Prepared>;
  /** Makes the prepared files appear at the workspace's path. */
  install(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Rolls back `prepare`. A mount driver also rolls back `install`. */
  abandon(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Returns undefined if the files are missing. */
  open(storage: Storage, row: WorkspaceRow): DirectoryHandle | undefined;
  /** Creates an empty directory in place of a missing one, and returns a function that rolls this back. */
  rebuild(storage: Storage, row: WorkspaceRow): Promise<() => Promise<unknown>>;
  /** Switches the workspace to `path`. It must call `commit`, which updates the row. */
  move(storage: Storage, row: WorkspaceRow, path: string, commit: () => Promise<unknown>): Promise<void>;
  readonly mount?: MountDriver;
}

export interface MountDriver {
  /** Throws unless this process can mount. */
  checkSupport(): void;
  /** Whether the files exist but are not mounted at the path, as after a reboot. */
  isDetached(storage: Storage, row: WorkspaceRow): boolean;
  /** Mounts the workspace if it is detached. */
  attach(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** The directory that holds what has been written since the mount was made. */
  writtenFiles(storage: Storage, row: WorkspaceRow): DirectoryHandle;
  /**
   * Returns hints for a scan. Given a `base` captured under the current rules, they include the paths that may
   * differ.
   */
  scanHints(storage: Storage, row: WorkspaceRow, base: Tree | undefined): Promise<Hints>;
  /** Prepares a revert that swaps the mount. Returns undefined if a checkout is needed instead. */
  prepareRemount(
    storage: Storage,
    row: WorkspaceRow,
    request: Replacement,
    call: LongCall,
  ): Promise<Exchange | undefined>;
  /**
   * Unmounts permanently. With `keepFiles`, copies the files to a subdirectory of the workspace's path and returns
   * that subdirectory, whose entries the caller moves up.
   */
  release(storage: Storage, row: WorkspaceRow, keepFiles: boolean, call: DestroyOptions): Promise<string | null>;
  /** Directories that a crash has left, and that are safe to delete. */
  leftovers(storage: Storage, row: WorkspaceRow): Promise<string[]>;
}

export function asUpdate(
  { key }: WorkspaceRow,
  area: DirectoryUpdate["area"],
  staged: StageOutput,
): DirectoryUpdate {
  return { workspace: key, area, newRecords: staged.records, unapplied: staged.unapplied };
}

/** Returns the options for copying a source workspace into its fork. */
export function copyCall(
  { inUse, references }: ForkSource,
  { path, keepsBytes }: WorkspaceRow,
  call: LongCall,
): CopyCall {
  return { ...call, ...inUse, relocation: keepsBytes ? undefined : { to: path, known: references } };
}
