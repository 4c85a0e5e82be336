import { failure, VarveError } from "../../errors.js";
import type { Roots } from "../../layers/entry.js";
import type { EncodedFrame } from "../../layers/packs/frame.js";
import { PackLayout, type PlacedFrame, packHeader } from "../../layers/packs/pack.js";
import type { DiskFile } from "../../platform/disk.js";
import { newId } from "../../platform/ids.js";
import type { NewPack } from "../catalog/objects.js";
import { type Transaction, transaction } from "../context.js";
import { packPath } from "../layout.js";
import type { Lease } from "../leases.js";
import { Quota, quotaExceeded } from "../quota/quota.js";
import type { Storage } from "../storage.js";
import { checkWatermark, raiseWatermark } from "../watermark.js";
import { footerOf } from "./footer.js";

/** Small enough that gc rewrites little for one dead object, and that one pack can sync while the next fills. */
const PACK_BYTES = 16 * 1024 * 1024;
/** A pack ends, and packs are registered before the commit, once they hold this many objects. That bounds memory. */
const MAX_UNREGISTERED_OBJECTS = 48 * 1024;
/** Writing more rows than this would block the event loop for more than a time slice. */
export const HEAVY_ROWS = 1500;

export const registerPacks = transaction("registerPacks", ({ catalog }, packs: NewPack[]) =>
  catalog.objects.addPacks(packs),
);

/** The id of the session that wrote a pack. */
export function sessionOf(packName: string): string {
  return packName.replace(/-\d+$/, "");
}

interface SessionOptions {
  enforcesQuota: boolean;
  /**
   * Register no pack before the commit, so that a failure leaves no garbage. It costs 40 bytes of memory per
   * object.
   */
  atomic?: boolean;
}

/** Where a frame was written. It can be read there at once. */
export interface WrittenFrame extends PlacedFrame {
  path: string;
}

const DISCARDED: DiskFile = { async append() {}, async sync() {}, async close() {} };

interface OpenPack {
  name: string;
  file: DiskFile;
  layout: PackLayout;
}

/**
 * Writes frames into new packs. A pack is part of the store only once it has been synced, and then registered by a
 * transaction.
 *
 * While the session's lease lasts, gc deletes neither its packs nor any stored object that it may have decided to
 * reuse. So the session must begin before the first lookup of such an object.
 */
export class WriteSession {
  /** The number of bytes written so far. */
  storedBytes = 0;
  /** Every frame written so far. Filled only in an atomic session. */
  readonly written: WrittenFrame[] = [];
  readonly #storage: Storage;
  readonly #id = newId();
  readonly #lease: Lease;
  readonly #quota: Quota | undefined;
  readonly #isAtomic: boolean;
  /** Once over the quota, the session only counts bytes, so that the error can say how much space is needed. */
  #isOverQuota = false;
  /** The packs that no transaction has tried to register. The session deletes them when it ends. */
  readonly #unregistered = new Set<string>();
  #finished: Promise<NewPack>[] = [];
  #finishedObjects = 0;
  #registering: Promise<void> | undefined;
  #open: OpenPack | undefined;
  #packs = 0;
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(storage: Storage, { enforcesQuota, atomic = false }: SessionOptions) {
    this.#isAtomic = atomic;
    this.#storage = storage;
    this.#quota = enforcesQuota ? Quota.of(storage) : undefined;
    // Check now, because registering new packs would hide that the catalog is behind the watermark.
    checkWatermark(storage.context);
    this.#lease = storage.leases.take("write", this.#id);
  }

  /** Calls `work` with a new session. Packs that were not registered are deleted afterwards. */
  static run<Result>(
    storage: Storage,
    options: SessionOptions,
    work: (session: WriteSession) => Promise<Result>,
  ): Promise<Result> {
    return storage.catalogLock.sharedWithin(async () => {
      const session = new WriteSession(storage, options);
      try {
        return await work(session);
      } catch (error) {
        if (!session.#quota || !(error instanceof VarveError) || error.code !== "QUOTA_EXCEEDED") throw error;
        throw await session.#quota.refusal(session.storedBytes, !(session.#isAtomic && session.#isOverQuota));
      } finally {
        await session.#end();
      }
    });
  }

  #checkQuota(): void {
    if (this.#quota && this.#isOverQuota) throw quotaExceeded(this.#quota.bytes);
  }

  /** The limit on the total size of packs after a commit of snapshots with these roots. Add all frames first. */
  packLimit(roots: readonly Roots[]): Promise<number | null> {
    return this.#enqueue(async () => {
      if (!this.#quota) return null;
      await this.#finishPack();
      this.#checkQuota();
      await this.#registering;
      return this.#quota.packLimit({ roots, packs: await Promise.all(this.#finished) });
    });
  }

  /** Steps run one at a time, and none after one has failed. */
  #enqueue<Result>(step: () => Promise<Result>): Promise<Result> {
    const result = this.#queue.then(step).catch((error) => {
      throw failure(error, "write to the store", this.#storage.layout.root);
    });
    this.#queue = result;
    return result;
  }

  add(frames: readonly EncodedFrame[]): Promise<WrittenFrame[]> {
    return this.#enqueue(async () => {
      if (frames.length === 0) return [];
      const parts = frames.map(({ bytes }) => bytes);
      if (!this.#open) {
        const name = `${this.#id}-${this.#packs++}`;
        this.#unregistered.add(name);
        const { layout, options } = this.#storage;
        const file = this.#isOverQuota ? DISCARDED : await options.disk.create(packPath(layout, name));
        this.#open = { name, file, layout: new PackLayout() };
        parts.unshift(packHeader());
      }
      const { layout } = this.#open;
      const path = packPath(this.#storage.layout, this.#open.name);
      const written = frames.map((frame) => ({ ...layout.add(frame), path }));
      await this.#append(this.#open.file, parts);
      if (this.#isAtomic) for (const frame of written) this.written.push(frame);
      if (layout.length >= PACK_BYTES || layout.objects >= MAX_UNREGISTERED_OBJECTS) await this.#finishPack();
      if (!this.#isAtomic && !this.#isOverQuota && this.#finishedObjects >= MAX_UNREGISTERED_OBJECTS)
        await this.#registerFinished();
      return written;
    });
  }

  async #append(file: DiskFile, parts: Uint8Array[]): Promise<void> {
    for (const { length } of parts) this.storedBytes += length;
    if (this.#quota && !this.#isOverQuota) this.#isOverQuota = !(await this.#quota.admits(this.storedBytes));
    // An import must fail at once: it reads back what it has written, and its input may be endless.
    if (this.#isAtomic) this.#checkQuota();
    if (!this.#isOverQuota) await file.append(parts);
  }

  /** Writes the open pack's footer, and starts its sync, which runs while the next pack fills. */
  async #finishPack(): Promise<void> {
    if (!this.#open) return;
    const { name, file, layout } = this.#open;
    const footer = await footerOf(this.#storage, layout);
    await this.#append(file, [footer]);
    // Two syncs at most, so that they leave some of libuv's four threads to the host.
    await this.#finished.at(-2);
    this.#open = undefined;
    const synced = file.sync().finally(() => file.close());
    const finished = synced.then(() => ({ name, size: layout.length + footer.length, frames: layout.frames }));
    // A failure is thrown where the pack is awaited.
    finished.catch(() => {});
    this.#finished.push(finished);
    this.#finishedObjects += layout.objects;
  }

  /** Starts registering the finished packs in the background, if that would shorten the commit. */
  registerEarly(): void {
    // Packs that are registered and then abandoned would count against a quota until the next gc.
    if (this.#quota || this.#isAtomic) return;
    // A failure is thrown by the next step.
    this.#enqueue(async () => this.#finishedObjects > HEAVY_ROWS && this.#registerFinished()).catch(() => {});
  }

  /** Whether frames of this many bytes, before compression, cannot exceed the quota. */
  async surelyFits(rawBytes: number): Promise<boolean> {
    return !this.#quota || this.#quota.admits(this.storedBytes + rawBytes);
  }

  /**
   * Registers all that has been added, so that it can be read from the store before the commit. After a failure,
   * those packs are left for gc, even in an atomic session.
   */
  async register(): Promise<void> {
    await this.#enqueue(async () => {
      await this.#finishPack();
      await this.#registerFinished();
    });
    await this.#registering?.catch((error) => {
      throw failure(error, "write to the store", this.#storage.layout.root);
    });
  }

  /** Starts a registration, which runs while the next packs fill. */
  async #registerFinished(): Promise<void> {
    await this.#registering;
    this.#registering = this.#register(registerPacks, (packs) => packs);
    // A failure is thrown by the next registration or by the commit.
    this.#registering.catch(() => {});
  }

  async #register<Input, Output>(
    change: Transaction<Input, Output>,
    input: (packs: NewPack[]) => Input,
    rows = 0,
  ): Promise<Output> {
    const { layout, options } = this.#storage;
    const finished = this.#finished.splice(0);
    const heavy = rows + this.#finishedObjects > HEAVY_ROWS;
    this.#finishedObjects = 0;
    const directorySynced = finished.length > 0 ? options.disk.syncDirectory(layout.packs) : undefined;
    // Wait for every sync before reporting a failure, so that none is still running when the session cleans up.
    await Promise.allSettled([...finished, directorySynced]);
    const [packs] = await Promise.all([Promise.all(finished), directorySynced]);
    // A commit that reports an I/O error may still have happened, so from here on only gc may delete these.
    for (const { name } of packs) this.#unregistered.delete(name);
    const output = await this.#storage.transact(change, input(packs), { heavy });
    if (packs.length > 0) raiseWatermark(this.#storage.context);
    return output;
  }

  /**
   * Syncs the packs, and runs a transaction that must register them. `rows` counts the other rows that it writes.
   */
  commit<Input, Output>(
    change: Transaction<Input, Output>,
    input: (packs: NewPack[]) => Input,
    rows = 0,
  ): Promise<Output> {
    return this.#enqueue(async () => {
      await this.#finishPack();
      this.#checkQuota();
      await this.#registering;
      return this.#register(change, input, rows);
    });
  }

  async #end(): Promise<void> {
    const { layout, options } = this.#storage;
    await Promise.allSettled([this.#queue]);
    await Promise.allSettled([...this.#finished, this.#registering, this.#open?.file.close()]);
    await Promise.allSettled([...this.#unregistered].map((name) => options.disk.remove(packPath(layout, name))));
    this.#lease.release();
  }
}
