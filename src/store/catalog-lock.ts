/**
 * Lets repair replace the catalog while other processes have the store open.
 *
 * A call that changes the store takes a shared lock on the store's directory, and then checks that it is connected
 * to the current catalog. A rebuild first takes `lock.rebuild`, which keeps new calls from starting, and then locks
 * the directory exclusively. So an idle process blocks nothing, and no commit or gc uses a replaced catalog.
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

/** The least time between a reader's checks for a new catalog. Every step of an iteration is a call. */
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
    if (this.#context.disconnectIfReplaced()) this.#connected = false;
    return this.#connected && hasCatalog(this.#context.layout);
  }

  /** Throws if the catalog is lost or unreadable. */
  connect(): Promise<void> {
    const { layout } = this.#context;
    // If there is no catalog, a rebuild may be under way. Taking the shared lock waits for it.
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

  #tryAcquire(): true | undefined {
    const { layout } = this.#context;
    if (existsSync(this.#rebuildLock) && isLocked(this.#rebuildLock)) return undefined;
    this.#shared ??= tryLockDirectory(layout.root, "shared");
    if (!this.#shared) return undefined;
    this.#calls++;
    return true;
  }

  #release(): void {
    if (--this.#calls > 0) return;
    this.#shared?.release();
    this.#shared = undefined;
  }

  /** Runs `work`, during which the catalog is not replaced. */
  async shared<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    if (this.#options.readOnly) return work();
    for (;;) {
      if (!(this.#tryAcquire() ?? (await poll(() => this.#tryAcquire(), this.#options.lockTimeoutMs))))
        throw storeBusy("rebuilding the catalog");
      if (!hasRebuiltCatalog(this.#context.layout)) return this.#runAndRelease(work);
      this.#release();
      await this.exclusive(undefined, async () => {});
    }
  }

  /**
   * Like `shared`, for a step of a call that may already hold the lock. It must not wait for a pending rebuild,
   * which is itself waiting for the call to end.
   */
  sharedWithin<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#calls === 0) return this.shared(work);
    this.#calls++;
    return this.#runAndRelease(work);
  }

  async #runAndRelease<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    try {
      if (!this.isCurrent()) await this.#open();
      return await work();
    } finally {
      this.#release();
    }
  }

  /** Runs `work` while no call in any process is changing the store. An interrupted rebuild is finished first. */
  async exclusive<Result>(signal: AbortSignal | undefined, work: () => Promise<Result>): Promise<Result> {
    const { layout } = this.#context;
    const { lockTimeoutMs, disk } = this.#options;
    const rebuildLock = await poll(() => tryLock(this.#rebuildLock), lockTimeoutMs, signal);
    if (!rebuildLock) throw storeBusy("rebuilding the catalog");
    let lock: FileLock | undefined;
    try {
      lock = await poll(() => tryLockDirectory(layout.root, "exclusive"), lockTimeoutMs, signal);
      if (!lock) throw storeBusy("changing the store");
      if (hasRebuiltCatalog(layout)) await installRebuiltCatalog(layout, disk);
      return await work();
    } finally {
      lock?.release();
      rebuildLock.release();
    }
  }
}

/** A gate that connects to the current catalog before each call, and fails the call if there is no catalog. */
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

  /** For a call that connects to the catalog itself, or does not need it. */
  callWithoutCatalog<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    return super.call(work);
  }
}
