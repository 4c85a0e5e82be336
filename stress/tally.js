/** Counts, by name. */
export class Tally {
  #counts = new Map();

  add(name, count = 1) {
    this.#counts.set(name, this.of(name) + count);
  }

  of(name) {
    return this.#counts.get(name) ?? 0;
  }

  toFigures() {
    return Object.fromEntries([...this.#counts].sort(([a], [b]) => (a < b ? -1 : 1)));
  }
}
