import { throwIfAborted } from "../errors.js";

interface Wait {
  /** Go to the front of the queue. */
  urgent?: boolean;
  signal?: AbortSignal;
}

/** A counting semaphore. Callers wait for a permit in order of arrival. */
export class Semaphore {
  readonly #count: number;
  readonly #waiting: (() => void)[] = [];
  #taken = 0;

  constructor(count: number) {
    this.#count = count;
  }

  get idle(): boolean {
    return this.#taken === 0;
  }

  /** Resolves to a function that releases the permit, and that must be called exactly once. */
  async acquire({ urgent, signal }: Wait = {}): Promise<() => void> {
    throwIfAborted(signal);
    if (this.#taken < this.#count) this.#taken++;
    else if (!(await this.#wait(urgent, signal))) throwIfAborted(signal);
    return () => {
      const next = this.#waiting.shift();
      if (next) next();
      else this.#taken--;
    };
  }

  /** Resolves to false if the signal is aborted before a permit is free. */
  #wait(urgent: boolean | undefined, signal: AbortSignal | undefined): Promise<boolean> {
    return new Promise((resolve) => {
      const admit = (): void => {
        signal?.removeEventListener("abort", giveUp);
        resolve(true);
      };
      const giveUp = (): void => {
        this.#waiting.splice(this.#waiting.indexOf(admit), 1);
        resolve(false);
      };
      signal?.addEventListener("abort", giveUp, { once: true });
      this.#waiting[urgent ? "unshift" : "push"](admit);
    });
  }
}
