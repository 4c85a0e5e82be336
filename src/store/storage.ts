import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import { damageIn, VarveError } from "../errors.js";
import { JobBufferPool } from "../platform/buffers.js";
import type { Disk } from "../platform/disk.js";
import type { Failpoint, FailpointHandler } from "../platform/failpoints.js";
import { Helpers } from "../platform/helper.js";
import { closeUnlocked } from "../platform/host-locks.js";
import { type FileLock, tryLockDirectory } from "../platform/locks.js";
import { NativeJobs } from "../platform/native-jobs.js";
import { Pool } from "../platform/pool.js";
import { Semaphore } from "../platform/semaphore.js";
import { poll, Queues } from "../platform/waiting.js";
import type { Catalog } from "./catalog/catalog.js";
import { isBusy } from "./catalog/connection.js";
import { copyForReading } from "./catalog/file.js";
import type { WorkspaceRow } from "./catalog/workspaces.js";
import { CatalogLock, StoreGate } from "./catalog-lock.js";
import { Context, type Transaction } from "./context.js";
import { ensureStore, findStore } from "./create.js";
import { type Layout, storeBusy } from "./layout.js";
import { Leases } from "./leases.js";
import { explainDenied, otherOwner, wrongOwner } from "./owner.js";
import type { ObjectReader } from "./packs/object-reader.js";
import { refillReserve } from "./reserve.js";

export interface StorageOptions {
  readOnly: boolean;
  threads: number;
  lockTimeoutMs: number;
  disk: Disk;
  failpoint: FailpointHandler | undefined;
  workerUrl: URL;
}

/** An open store as the rest of the library sees it: its data, threads and locks. The operations are elsewhere. */
export class Storage {
  readonly options: StorageOptions;
  readonly layout: Layout;
  readonly context: Context;
  readonly catalog: Catalog;
  readonly objects: ObjectReader;
  readonly pool: Pool<Context>;
  readonly helpers: Helpers;
  readonly nativeJobs: NativeJobs;
  readonly buffers: JobBufferPool;
  /**
   * Limits concurrent captures of many files. Each needs memory for every file, and more would only share the
   * threads.
   */
  readonly largeCaptures: Semaphore;
  readonly leases: Leases;
  readonly queues = new Queues();
  readonly catalogLock: CatalogLock;
  readonly gate: StoreGate;
  /** Work that goes on between calls. `close` ends it after the last call. */
  readonly background = new Set<{ close(): Promise<void> }>();
  /** Called after each new snapshot of a workspace. */
  onSnapshot: ((workspace: WorkspaceRow) => void) | undefined;

  #changes = 0;
  /** Tells other processes that a read-only store's copy of the catalog is in use. */
  readonly #copyLock: FileLock | undefined;

  private constructor(layout: Layout, options: StorageOptions) {
    this.#copyLock = options.readOnly ? tryLockDirectory(dirname(layout.catalog), "exclusive") : undefined;
    this.options = options;
    this.layout = layout;
    this.context = new Context(layout);
    this.catalog = this.context.catalog;
    this.objects = this.context.objects;
    this.pool = new Pool<Context>(this.context, {
      threads: options.threads,
      workerUrl: options.workerUrl,
      workerData: layout,
    });
    this.helpers = new Helpers(new URL("helper.cjs", options.workerUrl));
    this.nativeJobs = new NativeJobs(options.threads, this.context.timeSlice);
    this.buffers = new JobBufferPool(this.nativeJobs.width + 1);
    this.largeCaptures = new Semaphore(this.nativeJobs.width);
    this.leases = new Leases(layout, options.readOnly);
    this.catalogLock = new CatalogLock(this.context, options);
    this.gate = new StoreGate(this.catalogLock);
  }

  /** A store whose catalog is lost or unreadable still opens, so that it can be repaired. */
  static async open(path: string, options: StorageOptions): Promise<Storage> {
    const { readOnly, disk, lockTimeoutMs } = options;
    const find = async (): Promise<Layout> =>
      readOnly ? copyForReading(await findStore(path), lockTimeoutMs) : ensureStore(path, disk, lockTimeoutMs);
    const layout = await find().catch((error) => Promise.reject(explainDenied(path, error)));
    const storage = new Storage(layout, options);
    try {
      await storage.catalogLock.connect();
      if (!readOnly) await refillReserve(layout, storage.catalog);
    } catch (error) {
      if (!readOnly && damageIn(error) !== undefined) return storage;
      await storage.close();
      throw error;
    }
    return storage;
  }

  async failpoint(name: Failpoint): Promise<void> {
    await this.options.failpoint?.(name);
  }

  checkWritable(): void {
    if (!this.options.readOnly) return;
    const owner = otherOwner(this.layout.root);
    if (owner !== undefined) throw wrongOwner(this.layout.root, owner);
    const message = "The store was opened read-only. Open it without readOnly to change it.";
    throw new VarveError("UNSUPPORTED", message, { reason: "read-only" });
  }

  /** Runs a public call that changes the store. */
  change<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return this.gate.callWithoutCatalog(async () => {
      this.checkWritable();
      try {
        if (++this.#changes > 1) await this.context.timeSlice.nextTurn();
        return await this.catalogLock.shared(async () => {
          try {
            return await work();
          } finally {
            await refillReserve(this.layout, this.catalog);
          }
        });
      } finally {
        this.#changes--;
      }
    });
  }

  /** Runs work that no caller waits for. It may go on while the store closes, so it must be in `background`. */
  inBackground<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.options.readOnly ? work() : this.catalogLock.shared(work);
  }

  /** Runs a transaction. It waits for other processes' transactions without blocking the event loop. */
  transact<Input, Output>(
    change: Transaction<Input, Output>,
    input: Input,
    { heavy }: { heavy?: boolean } = {},
  ): Promise<Output> {
    const attempt = async (): Promise<{ output: Output } | undefined> => {
      try {
        return { output: await this.pool.run(change, input, { urgent: true, heavy }) };
      } catch (error) {
        if (isBusy(error)) return undefined;
        throw error;
      }
    };
    // The deadline starts before queueing, so that calls behind a stuck process time out together.
    const deadline = performance.now() + this.options.lockTimeoutMs;
    const commit = (): Promise<Output> =>
      this.options.disk.commit(change.name, async () => {
        const result = await poll(attempt, deadline - performance.now());
        if (!result) throw storeBusy("writing the catalog");
        return result.output;
      });
    return this.catalogLock.sharedWithin(() => this.queues.run("catalog", commit));
  }

  close(): Promise<void> {
    return this.gate.close(async () => {
      await Promise.all([...this.background].map((each) => each.close()));
      await Promise.all([this.pool.close(), this.helpers.close()]);
      this.nativeJobs.close();
      closeUnlocked();
      this.leases.release();
      this.catalog.close();
      this.#copyLock?.release();
      if (this.options.readOnly) await rm(dirname(this.layout.catalog), { recursive: true, force: true });
      else await refillReserve(this.layout);
    });
  }
}
