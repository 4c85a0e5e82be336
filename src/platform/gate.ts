import { failure, invalid, type VarveError } from "../errors.js";

/** The way into something that can be closed. Every public call passes one, and so fails only with a VarveError. */
export class Gate {
  readonly #what: string;
  readonly #blame: (error: unknown) => VarveError;
  readonly #outer: Gate | undefined;
  readonly #calls = new Set<Promise<unknown>>();
  #closed: Promise<void> | undefined;

  /** `blame` turns whatever a call throws into the error that its caller gets. */
  constructor(what: string, blame: (error: unknown) => VarveError = failure, outer?: Gate) {
    this.#what = what;
    this.#blame = blame;
    this.#outer = outer;
  }

  /** The gate of something that closes with this one, or sooner. */
  inner(what: string): Gate {
    return new Gate(what, this.#blame, this);
  }

  async call<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    if (this.#closed) throw invalid(`The ${this.#what} is closed. Open it again.`, { reason: "closed" });
    const running = this.#outer ? this.#outer.call(work) : (async () => work())();
    this.#calls.add(running);
    try {
      return await running;
    } catch (error) {
      throw this.#blame(error);
    } finally {
      this.#calls.delete(running);
    }
  }

  /** Makes each step a call, so that an iteration which is left unfinished does not hold up `close`. */
  async *iterate<Item>(items: AsyncGenerator<Item>): AsyncGenerator<Item> {
    try {
      for (;;) {
        const step = await this.call(() => items.next());
        if (step.done) return;
        yield step.value;
      }
    } finally {
      await items.return(undefined);
    }
  }

  /** Refuses new calls, waits for those in flight, and then frees what they used, once. */
  close(free: () => unknown): Promise<void> {
    this.#closed ??= Promise.allSettled(this.#calls)
      .then(async () => void (await free()))
      .catch((error) => {
        throw failure(error, `close the ${this.#what}`);
      });
    return this.#closed;
  }
}
