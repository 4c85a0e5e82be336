import { constants } from "node:os";

const CANCELLING = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** The exit code that shells report for a process killed by this signal. */
export function exitCodeOf(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** The first signal cancels the call in flight. A second exits at once, which the store survives like any crash. */
export class Interrupts {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  /** Set once a signal has arrived. */
  exitCode: number | undefined;
  #divertedTo: ((signal: NodeJS.Signals) => void) | undefined;

  constructor() {
    for (const signal of CANCELLING) process.on(signal, () => this.#receive(signal));
  }

  #receive(signal: NodeJS.Signals): void {
    if (this.#divertedTo) this.#divertedTo(signal);
    else if (this.signal.aborted) {
      // Exit by re-raising the signal. `process.exit` would wait for a thread that is stuck in a system call.
      process.removeAllListeners(signal).kill(process.pid, signal);
    } else {
      this.exitCode = exitCodeOf(signal);
      this.#controller.abort();
    }
  }

  /** While `work` runs, the cancelling signals and `others` go to `receiver` instead. */
  async divert<Result>(
    others: readonly NodeJS.Signals[],
    receiver: (signal: NodeJS.Signals) => void,
    work: () => Promise<Result>,
  ): Promise<Result> {
    this.#divertedTo = receiver;
    for (const signal of others) process.on(signal, receiver);
    try {
      return await work();
    } finally {
      this.#divertedTo = undefined;
      for (const signal of others) process.off(signal, receiver);
    }
  }
}
