import type { Hash } from "../../layers/packs/object.js";

const GENERATION_SIZE = 100_000;

/**
 * The objects that one write has stored, but that the catalog does not list yet. The oldest are dropped to bound
 * memory, so at worst an object is stored twice until the next gc.
 */
export class RecentHashes {
  #newer = new Set<Hash>();
  #older = new Set<Hash>();

  /** False if it was there already. */
  add(hash: Hash): boolean {
    if (this.#newer.has(hash)) return false;
    const isNew = !this.#older.has(hash);
    if (this.#newer.size === GENERATION_SIZE) [this.#older, this.#newer] = [this.#newer, new Set()];
    this.#newer.add(hash);
    return isNew;
  }
}
