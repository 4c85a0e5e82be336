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

/** Small enough that gc rewrites little for one dead object, and that a pack's sync overlaps the next one's filling. */
const PACK_BYTES = 16 * 1024 * 1024;
/** Packs are entered before the commit once they hold so many objects, which bounds memory. */
const MAX_UNENTERED_OBJECTS = 128 * 1024;
/** More rows than this take longer than a slice of the host's thread. */
export const HEAVY_ROWS = 1500;

export const registerPacks = transaction("enterPacks", ({ catalog }, packs: NewPack[]) =>
  catalog.objects.addPacks(packs),
);

/** The id of the session that wrote a pack. */
export function sessionOf(packName: string): string {
  return packName.replace(/-\d+$/, "");
}

interface SessionOptions {
  underQuota: boolean;
  /** Enter no pack before the commit, so that a failure leaves nothing even for gc. It costs 40 bytes an object. */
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
 * Writes frames into new packs. A pack counts only once a transaction has entered it, which is after its sync.
 *
 * The session's lease makes gc wait for it: until it ends, gc deletes neither its packs nor any object that it may
 * have found in the store and decided not to store again. So it must begin before the first such look.
 */
export class WriteSession {
  /** The length of all that it has written. */
  storedBytes = 0;
  /** Of an atomic session, every frame so far. */
  readonly written: WrittenFrame[] = [];
  readonly #storage: Storage;
  readonly #id = newId();
  readonly #lease: Lease;
  readonly #quota: Quota | undefined;
  readonly #isAtomic: boolean;
  /** Once it has passed the quota, it only counts what it is given, so that the refusal can say how much is needed. */
  #isOverQuota = false;
  /** Packs that are ours to delete: no transaction has been asked to enter them. */
  readonly #unentered = new Set<string>();
  #sealed: Promise<NewPack>[] = [];
  #sealedObjects = 0;
  #entering: Promise<void> | undefined;
  #open: OpenPack | undefined;
  #packs = 0;
  #queue: Promise<unknown> = Promise.resolve();

  private constructor(storage: Storage, { underQuota, atomic = false }: SessionOptions) {
    this.#isAtomic = atomic;
    this.#storage = storage;
    this.#quota = underQuota ? Quota.of(storage) : undefined;
    // Its own packs would soon hide the gap.
    checkWatermark(storage.context);
    this.#lease = storage.leases.take("write", this.#id);
  }

  /** Lends a session to `work`. Whatever that has not committed is deleted afterwards. */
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

  /** What the commit may bring the packs to, if it adds snapshots with these roots. All must have been added. */
  packLimit(roots: readonly Roots[]): Promise<number | null> {
    return this.#inTurn(async () => {
      if (!this.#quota) return null;
      await this.#checksum();
      this.#checkQuota();
      await this.#entering;
      return this.#quota.packLimit({ roots, packs: await Promise.all(this.#sealed) });
    });
  }

  /** Steps run one at a time, and none after one has failed. */
  #inTurn<Result>(step: () => Promise<Result>): Promise<Result> {
    const turn = this.#queue.then(step).catch((error) => {
      throw failure(error, "write to the store", this.#storage.layout.root);
    });
    this.#queue = turn;
    return turn;
  }

  add(frames: readonly EncodedFrame[]): Promise<WrittenFrame[]> {
    return this.#inTurn(async () => {
      if (frames.length === 0) return [];
      const parts = frames.map(({ bytes }) => bytes);
      if (!this.#open) {
        const name = `${this.#id}-${this.#packs++}`;
        this.#unentered.add(name);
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
      if (layout.length >= PACK_BYTES) await this.#checksum();
      if (!this.#isAtomic && !this.#isOverQuota && this.#sealedObjects >= MAX_UNENTERED_OBJECTS)
        await this.#enterSealed();
      return written;
    });
  }

  async #append(file: DiskFile, parts: Uint8Array[]): Promise<void> {
    for (const { length } of parts) this.storedBytes += length;
    if (this.#quota && !this.#isOverQuota) this.#isOverQuota = !(await this.#quota.admits(this.storedBytes));
    // An import reads back what it has written, and its input may have no end.
    if (this.#isAtomic) this.#checkQuota();
    if (!this.#isOverQuota) await file.append(parts);
  }

  /** Ends the open pack. Its sync goes on while the next one fills. */
  async #checksum(): Promise<void> {
    if (!this.#open) return;
    const { name, file, layout } = this.#open;
    const ending = await footerOf(this.#storage, layout);
    await this.#append(file, [ending]);
    // Two syncs at most, so that they leave some of libuv's four threads to the host.
    await this.#sealed.at(-2);
    this.#open = undefined;
    const synced = file.sync().finally(() => file.close());
    const sealed = synced.then(() => ({ name, size: layout.length + ending.length, frames: layout.frames }));
    // The failure is met by whoever waits for the pack.
    sealed.catch(() => {});
    this.#sealed.push(sealed);
    this.#sealedObjects += layout.objects;
  }

  /** Has the full packs entered now, beside whatever the caller does next, if that would shorten the commit. */
  enterAhead(): void {
    // What is entered and then abandoned counts against a quota until the next gc.
    if (this.#quota || this.#isAtomic) return;
    // The failure is met by the next step.
    this.#inTurn(async () => this.#sealedObjects > HEAVY_ROWS && this.#enterSealed()).catch(() => {});
  }

  /** Goes on beside the filling of the next packs. */
  async #enterSealed(): Promise<void> {
    await this.#entering;
    this.#entering = this.#enter(registerPacks, (packs) => packs);
    // The failure is met by the next batch or the commit.
    this.#entering.catch(() => {});
  }

  async #enter<Input, Output>(
    change: Transaction<Input, Output>,
    input: (packs: NewPack[]) => Input,
    rows = 0,
  ): Promise<Output> {
    const { layout, options } = this.#storage;
    const sealed = this.#sealed.splice(0);
    const heavy = rows + this.#sealedObjects > HEAVY_ROWS;
    this.#sealedObjects = 0;
    const named = sealed.length > 0 ? options.disk.syncDirectory(layout.packs) : undefined;
    // All end before any failure is reported, so that nothing is still at work when the session cleans up.
    await Promise.allSettled([...sealed, named]);
    const [packs] = await Promise.all([Promise.all(sealed), named]);
    // A commit that reports an I/O error may still have happened, so from here on only gc may delete these.
    for (const { name } of packs) this.#unentered.delete(name);
    const output = await this.#storage.transact(change, input(packs), { heavy });
    if (packs.length > 0) raiseWatermark(this.#storage.context);
    return output;
  }

  /** Syncs all that was added, then runs a transaction that must enter the packs. It writes `rows` more rows. */
  commit<Input, Output>(
    change: Transaction<Input, Output>,
    input: (packs: NewPack[]) => Input,
    rows = 0,
  ): Promise<Output> {
    return this.#inTurn(async () => {
      await this.#checksum();
      this.#checkQuota();
      await this.#entering;
      return this.#enter(change, input, rows);
    });
  }

  async #end(): Promise<void> {
    const { layout, options } = this.#storage;
    await Promise.allSettled([this.#queue]);
    await Promise.allSettled([...this.#sealed, this.#entering, this.#open?.file.close()]);
    await Promise.allSettled([...this.#unentered].map((name) => options.disk.remove(packPath(layout, name))));
    this.#lease.release();
  }
}
