import { throwIfAborted } from "../errors.js";

/** Lets so many requests run at once, and the others in the order of their coming. */
export class Turns {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(width: number) {
    this.#free = width;
  }

  /** Resolves to whether it got a turn before the signal. */
  #wait(signal: AbortSignal): Promise<boolean> {
    return new Promise((resolve) => {
      const end = (hasTurn: boolean): void => {
        this.#waiting.delete(go);
        signal.removeEventListener("abort", leave);
        resolve(hasTurn);
      };
      const [go, leave] = [(): void => end(true), (): void => end(false)];
      this.#waiting.add(go);
      signal.addEventListener("abort", leave);
    });
  }

  async run<Result>(signal: AbortSignal, work: () => Promise<Result>): Promise<Result> {
    throwIfAborted(signal);
    if (this.#free > 0) this.#free--;
    else if (!(await this.#wait(signal))) throwIfAborted(signal);
    try {
      throwIfAborted(signal);
      return await work();
    } finally {
      const [next] = this.#waiting;
      if (next) next();
      else this.#free++;
    }
  }
}
