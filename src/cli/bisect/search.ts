/** Which snapshot of a chain to try next. Places count from the good one, at 0, to the bad one. */

export type Verdict = "good" | "bad" | "skip";

export class Search {
  /** The last place that is taken to be good, and the first that is taken to be bad. */
  good = 0;
  bad: number;
  readonly #tried = new Set<number>();

  constructor(length: number) {
    this.bad = length - 1;
  }

  /**
   * The untried place nearest the middle. When none is left, an end that has only been taken on trust: a command that
   * always fails, or never, must not put the blame on a snapshot.
   */
  next(): number | undefined {
    const middle = (this.good + this.bad) >> 1;
    for (let distance = 0; distance < this.bad - this.good; distance++) {
      for (const place of [middle - distance, middle + distance])
        if (place > this.good && place < this.bad && !this.#tried.has(place)) return place;
    }
    return [this.bad, this.good].find((place) => !this.#tried.has(place));
  }

  /** False if the verdict contradicts what was said of an end. */
  record(place: number, verdict: Verdict): boolean {
    this.#tried.add(place);
    if (verdict === "skip") return true;
    if (place === (verdict === "good" ? this.bad : this.good)) return false;
    this[verdict] = place;
    return true;
  }
}
