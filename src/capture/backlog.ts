import { costOf, isLarge, RUN_COST, type Unread } from "./unread.js";

const JOB_COST = 8 * 1024 * 1024;
/** Below this, starting the workers would take longer than the work. */
const HEAVY_COST = 16 * 1024 * 1024;

/** The files between a scan and their reading. Few wait for the scan to end; many are read while it goes on. */
export class Backlog {
  /** Of all that was added. */
  files = 0;
  bytes = 0;
  isClosed = false;
  readonly #hasWorkers: boolean;
  #large: Unread[] = [];
  #small: Unread[] = [];
  #nextSmall = 0;
  #addedCost = 0;
  #waitingCost = 0;
  #wake = (): void => {};

  constructor(hasWorkers: boolean) {
    this.#hasWorkers = hasWorkers;
  }

  get isHeavy(): boolean {
    return this.#addedCost > HEAVY_COST;
  }

  /** Whether the workers have a job waiting for them. */
  get isFull(): boolean {
    return this.#hasWorkers && this.isHeavy && this.#waitingCost >= JOB_COST;
  }

  add(runs: readonly Unread[]): void {
    for (const run of runs) {
      (isLarge(run) ? this.#large : this.#small).push(run);
      this.files += run.count;
      this.bytes += run.bytes;
      this.#addedCost += costOf(run);
      this.#waitingCost += costOf(run);
    }
    if (runs.some(isLarge)) this.#large.sort((a, b) => a.bytes - b.bytes);
    this.#wake();
  }

  close(): void {
    this.isClosed = true;
    this.#wake();
  }

  /**
   * The runs for one job; none once all are taken. A large file occupies one thread, so the largest go first. The others
   * keep the order of the walk, which puts similar files in one frame, and lets a checkout read the packs front to back.
   */
  async take(): Promise<Unread[]> {
    while (!this.isClosed && !this.isFull) await new Promise<void>((resolve) => (this.#wake = resolve));
    const batch = this.#large.length > 0 ? this.#large.splice(-1) : this.#takeSmall();
    for (const run of batch) this.#waitingCost -= costOf(run);
    return batch;
  }

  #takeSmall(): Unread[] {
    const [first, limit] = [this.#nextSmall, this.isHeavy && this.#hasWorkers ? JOB_COST : RUN_COST];
    for (let cost = 0; cost < limit && this.#nextSmall < this.#small.length; )
      cost += costOf(this.#small[this.#nextSmall++] as Unread);
    const batch = this.#small.slice(first, this.#nextSmall);
    // What has been read is let go of, but not at the price of moving all the rest each time.
    if (2 * this.#nextSmall > this.#small.length)
      [this.#small, this.#nextSmall] = [this.#small.slice(this.#nextSmall), 0];
    return batch;
  }
}
