/**
 * Lets repair replace the catalog while other processes have the store open.
 *
 * A call that changes the store shares a lock on its directory, and makes sure under it that its connection is to the
 * catalog that is there now. A rebuild takes that lock alone, after a second one that keeps new calls from starting.
 * So an idle process holds up nothing, and nobody commits to a catalog that is gone, or collects garbage by one.
 */

import { existsSync } from "node:fs";
import { join } from "node:path";
import { Gate } from "../platform/gate.js";
import { type FileLock, isLocked, tryLock, tryLockDirectory } from "../platform/locks.js";
import { poll } from "../platform/waiting.js";
import { hasCatalog, hasRebuiltCatalog, installRebuiltCatalog, openCatalog } from "./catalog/file.js";
import type { Context } from "./context.js";
import { releaseForeignDirectories } from "./copies.js";
import { storeBusy } from "./layout.js";
import type { StorageOptions } from "./storage.js";

/** Each step of an iteration is a call, so reads look for a new catalog no more often than this. */
const READ_CHECK_MS = 1;

export class CatalogLock {
  readonly #context: Context;
  readonly #options: StorageOptions;
  readonly #rebuildLock: string;
  #shared: FileLock | undefined;
  #calls = 0;
  #connected = false;
  #connecting: Promise<void> | undefined;

  constructor(context: Context, options: StorageOptions) {
    this.#context = context;
    this.#options = options;
    this.#rebuildLock = join(context.layout.leases, "lock.rebuild");
  }

  /** Whether the connection is to the catalog that the store has now. */
  isCurrent(): boolean {
    if (this.#options.readOnly) return this.#connected;
    if (this.#context.follow()) this.#connected = false;
    return this.#connected && hasCatalog(this.#context.layout);
  }

  /** Throws if the catalog is lost or unreadable. */
  connect(): Promise<void> {
    const { layout } = this.#context;
    // Without a catalog, a rebuild may be under way, and passing waits for it.
    return hasCatalog(layout) && !hasRebuiltCatalog(layout) ? this.#open() : this.shared(() => {});
  }

  #open(): Promise<void> {
    this.#connecting ??= openCatalog(this.#context.layout, this.#context.catalog.sql, this.#options)
      .then(async () => {
        if (!this.#options.readOnly) await releaseForeignDirectories(this.#context, this.#options);
        this.#connected = true;
      })
      .finally(() => {
        this.#connecting = undefined;
      });
    return this.#connecting;
  }

  #tryEnter(): true | undefined {
    const { layout } = this.#context;
    if (existsSync(this.#rebuildLock) && isLocked(this.#rebuildLock)) return undefined;
    this.#shared ??= tryLockDirectory(layout.root, "shared");
    if (!this.#shared) return undefined;
    this.#calls++;
    return true;
  }

  #leave(): void {
    if (--this.#calls > 0) return;
    this.#shared?.release();
    this.#shared = undefined;
  }

  /** Runs `work`, during which the catalog is not replaced. */
  async shared<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    if (this.#options.readOnly) return work();
    for (;;) {
      if (!(this.#tryEnter() ?? (await poll(() => this.#tryEnter(), this.#options.lockTimeoutMs))))
        throw storeBusy("rebuilding the catalog");
      if (!hasRebuiltCatalog(this.#context.layout)) return this.#inside(work);
      this.#leave();
      await this.exclusive(undefined, async () => {});
    }
  }

  /** Like `pass`, for a step of a call that may have passed already: a rebuild is then waiting for it to end. */
  sharedWithin<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#calls === 0) return this.shared(work);
    this.#calls++;
    return this.#inside(work);
  }

  async #inside<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    try {
      if (!this.isCurrent()) await this.#open();
      return await work();
    } finally {
      this.#leave();
    }
  }

  /** Runs `work` while no call in any process is changing the store. A rebuild that a crash cut off is finished first. */
  async exclusive<Result>(signal: AbortSignal | undefined, work: () => Promise<Result>): Promise<Result> {
    const { layout } = this.#context;
    const { lockTimeoutMs, disk } = this.#options;
    const announced = await poll(() => tryLock(this.#rebuildLock), lockTimeoutMs, signal);
    if (!announced) throw storeBusy("rebuilding the catalog");
    let lock: FileLock | undefined;
    try {
      lock = await poll(() => tryLockDirectory(layout.root, "exclusive"), lockTimeoutMs, signal);
      if (!lock) throw storeBusy("changing the store");
      if (hasRebuiltCatalog(layout)) await installRebuiltCatalog(layout, disk);
      return await work();
    } finally {
      lock?.release();
      announced.release();
    }
  }
}

/** A gate whose calls are given the catalog that the store has now, or fail because it has none. */
export class StoreGate extends Gate {
  readonly #catalogLock: CatalogLock;
  #checkedAt = Number.NEGATIVE_INFINITY;

  constructor(catalogLock: CatalogLock) {
    super("store");
    this.#catalogLock = catalogLock;
  }

  override call<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return super.call(() => {
      const now = performance.now();
      if (now - this.#checkedAt < READ_CHECK_MS) return work();
      if (!this.#catalogLock.isCurrent()) return this.#catalogLock.connect().then(work);
      this.#checkedAt = now;
      return work();
    });
  }

  /** For a call that sees to the catalog itself. */
  callWithoutCatalog<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return super.call(work);
  }
}
