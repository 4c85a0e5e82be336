import { setImmediate } from "node:timers/promises";

/** How long work may keep the thread before the event loop gets a turn. */
export const SLICE_MS = 3;

/** Gives the event loop its turns during long work. All work on a thread shares one slice. */
export class TimeSlice {
  #since = performance.now();
  #lastTurn: Promise<void> = Promise.resolve();

  get isOver(): boolean {
    return performance.now() - this.#since > SLICE_MS;
  }

  /** Those who wait go on one to a turn, in order. Woken together, each would take a slice before the loop had one. */
  async yieldIfOver(): Promise<void> {
    if (!this.isOver) return;
    this.#lastTurn = this.#lastTurn.then(async () => {
      await setImmediate();
      this.#since = performance.now();
    });
    await this.#lastTurn;
  }

  /** Like `each`, for items that take system calls, and so may each be slow. */
  async eachSlow<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    for (const item of items) {
      visit(item);
      if (this.isOver) await this.yieldIfOver();
    }
  }

  /** Calls `visit` for each item, with pauses. */
  async each<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    let count = 0;
    for (const item of items) {
      visit(item);
      if (++count % 256 === 0 && this.isOver) await this.yieldIfOver();
    }
  }
}
