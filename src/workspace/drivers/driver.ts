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
import type { Plan } from "../../files/checkout/plan.js";
import type { CopyCall } from "../../files/copy.js";
import type { Place } from "../../files/directory.js";
import type { InUsePolicy } from "../../files/in-use/recopy.js";
import type { Roots } from "../../files/relocate/references.js";
import type { Hints, Source } from "../../files/scan/source.js";
import type { Stamp } from "../../files/timestamp.js";
import type { Path } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Destination, Journal, WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";

/** Another workspace of the same driver, to copy as it is. */
export interface Original {
  row: WorkspaceRow;
  source: Source;
  /** Its active snapshot's files. */
  base: Tree;
  inUse: InUsePolicy;
  /** Its active snapshot's references. */
  references: Roots;
  /** Runs the part that reads it. */
  whileStill<Result>(read: () => Promise<Result>): Promise<Result>;
}

/** What a new workspace starts with. With neither, its directory is adopted as it is. */
export interface Seed {
  snapshot?: SnapshotRow;
  original?: Original;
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
  to: Destination;
  plan: Plan;
  /** What is on disk and in no tree, and must stay. */
  uncovered: Path[];
  /** The plan knows nothing of what was written after this. */
  stamp: Stamp | undefined;
}

export interface Driver {
  describe(storage: Storage, row: WorkspaceRow): { capabilities: Capabilities; mounted: boolean | null };
  /** Builds a new workspace's files out of sight. The directory above the row's path exists. */
  prepare(storage: Storage, row: WorkspaceRow, seed: Seed, call: LongCall): Promise<Prepared>;
  /** Makes them appear at the path. */
  land(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Takes back `prepare`, and with a mount `land` too. */
  abandon(storage: Storage, row: WorkspaceRow): Promise<void>;
  /** Undefined if the files are lost. */
  open(storage: Storage, row: WorkspaceRow): Place | undefined;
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
  writtenFiles(storage: Storage, row: WorkspaceRow): Place;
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
  return { workspace: key, area, cache: staged.records, shortfalls: staged.shortfalls };
}

/** How an original is copied for a new workspace. */
export function copyCall(
  { inUse, references }: Original,
  { path, keepsBytes }: WorkspaceRow,
  call: LongCall,
): CopyCall {
  return { ...call, ...inUse, relocation: keepsBytes ? undefined : { to: path, known: references } };
}
