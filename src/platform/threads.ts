/**
 * Worker threads that each run one job at a time. The Pool does the queueing, so a library would add little but
 * cost: tinypool added 40 ms to each thread's startup, and a read of /proc to each job.
 */
import { Worker } from "node:worker_threads";

/** V8 would otherwise let each worker's garbage grow with the machine's memory, and reserve 512 MiB for its code. */
const LIMITS = { maxYoungGenerationSizeMb: 16, maxOldGenerationSizeMb: 2048, stackSizeMb: 4, codeRangeSizeMb: 64 };

export interface ThreadOptions {
  threads: number;
  /** A module that replies once to each message. The first message is null, and only checks that it has started. */
  workerUrl: URL;
  workerData: unknown;
}

class Thread {
  isAlive = true;
  readonly #worker: Worker;
  #waiting: { resolve(reply: unknown): void; reject(error: unknown): void } | undefined;

  constructor({ workerUrl, workerData }: ThreadOptions) {
    this.#worker = new Worker(workerUrl, {
      workerData,
      // The host's flags, such as --input-type or a loader, are not meant for our workers.
      execArgv: [],
      // A descriptor may be opened by one thread and closed by another.
      trackUnmanagedFds: false,
      resourceLimits: LIMITS,
    });
    const die = (error: unknown): void => {
      this.isAlive = false;
      this.#waiting?.reject(error);
    };
    this.#worker
      .on("message", (reply) => this.#waiting?.resolve(reply))
      .on("messageerror", (error) => this.#waiting?.reject(error))
      .on("error", die)
      .on("exit", () => die(new Error("the thread has ended")));
  }

  /** Only a thread that has a job keeps the process alive. */
  async ask(message: unknown, transfer?: ArrayBuffer[]): Promise<unknown> {
    this.#worker.ref();
    try {
      return await new Promise((resolve, reject) => {
        this.#waiting = { resolve, reject };
        this.#worker.postMessage(message, transfer);
      });
    } finally {
      this.#waiting = undefined;
      this.#worker.unref();
    }
  }

  stop(): Promise<unknown> {
    return this.#worker.terminate();
  }
}

export class Threads {
  readonly #options: ThreadOptions;
  readonly #idle: Thread[] = [];

  private constructor(options: ThreadOptions) {
    this.#options = options;
  }

  static async start(options: ThreadOptions): Promise<Threads> {
    const threads = new Threads(options);
    const startups = await Promise.allSettled(Array.from({ length: options.threads }, () => threads.ask(null)));
    const failed = startups.find((startup) => startup.status === "rejected");
    if (!failed) return threads;
    await threads.stop();
    throw failed.reason;
  }

  /** Uses the most recently active thread, which has the warmest code and caches. A dead thread is replaced. */
  async ask(message: unknown, transfer?: ArrayBuffer[]): Promise<unknown> {
    const last = this.#idle.pop();
    const thread = last?.isAlive ? last : new Thread(this.#options);
    try {
      return await thread.ask(message, transfer);
    } finally {
      this.#idle.push(thread);
    }
  }

  /** Must not be called while a job is in flight. */
  async stop(): Promise<void> {
    await Promise.all(this.#idle.splice(0).map((thread) => thread.stop()));
  }
}
