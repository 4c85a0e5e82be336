/** Polling and queueing. Only the `Sync` functions block the thread; the others can be cancelled. */
import { setTimeout as sleep } from "node:timers/promises";
import { throwIfAborted } from "../errors.js";

const LONGEST_PAUSE_MS = 25;

/**
 * Repeats an attempt until it returns a value or the timeout passes. Polling is cancellable and blocks no thread.
 */
export async function poll<Result>(
  attempt: () => Result | undefined | Promise<Result | undefined>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<Result | undefined> {
  const deadline = performance.now() + timeoutMs;
  for (let pause = 1; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    throwIfAborted(signal);
    const result = await attempt();
    if (result !== undefined || performance.now() >= deadline) return result;
    await sleep(pause * (0.5 + Math.random()));
  }
}

/** Runs the work for each key one call at a time, in order of arrival, within one process. */
export class Queues {
  readonly #tails = new Map<string, Promise<unknown>>();

  /**
   * Aborting `signal` removes a waiting call from the queue. Once `work` has begun, it must handle the signal
   * itself.
   */
  async run<Result>(key: string, work: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const ahead = this.#tails.get(key);
    let release = (): void => {};
    const tail = Promise.all([ahead, new Promise<void>((resolve) => (release = resolve))]).then(() => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    });
    this.#tails.set(key, tail);
    try {
      if (ahead && !signal?.aborted) await untilAborted(ahead, signal);
      throwIfAborted(signal);
      return await work();
    } finally {
      release();
    }
  }
}

function untilAborted(promise: Promise<unknown>, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      signal?.removeEventListener("abort", done);
      resolve();
    };
    signal?.addEventListener("abort", done);
    promise.then(done);
  });
}

const neverNotified = new Int32Array(new SharedArrayBuffer(4));

/** Blocks the thread. Like `pollSync`, it is for the helper process. */
export function sleepSync(ms: number): void {
  Atomics.wait(neverNotified, 0, 0, ms);
}

/** Repeats an attempt until it succeeds or the timeout passes. Returns whether it succeeded. */
export function pollSync(attempt: () => boolean, timeoutMs: number): boolean {
  for (const deadline = performance.now() + timeoutMs; !attempt(); sleepSync(0.05))
    if (performance.now() >= deadline) return false;
  return true;
}
