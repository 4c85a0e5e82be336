/** Waiting that blocks no thread, and can be cancelled. */
import { setTimeout as sleep } from "node:timers/promises";
import { throwIfAborted } from "../errors.js";

const LONGEST_PAUSE_MS = 25;

/** Repeats an attempt until it gives something or the time is up. Polling keeps a wait cancellable, and off any thread. */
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

/** Takes turns by key, in order of arrival, within one process. */
export class Queues {
  readonly #tails = new Map<string, Promise<unknown>>();

  /** Cancelling `signal` gives up the place in the queue; once `work` has begun, that is its affair. */
  async run<Result>(key: string, work: () => Promise<Result>, signal?: AbortSignal): Promise<Result> {
    const ahead = this.#tails.get(key);
    let leave = (): void => {};
    const tail = Promise.all([ahead, new Promise<void>((resolve) => (leave = resolve))]).then(() => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    });
    this.#tails.set(key, tail);
    try {
      if (ahead && !signal?.aborted) await untilAborted(ahead, signal);
      throwIfAborted(signal);
      return await work();
    } finally {
      leave();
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

const never = new Int32Array(new SharedArrayBuffer(4));

/** Blocks the thread. Like `pollSync`, it is for the helper process. */
export function sleepSync(ms: number): void {
  Atomics.wait(never, 0, 0, ms);
}

/** Repeats an attempt until it succeeds or the time is up, and says which. */
export function pollSync(attempt: () => boolean, timeoutMs: number): boolean {
  for (const deadline = performance.now() + timeoutMs; !attempt(); sleepSync(0.05))
    if (performance.now() >= deadline) return false;
  return true;
}
