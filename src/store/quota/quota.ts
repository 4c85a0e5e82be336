/**
 * Enforces the store's quota on a write. A revert is never refused, so its undo point may exceed the quota. Objects
 * that only undo points need are therefore not counted, or one revert could block every later snapshot. Finding
 * those objects takes a walk of all trees, which happens only if the total size of the packs is over the quota.
 */
import { quote, VarveError } from "../../errors.js";
import type { Storage } from "../storage.js";
import { readQuota, tryReadQuota } from "./file.js";
import { hasUndoPoints, type Incoming, measureQuotaUse, type QuotaUse } from "./usage.js";

const MAX_NAMED = 3;

/**
 * The error for a transaction or a step of a write to throw. The write session replaces it with one that has stats.
 */
export function quotaExceeded(quotaBytes: number): VarveError {
  return new VarveError("QUOTA_EXCEEDED", "The store would be over its quota.", { quotaBytes });
}

/** For the result of a revert. */
export function overQuota({ layout, catalog }: Storage): { overQuota?: { quotaBytes: number; packBytes: number } } {
  const [quotaBytes, packBytes] = [tryReadQuota(layout), catalog.objects.packBytes()];
  return typeof quotaBytes === "number" && packBytes > quotaBytes ? { overQuota: { quotaBytes, packBytes } } : {};
}

/** One write's view of the quota. */
export class Quota {
  readonly bytes: number;
  readonly #storage: Storage;
  readonly #packBytes: number;
  #undoBytes: number | undefined;
  #adoptedBytes = 0;

  private constructor(storage: Storage, bytes: number) {
    this.bytes = bytes;
    this.#storage = storage;
    this.#packBytes = storage.catalog.objects.packBytes();
  }

  static of(storage: Storage): Quota | undefined {
    const bytes = readQuota(storage.layout);
    return bytes === null ? undefined : new Quota(storage, bytes);
  }

  /** Whether this many new bytes may still fit. `packLimit` gives the exact limit at the commit. */
  async admits(storedBytes: number): Promise<boolean> {
    const excess = this.#packBytes + storedBytes - this.bytes;
    if (excess <= 0) return true;
    if (storedBytes > this.bytes || !hasUndoPoints(this.#storage)) return false;
    this.#undoBytes ??= (await measureQuotaUse(this.#storage)).undoBytes;
    return excess <= this.#undoBytes;
  }

  /** The limit on the total size of packs, once the incoming ones are registered. */
  async packLimit(incoming: Incoming): Promise<number> {
    const total = incoming.packs.reduce((sum, { size }) => sum + size, this.#storage.catalog.objects.packBytes());
    if (total <= this.bytes || !hasUndoPoints(this.#storage)) return this.bytes;
    const { undoBytes, adoptedBytes } = await measureQuotaUse(this.#storage, incoming);
    this.#adoptedBytes = adoptedBytes;
    return this.bytes + undoBytes - adoptedBytes;
  }

  *#remedies({ garbageBytes, pauseBytes, snapshotBytes }: QuotaUse, neededBytes: number): Generator<string> {
    // Freeing space would not help.
    if (neededBytes > this.bytes) return yield "save less, as by excluding large files";
    if (garbageBytes > 0) yield "run a thorough gc";
    if (pauseBytes > 0) {
      const paused = this.#storage.catalog.workspaces.all().filter(({ pause }) => pause);
      yield `resume ${paused
        .slice(0, MAX_NAMED)
        .map(({ name }) => quote(name))
        .join(" and ")} and run gc`;
    }
    if (snapshotBytes > 0) yield "remove snapshots and run gc";
  }

  /** Builds the QUOTA_EXCEEDED error. `isWhole` says that `storedBytes` is all that the write would have stored. */
  async refusal(storedBytes: number, isWhole: boolean): Promise<VarveError> {
    const use = await measureQuotaUse(this.#storage);
    const { adoptedBytes, ...stats } = use;
    const { usedBytes, snapshotBytes, pauseBytes, garbageBytes, undoBytes } = use;
    const neededBytes = storedBytes + this.#adoptedBytes;
    // The margin covers variation in compression between attempts, and content that may be shared with undo points.
    const enough = Math.ceil((usedBytes + storedBytes + (this.#adoptedBytes || undoBytes)) * 1.01) + 4096;
    const remedies = [
      ...this.#remedies(use, neededBytes),
      isWhole ? `raise quotaBytes to ${enough}` : "raise quotaBytes",
    ];
    const message =
      `This needs ${isWhole ? "" : "at least "}${neededBytes} bytes, and ${usedBytes} of the store's quota of ${this.bytes} are used: ` +
      `${snapshotBytes} by snapshots, ${pauseBytes} by pauses and ${garbageBytes} by garbage. To go on, ${remedies.join(", or ")}.`;
    return new VarveError("QUOTA_EXCEEDED", message, { quotaBytes: this.bytes, neededBytes, ...stats });
  }
}
