/** Walks trees a level at a time, so that the pages of each level can be fetched together. */
import { type Extent, readExtentPage } from "../layers/content.js";
import { decodeDirectoryPage } from "../layers/directory.js";
import type { Roots } from "../layers/entry.js";
import { type Hash, HashMap, NO_HASH, type ObjectSource } from "../objects/object.js";

/** Visits each of these objects once, checked against its hash, in any order. */
export type ReadMany = (
  hashes: readonly Hash[],
  visit: (hash: Hash, bytes: Uint8Array) => Promise<void>,
) => Promise<void>;

export function oneByOne(objects: ObjectSource): ReadMany {
  return async (hashes, visit) => {
    for (const hash of hashes) await visit(hash, await objects.get(hash));
  };
}

/** A file may hold the very bytes of a page, so having met a hash as a chunk is no reason to skip it as a page. */
const CHUNK = 1;
const PAGE = 2;

export class Walk {
  readonly #read: ReadMany;
  readonly #met = new HashMap<number>();
  #found: Extent[] = [];
  /** The pages to read next. One of a file's list has the length that it spans. */
  #level = new Map<Hash, number | undefined>();

  constructor(read: ReadMany) {
    this.#read = read;
  }

  get done(): boolean {
    return this.#level.size === 0;
  }

  has(hash: Hash): boolean {
    return this.#met.get(hash) !== undefined;
  }

  hasPage(hash: Hash): boolean {
    return ((this.#met.get(hash) ?? 0) & PAGE) !== 0;
  }

  add({ files, state }: Roots): this {
    for (const { hash } of [files, state]) this.#page(hash);
    return this;
  }

  #page(hash: Hash, spans?: number): void {
    if (hash === NO_HASH || this.hasPage(hash)) return;
    this.#met.set(hash, (this.#met.get(hash) ?? 0) | PAGE);
    this.#level.set(hash, spans);
  }

  #chunk({ hash, length }: Extent): void {
    if (hash === NO_HASH || this.has(hash)) return;
    this.#met.set(hash, CHUNK);
    this.#found.push({ hash, length });
  }

  async #enter(hash: Hash, bytes: Uint8Array, spans: number | undefined): Promise<void> {
    if (this.#met.get(hash) === PAGE) this.#found.push({ hash, length: bytes.length });
    if (spans !== undefined) {
      const { height, extents } = await readExtentPage({ get: async () => bytes }, { hash, length: spans });
      for (const extent of extents) height > 0 ? this.#page(extent.hash, extent.length) : this.#chunk(extent);
      return;
    }
    const page = decodeDirectoryPage(bytes);
    for (const ref of page.refs ?? []) this.#page(ref.hash);
    for (const entry of page.refs ? [] : page.entries) {
      if (entry.type === "directory") this.#page(entry.tree.hash);
      if (entry.type !== "file") continue;
      if (entry.listed) this.#page(entry.hash, entry.size);
      else this.#chunk({ hash: entry.hash, length: entry.size });
    }
  }

  /** The pages that the next step would read. */
  get level(): Hash[] {
    return [...this.#level.keys()];
  }

  /** Reads these pages of the level, and leaves out the others with all below them. */
  async step(pages = this.level): Promise<void> {
    const level = this.#level;
    this.#level = new Map();
    await this.#read(pages, (hash, bytes) => this.#enter(hash, bytes, level.get(hash)));
  }

  /** Goes to the end, and hands over the objects that it has found since it last did. */
  async finish(): Promise<Extent[]> {
    while (!this.done) await this.step();
    const found = this.#found;
    this.#found = [];
    return found;
  }
}

/** The objects of `roots` that are not those of `base`. What the two share is not read, and what has moved is not new. */
export async function objectsBeyond(read: ReadMany, base: Roots, roots: Roots): Promise<Extent[]> {
  const [old, fresh] = [new Walk(read).add(base), new Walk(read).add(roots)];
  const shared = new Set<Hash>();
  const unshared = ({ level }: Walk): Hash[] => level.filter((hash) => !shared.has(hash));
  while (!(old.done && fresh.done)) {
    for (const hash of fresh.level) if (old.hasPage(hash)) shared.add(hash);
    await fresh.step(unshared(fresh));
    await old.step(unshared(old));
  }
  return (await fresh.finish()).filter(({ hash }) => !old.has(hash));
}
