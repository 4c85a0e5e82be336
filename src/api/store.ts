import type { Age, LongCall, Pairs, Ref, Size } from "./common.js";
import type { RepairOptions, RepairResult, VerifyOptions, VerifyResult } from "./repair.js";
import type { RemoveResult, Snapshots, Templates } from "./snapshots.js";
import type { Workspaces } from "./workspaces.js";

export interface StoreOptions {
  /**
   * Write nothing to the store, which must exist and may be on read-only media. Reads see the store as it was when
   * it was opened, through a copy of the catalog. It holds nothing against removal, and must be opened again if a
   * gc moves its data.
   */
  readOnly?: boolean;
  /** Sets the quota, as `setQuota` does. Default: the one that the store has. */
  quotaBytes?: Size | null;
  /**
   * Threads for large jobs, both in the addon and as Node workers. Default: one per core, at most 4. With 0,
   * everything runs on the caller's thread.
   */
  threads?: number;
  /** How long to wait for another process. Default: 30 seconds. */
  lockTimeout?: Age;
  /** False keeps this process from applying a workspace's `retention` after its snapshots. */
  autoPrune?: boolean;
}

export interface GcOptions extends LongCall {
  dryRun?: boolean;
  /** Rewrite every pack that holds any garbage, however little. Use this to erase a secret. */
  thorough?: boolean;
  /** Evict cached layers that no overlay uses, until the cache takes no more than this. Default: 8 GiB. */
  cacheBytes?: Size;
}

export interface GcResult {
  dryRun: boolean;
  /** In a dry run, an estimate. */
  freedBytes: number;
  packsDeleted: number;
  packsRewritten: number;
  /** Files and half-made workspaces that crashes left. */
  leftoversCleared: number;
  undoPointsExpired: number;
  /** Garbage that stays for the next gc, because a writer outlasted `lockTimeout`, or there was no room to copy. */
  deferredBytes: number;
  /** Layers evicted from the overlay driver's cache. Their bytes are not part of `freedBytes`. */
  layersEvicted: number;
  cacheFreedBytes: number;
}

/**
 * A snapshot stays if any `keep` rule matches it. The rules count each workspace's snapshots separately, and those
 * of a destroyed workspace among all snapshots of their tree. A snapshot is newer than its ancestors, and otherwise
 * than those that reached the store before it, whatever the clock said.
 */
export interface RetentionPolicy {
  keepLast?: number;
  keepWithin?: Age;
  /** The newest snapshot of each of the last N hours, or days (UTC), that have one. */
  keepHourly?: number;
  keepDaily?: number;
  /**
   * Also remove the oldest snapshots until those in scope take no more than this. Overrides all rules but
   * `keepLast`.
   */
  maxBytes?: Size;
  /** Only snapshots with these labels are in scope. */
  labels?: Pairs;
}

export interface PrunePolicy extends RetentionPolicy, LongCall {
  /** Confirms that a policy which keeps nothing is intended. */
  keepNone?: boolean;
  /** Let named snapshots be removed too. */
  includeNamed?: boolean;
  /** These select the snapshots in scope, as in `snapshots.list`. Default: the whole store. */
  workspace?: string;
  destroyed?: boolean;
  dryRun?: boolean;
}

export type KeepReason =
  "last" | "within" | "hourly" | "daily" | "budget" | "named" | "active" | "in-use" | "shared";

export interface PruneResult {
  dryRun: boolean;
  removed: { id: string; name: string | null; outcome: RemoveResult["outcome"] }[];
  kept: { id: string; name: string | null; reasons: KeepReason[] }[];
  /** An estimate of what these removals let the next gc free. */
  freeableBytes: number;
  /** Set if the snapshots that must stay take more than `maxBytes`. */
  overBudget: { maxBytes: number; keptBytes: number } | null;
}

export interface RetentionResult {
  removed: string[];
  freedBytes: number;
  /** The policies that could not be met, by workspace id. */
  problems: { workspace: string; message: string }[];
}

export interface UsageOptions extends LongCall {
  /** Report these snapshots only, and what removing them all would free. */
  snapshots?: readonly Ref[];
  /** Per 10^9 bytes and 30 days, in any currency. */
  pricePerGbMonth?: number;
  freeAllowance?: Size;
}

/** Stored sizes of single snapshots are estimates: objects that are compressed together share a frame's size. */
export interface SnapshotUsage {
  id: string;
  name: string | null;
  /** Total length of its files and state. */
  logicalBytes: number;
  /** Stored bytes that it was the first to need. */
  addedBytes: number;
  /** Stored bytes that nothing else needs. */
  freeableBytes: number;
}

export interface WorkspaceUsage {
  id: string;
  name: string;
  /** The snapshots that it took, and the stored bytes that they were the first to need. */
  snapshots: number;
  snapshotBytes: number;
  /** Its undo points, and the stored bytes that they and its pause add to the snapshots. */
  undoPoints: number;
  undoBytes: number;
  /** The disk space of its directory in the store: state, index, upper directory, and files unless it has a `path`. */
  liveBytes: number;
  /** The part of `liveBytes` that is an overlay's upper directory. */
  upperBytes: number;
}

export interface Usage {
  /** Packs and catalog. `cacheBytes`, `liveBytes` and `damagedBytes` come on top. */
  totalBytes: number;
  packBytes: number;
  catalogBytes: number;
  /** The approximate size of the overlay driver's cached layers. It is not part of `totalBytes`. */
  cacheBytes: number;
  /** The sum over `workspaces`. With the `snapshots` option it is null, and there are no `workspaces`. */
  liveBytes: number | null;
  /** What repair has set aside. */
  damagedBytes: number;
  /** Stored bytes that nothing needs. */
  garbageBytes: number;
  /** Stored bytes that only undo points and pauses need. */
  undoBytes: number;
  quotaBytes: number | null;
  /** What counts against the quota: the packs, less what only undo points need. */
  quotaUsedBytes: number | null;
  snapshots: SnapshotUsage[];
  workspaces: WorkspaceUsage[];
  /** With the `snapshots` option: what removing them all would free. */
  freeableBytes: number | null;
  cost: { billableBytes: number; perMonth: number; perDay: number } | null;
}

export interface Store extends AsyncDisposable {
  readonly path: string;
  readonly workspaces: Workspaces;
  readonly snapshots: Snapshots;
  readonly templates: Templates;
  /**
   * Frees what nothing needs, beside other readers and writers. It tolerates 3% of garbage to spare copying. It
   * deletes nothing while something that is needed is missing or unreadable.
   */
  gc(options?: GcOptions): Promise<GcResult>;
  /**
   * Removes snapshots by a policy. It spares those that are named, active or in use. The next `gc` frees the space.
   */
  prune(policy: PrunePolicy): Promise<PruneResult>;
  /** Applies the stored `retention` of every workspace, or of one, and then runs a gc if that removed anything. */
  applyRetention(options?: LongCall & { workspace?: string }): Promise<RetentionResult>;
  usage(options?: UsageOptions): Promise<Usage>;
  /**
   * From now on every process refuses a snapshot, pause, import or pull that would exceed the quota. Null clears
   * it.
   *
   * The quota counts packs with their garbage, less what only undo points need. While undo points keep the store
   * above it, each snapshot reads all trees to see what counts. An import stops at the quota, so it may need more
   * than its error says.
   */
  setQuota(quotaBytes: Size | null): Promise<void>;
  /**
   * Checks the catalog, the packs and every tree, but not the workspaces' directories. Damage that affects no
   * snapshot yet is a problem too, since deduplication trusts stored objects. `verify` and `repair` also work on a
   * store whose catalog is lost or unreadable, where other calls fail. gc waits for both.
   */
  verify(options?: VerifyOptions): Promise<VerifyResult>;
  /**
   * Checks every byte, repairs what it can, and destroys nothing. An undamaged store is left as it is. While it
   * rebuilds the catalog, other writers wait, and need not open the store again. If content stays lost, each
   * workspace's next snapshot reads every file, which may bring it back.
   */
  repair(options?: RepairOptions): Promise<RepairResult>;
  /**
   * Waits for calls in flight, then ends this store's views and leases, and its runs that were started without
   * `pid`.
   */
  close(): Promise<void>;
}
