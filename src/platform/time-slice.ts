import { setImmediate } from "node:timers/promises";

/** How long work may run before it yields to the event loop. */
export const SLICE_MS = 3;

/** Yields to the event loop during long work. All work on a thread shares one time slice. */
export class TimeSlice {
  #since = performance.now();
  #lastYield: Promise<void> = Promise.resolve();

  get isOver(): boolean {
    return performance.now() - this.#since > SLICE_MS;
  }

  /**
   * Waiting callers resume in order, one per iteration of the event loop. If they all resumed together, each would
   * use a full slice before the loop ran again.
   */
  async yieldIfOver(): Promise<void> {
    if (this.isOver) await this.nextTurn();
  }

  /**
   * Waits for a later iteration of the event loop, in order with other callers. A thousand calls that are made together
   * thus start one by one, and their later steps do not all fall due at once either.
   */
  nextTurn(): Promise<void> {
    this.#lastYield = this.#lastYield.then(async () => {
      await setImmediate();
      this.#since = performance.now();
    });
    return this.#lastYield;
  }

  /**
   * Like `each`, but checks the time after every item. Use it when `visit` makes system calls, which may be slow.
   */
  async eachSlow<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    for (const item of items) {
      visit(item);
      if (this.isOver) await this.yieldIfOver();
    }
  }

  /** Like `Array.prototype.map`, with the yields of `each`. */
  async map<Item, Result>(items: Iterable<Item>, convert: (item: Item) => Result): Promise<Result[]> {
    const results: Result[] = [];
    await this.each(items, (item) => results.push(convert(item)));
    return results;
  }

  /** Calls `visit` for each item, and yields to the event loop when the time slice is over. */
  async each<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    let count = 0;
    for (const item of items) {
      visit(item);
      if (++count % 256 === 0 && this.isOver) await this.yieldIfOver();
    }
  }
}
