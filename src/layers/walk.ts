/**
 * Finds the objects that trees refer to. The walk is breadth-first, so that a remote can fetch a level in one
 * batch.
 */

import type { Extent } from "./content.js";
import { readExtentPage } from "./content.js";
import { decodeDirectoryPage } from "./directory.js";
import type { Roots } from "./entry.js";
import type { Hash, ObjectSource } from "./packs/object.js";
import { HashMap, NO_HASH } from "./packs/object.js";

/** Calls `visit` once for each of these objects, checked against its hash, in any order. */
export type ReadMany = (
  hashes: readonly Hash[],
  visit: (hash: Hash, bytes: Uint8Array) => Promise<void>,
) => Promise<void>;

export function oneByOne(objects: ObjectSource): ReadMany {
  return async (hashes, visit) => {
    for (const hash of hashes) await visit(hash, await objects.get(hash));
  };
}

export interface FoundObject extends Extent {
  isPage: boolean;
  /** For a chunk: the size of the file in which it was found. */
  fileSize?: number;
}

export interface ObjectVisitor {
  /** Whether to read a page, and go on to what it points at. */
  enter(page: Hash): boolean;
  /** Called for each chunk, and for each page that has been read. */
  visit(object: FoundObject): void;
}

/** The top pages of a snapshot's two trees. */
export function topsOf({ files, state }: Roots): Hash[] {
  return [files.hash, state.hash];
}

interface FilePart {
  length: number;
  fileSize: number;
}

export class TreeWalk {
  readonly #read: ReadMany;
  readonly #visitor: ObjectVisitor;
  /** The pages to read next, each with its place in a file if it is a page of extents. */
  #level = new Map<Hash, FilePart | undefined>();

  constructor(read: ReadMany, tops: readonly Hash[], visitor: ObjectVisitor) {
    this.#read = read;
    this.#visitor = visitor;
    for (const top of tops) this.#page(top);
  }

  get level(): Hash[] {
    return [...this.#level.keys()];
  }

  get isDone(): boolean {
    return this.#level.size === 0;
  }

  /** Reads these pages of the current level, and skips the other pages and everything below them. */
  async step(pages = this.level): Promise<void> {
    const level = this.#level;
    this.#level = new Map();
    await this.#read(pages, async (hash, bytes) => {
      this.#visitor.visit({ hash, length: bytes.length, isPage: true });
      const part = level.get(hash);
      if (part === undefined) this.#directoryPage(bytes);
      else await this.#extentPage({ hash, length: part.length }, part.fileSize, bytes);
    });
  }

  async finish(): Promise<void> {
    while (!this.isDone) await this.step();
  }

  #page(hash: Hash, part?: FilePart): void {
    if (hash !== NO_HASH && this.#visitor.enter(hash)) this.#level.set(hash, part);
  }

  #chunk(hash: Hash, length: number, fileSize = length): void {
    if (hash !== NO_HASH) this.#visitor.visit({ hash, length, isPage: false, fileSize });
  }

  #directoryPage(bytes: Uint8Array): void {
    const page = decodeDirectoryPage(bytes);
    for (const ref of page.refs ?? []) this.#page(ref.hash);
    for (const entry of page.refs ? [] : page.entries) {
      if (entry.type === "directory") this.#page(entry.tree.hash);
      else if (entry.type === "file" && entry.listed)
        this.#page(entry.hash, { length: entry.size, fileSize: entry.size });
      else if (entry.type === "file") this.#chunk(entry.hash, entry.size);
    }
  }

  async #extentPage(span: Extent, fileSize: number, bytes: Uint8Array): Promise<void> {
    const { height, extents } = await readExtentPage({ get: async () => bytes }, span);
    for (const { hash, length } of extents) {
      if (height > 0) this.#page(hash, { length, fileSize });
      else this.#chunk(hash, length, fileSize);
    }
  }
}

/** A chunk may have the same bytes as a page, so a hash that was seen as a chunk must still be walked as a page. */
const CHUNK = 1;
const PAGE = 2;

/** The set of objects that some trees refer to. Adding a tree reads only the pages that are new to the set. */
export class ObjectSet {
  readonly #kinds = new HashMap<number>();

  has(hash: Hash): boolean {
    return this.#kinds.get(hash) !== undefined;
  }

  hasPage(hash: Hash): boolean {
    return ((this.#kinds.get(hash) ?? 0) & PAGE) !== 0;
  }

  /** Returns a visitor that adds to the set, and calls `onNew` for each new object. */
  collector(onNew?: (object: FoundObject) => void): ObjectVisitor {
    const kinds = this.#kinds;
    return {
      enter(page) {
        const kind = kinds.get(page) ?? 0;
        if (kind & PAGE) return false;
        kinds.set(page, kind | PAGE);
        return true;
      },
      visit(object) {
        if (kinds.get(object.hash) !== (object.isPage ? PAGE : undefined)) return;
        if (!object.isPage) kinds.set(object.hash, CHUNK);
        onNew?.(object);
      },
    };
  }

  /** Adds the objects of these trees, and returns the new ones. */
  async addTrees(read: ReadMany, tops: readonly Hash[]): Promise<FoundObject[]> {
    const found: FoundObject[] = [];
    const collector = this.collector((object) => found.push(object));
    await new TreeWalk(read, tops, collector).finish();
    return found;
  }
}

/**
 * The objects that the trees in `tops` need and those in `base` do not. Shared subtrees are not read, so the result
 * may include an object that also occurs in one of them. Content that has only moved is not included.
 */
export async function objectsBeyond(
  read: ReadMany,
  base: readonly Hash[],
  tops: readonly Hash[],
): Promise<FoundObject[]> {
  const [inBase, shared] = [new ObjectSet(), new Set<Hash>()];
  const found: FoundObject[] = [];
  const collector = new ObjectSet().collector((object) => found.push(object));
  const [old, fresh] = [new TreeWalk(read, base, inBase.collector()), new TreeWalk(read, tops, collector)];
  const unshared = ({ level }: TreeWalk): Hash[] => level.filter((hash) => !shared.has(hash));
  while (!(old.isDone && fresh.isDone)) {
    for (const hash of fresh.level) if (inBase.hasPage(hash)) shared.add(hash);
    await fresh.step(unshared(fresh));
    await old.step(unshared(old));
  }
  return found.filter(({ hash }) => !inBase.has(hash));
}

export function totalLength(objects: readonly Extent[]): number {
  return objects.reduce((sum, { length }) => sum + length, 0);
}
