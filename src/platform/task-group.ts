import { throwIfAborted } from "../errors.js";

/**
 * Keeps up to `width` jobs in flight. After a failure it starts no more, and it reports the failure only when the
 * others have ended, so that the caller can clean up safely.
 */
export class TaskGroup {
  readonly #width: number;
  readonly #signal: AbortSignal | undefined;
  readonly #running = new Set<Promise<void>>();
  #failure: { error: unknown } | undefined;

  private constructor(width: number, signal: AbortSignal | undefined) {
    this.#width = width;
    this.#signal = signal;
  }

  /** Passes a new group to `produce`, and waits for all the jobs that it starts. */
  static async run(
    width: number,
    signal: AbortSignal | undefined,
    produce: (jobs: TaskGroup) => Promise<void>,
  ): Promise<void> {
    const jobs = new TaskGroup(width, signal);
    try {
      await produce(jobs);
    } catch (error) {
      jobs.#failure ??= { error };
    }
    await Promise.all(jobs.#running);
    jobs.check();
  }

  static each<Item>(
    width: number,
    signal: AbortSignal | undefined,
    items: Iterable<Item>,
    work: (item: Item) => Promise<void>,
  ): Promise<void> {
    return TaskGroup.run(width, signal, async (jobs) => {
      for (const item of items) await jobs.start(() => work(item));
    });
  }

  get running(): number {
    return this.#running.size;
  }

  /** Throws if a job has failed or the signal is aborted. */
  check(): void {
    if (this.#failure) throw this.#failure.error;
    throwIfAborted(this.#signal);
  }

  /** Waits for one job to end. */
  async next(): Promise<void> {
    if (this.#running.size > 0) await Promise.race(this.#running);
    this.check();
  }

  /** Waits until fewer than `width` jobs are running. */
  async waitForCapacity(): Promise<void> {
    while (this.#running.size >= this.#width) await this.next();
    this.check();
  }

  /** Resolves once the job has begun. */
  async start(job: () => Promise<void>): Promise<void> {
    await this.waitForCapacity();
    const running = job()
      .catch((error) => {
        this.#failure ??= { error };
      })
      .finally(() => this.#running.delete(running));
    this.#running.add(running);
  }
}

/** Splits items, in order, into batches whose sizes add up to about `limit`. */
export function* batches<Item>(
  items: Iterable<Item>,
  limit: number,
  sizeOf: (item: Item) => number = () => 1,
): Generator<Item[]> {
  let batch: Item[] = [];
  let size = 0;
  for (const item of items) {
    batch.push(item);
    size += sizeOf(item);
    if (size < limit) continue;
    yield batch;
    batch = [];
    size = 0;
  }
  if (batch.length > 0) yield batch;
}
