import { throwIfAborted } from "../errors.js";

interface Wait {
  /** Go ahead of those who are waiting. */
  urgent?: boolean;
  signal?: AbortSignal;
}

/** Lets so many callers have something at a time. The others wait, in order of arrival. */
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

  /** Resolves to the function that gives the seat up, which must be called once. */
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

  /** False if the signal came first. */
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
