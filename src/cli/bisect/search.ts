/** Chooses the next snapshot of a chain to test. Positions count from the good snapshot, at 0, to the bad one. */

export type Verdict = "good" | "bad" | "skip";

export class Search {
  /** The last position assumed to be good, and the first assumed to be bad. */
  good = 0;
  bad: number;
  readonly #tried = new Set<number>();

  constructor(length: number) {
    this.bad = length - 1;
  }

  /**
   * Returns the untested position nearest the middle. When none is left, it returns an untested end of the range,
   * so that a command that always fails, or never does, is not attributed to a snapshot.
   */
  next(): number | undefined {
    const middle = (this.good + this.bad) >> 1;
    for (let distance = 0; distance < this.bad - this.good; distance++) {
      for (const position of [middle - distance, middle + distance])
        if (position > this.good && position < this.bad && !this.#tried.has(position)) return position;
    }
    return [this.bad, this.good].find((position) => !this.#tried.has(position));
  }

  /** Returns false if the verdict contradicts the user's claim that an end is good or bad. */
  record(position: number, verdict: Verdict): boolean {
    this.#tried.add(position);
    if (verdict === "skip") return true;
    if (position === (verdict === "good" ? this.bad : this.good)) return false;
    this[verdict] = position;
    return true;
  }
}
