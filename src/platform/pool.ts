/**
 * Worker threads for the blocking work that the addon does not do: catalog transactions, mounts, line merges, and
 * checking and repacking frames. Workers are slow to start, so light jobs run on the host's thread until their
 * total time exceeds a budget.
 */

import { type ErrorCode, type ErrorDetails, failure, VarveError } from "../errors.js";
import { threadsThatFit } from "./address-space.js";
import { Semaphore } from "./semaphore.js";
import { type ThreadOptions, Threads } from "./threads.js";
import type { TimeSlice } from "./time-slice.js";

/** Work that can run on any thread, so its input and output must be plain data. */
export interface Task<Context, Input, Output> {
  name: string;
  run(context: Context, input: Input): Output | Promise<Output>;
  /** Buffers of the output to transfer without a copy. */
  transfer?(output: Output): ArrayBuffer[];
}

export interface JobOptions {
  /** The job would block the event loop for too long, so it always runs on a worker. */
  heavy?: boolean;
  /** The job is short and other work waits for it, so it goes to the front of the queue. */
  urgent?: boolean;
  /** Buffers of the input that the caller is done with. A worker gets them without a copy. */
  transfer?: ArrayBuffer[];
}

export interface Job {
  name: string;
  input: unknown;
}

export type Answer =
  | { output: unknown }
  | { error: { code: ErrorCode; message: string; details: ErrorDetails; retryable: boolean; cause: unknown } };

/** Returns the output of a job that ran in another thread or process, or throws its error. */
export function unwrap(reply: Answer): unknown {
  if ("output" in reply) return reply.output;
  const { code, message, details, ...rest } = reply.error;
  throw new VarveError(code, message, details, rest);
}

/** Workers take about 100 ms to start, so they are started once light jobs have cost this much. */
const INLINE_BUDGET_MS = 250;
const IDLE_MS = 60_000;

interface Workers {
  started: Promise<Threads>;
  ready: boolean;
}

export class Pool<Context> {
  readonly threads: number;
  readonly #options: ThreadOptions;
  readonly #inline: Context & { timeSlice: TimeSlice };
  readonly #semaphore: Semaphore;
  #workers: Workers | undefined;
  #stopping: Promise<unknown> = Promise.resolve();
  #inlineMs = 0;
  #lastInlineEnd = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(inline: Context & { timeSlice: TimeSlice }, options: ThreadOptions) {
    this.threads = options.threads;
    this.#options = options;
    this.#inline = inline;
    this.#semaphore = new Semaphore(this.threads);
  }

  /** How many jobs to keep in flight, so that no worker waits for the next. */
  get width(): number {
    return this.threads + 1;
  }

  /** Starts the workers, for a caller that will soon need them. Light jobs stay inline until they are ready. */
  startWorkers(): void {
    if (this.#mayUseWorkers()) this.#start();
  }

  /** The host, or another store, may have taken the address space that was free when this one was opened. */
  #mayUseWorkers(): boolean {
    return this.#workers !== undefined || (this.threads > 0 && threadsThatFit(this.threads) === this.threads);
  }

  async run<Input, Output>(
    task: Task<Context, Input, Output>,
    input: Input,
    options: JobOptions = {},
  ): Promise<Output> {
    if ((options.heavy || this.#workers?.ready) && this.#mayUseWorkers())
      return this.#dispatch(task, input, options);
    await this.#inline.timeSlice.yieldIfOver();
    const started = performance.now();
    try {
      return await task.run(this.#inline, input);
    } catch (error) {
      throw failure(error);
    } finally {
      this.#recordInlineTime(performance.now() - started);
    }
  }

  #recordInlineTime(ms: number): void {
    // Jobs in flight together overlap, and each would count the others' time.
    const now = performance.now();
    this.#inlineMs += Math.min(ms, now - this.#lastInlineEnd);
    this.#lastInlineEnd = now;
    if (this.#inlineMs > INLINE_BUDGET_MS) this.startWorkers();
  }

  #start(): Workers {
    if (this.#workers) return this.#workers;
    const workers: Workers = { started: Threads.start(this.#options), ready: false };
    // A job that needs the workers gets the startup error. Light jobs keep running inline.
    workers.started.then(
      () => {
        workers.ready = true;
      },
      () => this.#workers === workers && this.#stop(),
    );
    this.#workers = workers;
    this.#idleTimer = setTimeout(
      () => (this.#semaphore.idle ? this.#stop() : this.#idleTimer?.refresh()),
      IDLE_MS,
    ).unref();
    return workers;
  }

  async #dispatch<Input, Output>(
    task: Task<Context, Input, Output>,
    input: Input,
    options: JobOptions,
  ): Promise<Output> {
    const release = await this.#semaphore.acquire({ urgent: options.urgent });
    let reply: Answer;
    try {
      const threads = await this.#start().started;
      reply = (await threads.ask({ name: task.name, input } satisfies Job, options.transfer)) as Answer;
    } catch (error) {
      throw failure(error, "run a worker thread");
    } finally {
      this.#idleTimer?.refresh();
      release();
    }
    return unwrap(reply) as Output;
  }

  #stop(): void {
    clearTimeout(this.#idleTimer);
    const stopped = this.#workers?.started.then((threads) => threads.stop());
    this.#stopping = Promise.allSettled([this.#stopping, stopped]).then(() => undefined);
    this.#workers = undefined;
    this.#idleTimer = undefined;
    this.#inlineMs = 0;
  }

  /** Must not be called while a job is in flight. */
  async close(): Promise<void> {
    this.#stop();
    await this.#stopping;
  }
}

/** Runs a job in a worker. An error is sent as plain data, because structured cloning would drop its fields. */
export async function answer<Context>(
  task: Task<Context, unknown, unknown>,
  context: Context,
  input: unknown,
): Promise<{ reply: Answer; transfer: ArrayBuffer[] }> {
  try {
    const output = await task.run(context, input);
    return { reply: { output }, transfer: task.transfer?.(output) ?? [] };
  } catch (thrown) {
    const error = failure(thrown);
    const cause = error.cause instanceof Error ? new Error(error.cause.message) : undefined;
    if (cause) cause.stack = (error.cause as Error).stack;
    return { reply: { error: { ...error.toJSON(), cause } }, transfer: [] };
  }
}
