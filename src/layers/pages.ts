/**
 * Long sequences (a directory's entries, a file's extents) are stored as trees of pages. Where a page ends depends
 * on its items alone, never on history, so equal content has equal hashes and an edit rewrites one page per level.
 *
 *   page   tag, height (0 in a leaf), items
 */

import { corrupt } from "../errors.js";
import { ByteReader, ByteWriter } from "./encoding/bytes.js";
import type { Hash, ObjectSink } from "./packs/object.js";

const MIN_ITEMS = 32;
const MAX_ITEMS = 256;
const MAX_BYTES = 64 * 1024;
/** One item in 32 may end a page, which makes pages of 64 items on average. */
const BOUNDARY_MASK = 31;
const MAX_HEIGHT = 16;

/** How one kind of sequence is written. A `Ref` is what a branch holds for each page below it. */
export interface PageFormat<Item, Ref extends { hash: Hash }> {
  tag: string;
  writeItem(writer: ByteWriter, item: Item): void;
  writeRef(writer: ByteWriter, ref: Ref): void;
  /** Evenly spread bits that decide whether a leaf may end with this item. */
  boundaryBits(item: Item): number;
  leafRef(items: readonly Item[], hash: Hash): Ref;
  branchRef(refs: readonly Ref[], hash: Hash): Ref;
}

class OpenPage<Item> {
  readonly writer = new ByteWriter();
  items: Item[] = [];

  endsAt(boundaryBits: number): boolean {
    if (this.items.length >= MAX_ITEMS || (this.items.length > 1 && this.writer.length >= MAX_BYTES)) return true;
    return this.items.length >= MIN_ITEMS && (boundaryBits & BOUNDARY_MASK) === 0;
  }
}

/** Builds the pages of a sequence as its items arrive, holding one open page per level. */
export class PageBuilder<Item, Ref extends { hash: Hash }> {
  readonly #format: PageFormat<Item, Ref>;
  readonly #sink: ObjectSink;
  readonly #leaf = new OpenPage<Item>();
  /** The open branch of height `i + 1`. */
  readonly #branches: OpenPage<Ref>[] = [];

  constructor(format: PageFormat<Item, Ref>, sink: ObjectSink) {
    this.#format = format;
    this.#sink = sink;
  }

  /** Whether the next item would start a new leaf, so that a stored leaf can be appended unchanged. */
  get betweenLeaves(): boolean {
    return this.#leaf.items.length === 0;
  }

  async add(items: Iterable<Item>): Promise<void> {
    const leaf = this.#leaf;
    for (const item of items) {
      if (leaf.items.length === 0) leaf.writer.fixed(this.#format.tag).uint(0);
      this.#format.writeItem(leaf.writer, item);
      leaf.items.push(item);
      if (leaf.endsAt(leaf.items.length < MIN_ITEMS ? 0 : this.#format.boundaryBits(item))) await this.#closeLeaf();
    }
  }

  /**
   * Appends a stored leaf, which requires `betweenLeaves`. The last leaf of a sequence may only be appended last.
   */
  addLeaf(ref: Ref): Promise<void> {
    return this.#addRef(0, ref);
  }

  /** The top page; undefined for an empty sequence. */
  async finish(): Promise<Ref | undefined> {
    if (!this.betweenLeaves) await this.#closeLeaf();
    for (const [level, branch] of this.#branches.entries()) {
      if (level === this.#branches.length - 1 && branch.items.length === 1) return branch.items[0];
      if (branch.items.length > 0) await this.#closeBranch(level, branch);
    }
    return undefined;
  }

  async #closeLeaf(): Promise<void> {
    const items = this.#leaf.items.splice(0);
    await this.#addRef(0, this.#format.leafRef(items, await this.#sink.put(this.#leaf.writer.take())));
  }

  async #addRef(level: number, ref: Ref): Promise<void> {
    const branch = this.#branches[level] ?? new OpenPage<Ref>();
    this.#branches[level] = branch;
    if (branch.items.length === 0) branch.writer.fixed(this.#format.tag).uint(level + 1);
    this.#format.writeRef(branch.writer, ref);
    branch.items.push(ref);
    if (branch.endsAt(ref.hash.charCodeAt(0))) await this.#closeBranch(level, branch);
  }

  async #closeBranch(level: number, branch: OpenPage<Ref>): Promise<void> {
    const refs = branch.items.splice(0);
    await this.#addRef(level + 1, this.#format.branchRef(refs, await this.#sink.put(branch.writer.take())));
  }
}

/** Checks a page's header. For a child page, `expected` is the parent's height minus one. */
export function openPage(
  bytes: Uint8Array,
  tag: string,
  expected?: number,
): { height: number; reader: ByteReader } {
  const reader = new ByteReader(bytes);
  const isTagged = reader.fixed(1) === tag;
  const height = reader.uint(MAX_HEIGHT);
  if (!isTagged || reader.done || height !== (expected ?? height)) throw corrupt("a page is malformed");
  return { height, reader };
}

export function readItems<Item>(reader: ByteReader, read: (reader: ByteReader) => Item): Item[] {
  const items: Item[] = [];
  while (!reader.done) {
    if (items.push(read(reader)) > MAX_ITEMS) throw corrupt("a page is too long");
  }
  return items;
}
