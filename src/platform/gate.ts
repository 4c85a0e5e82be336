import { failure, invalid, type VarveError } from "../errors.js";

/**
 * Tracks the calls on an object that can be closed. Every public call goes through a Gate, and so fails only with a
 * VarveError.
 */
export class Gate {
  readonly #noun: string;
  readonly #toError: (error: unknown) => VarveError;
  readonly #outer: Gate | undefined;
  readonly #calls = new Set<Promise<unknown>>();
  #closed: Promise<void> | undefined;

  /** `noun` names the object in messages. `toError` converts what a call throws into the error for its caller. */
  constructor(noun: string, toError: (error: unknown) => VarveError = failure, outer?: Gate) {
    this.#noun = noun;
    this.#toError = toError;
    this.#outer = outer;
  }

  /** Creates a gate for a dependent object. Its calls are refused once either gate is closed. */
  inner(noun: string): Gate {
    return new Gate(noun, this.#toError, this);
  }

  async call<Result>(work: () => Result | Promise<Result>): Promise<Result> {
    if (this.#closed) throw invalid(`The ${this.#noun} is closed. Open it again.`, { reason: "closed" });
    const running = this.#outer ? this.#outer.call(work) : (async () => work())();
    this.#calls.add(running);
    try {
      return await running;
    } catch (error) {
      throw this.#toError(error);
    } finally {
      this.#calls.delete(running);
    }
  }

  /** Treats each step as a separate call, so that an abandoned iteration does not block `close`. */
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

  /** Refuses new calls, waits for those in flight, and then runs `free` once. */
  close(free: () => unknown): Promise<void> {
    this.#closed ??= Promise.allSettled(this.#calls)
      .then(async () => void (await free()))
      .catch((error) => {
        throw failure(error, `close the ${this.#noun}`);
      });
    return this.#closed;
  }
}
