/** Stored directories: pages of entries in byte order of their names. */

import { corrupt, type VarveError } from "../errors.js";
import type { ByteReader } from "./encoding/bytes.js";
import { MAX_NAME_BYTES, type Name, namesOf, type Path, ROOT } from "./encoding/paths.js";
import { bytesOf, directoryEntry, EMPTY_TREE, type Entry, PLAIN_DIRECTORY, type Tree, treeOf } from "./entry.js";
import { readEntry, readTree, writeEntry, writeTree } from "./entry-codec.js";
import type { Hash, ObjectSource } from "./packs/object.js";
import { openPage, type PageFormat, readItems } from "./pages.js";

/** A page of a directory, with the first name in it. */
export interface PageRef extends Tree {
  first: Name;
}

export type DirectoryPage = { height: 0; entries: Entry[]; refs?: never } | { height: number; refs: PageRef[] };

/** The 32-bit finaliser of MurmurHash3. */
function mix32(value: number): number {
  let mixed = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}

const DIRECTORY_FORMAT: PageFormat<Entry, PageRef> = {
  tag: "D",
  writeItem: writeEntry,
  writeRef(writer, ref) {
    writeTree(writer.sized(ref.first), ref);
  },
  // Hashes only the name (FNV-1a), so that editing a file moves no page boundary.
  boundaryBits({ name }) {
    let hash = 0x811c9dc5;
    for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
    return mix32(hash);
  },
  leafRef(entries, hash) {
    const ref = { first: (entries[0] as Entry).name, hash, entries: entries.length, files: 0, bytes: 0 };
    for (const entry of entries) {
      ref.entries += treeOf(entry).entries;
      ref.files += entry.type === "file" ? 1 : treeOf(entry).files;
      ref.bytes += bytesOf(entry);
    }
    return ref;
  },
  branchRef(refs, hash) {
    const sum = (total: "entries" | "files" | "bytes"): number => refs.reduce((all, ref) => all + ref[total], 0);
    return {
      first: (refs[0] as PageRef).first,
      hash,
      entries: sum("entries"),
      files: sum("files"),
      bytes: sum("bytes"),
    };
  },
};

function readRef(reader: ByteReader): PageRef {
  const first = reader.sized(MAX_NAME_BYTES);
  const tree = readTree(reader);
  if (tree.entries === 0) throw corrupt("a directory has an empty page");
  return { first, ...tree };
}

export function outOfOrder(): VarveError {
  return corrupt("a directory is out of order");
}

function checkOrder(names: readonly Name[]): void {
  if (names.some((name, i) => i > 0 && name <= (names[i - 1] as Name))) throw outOfOrder();
}

export function decodeDirectoryPage(bytes: Uint8Array, expectedHeight?: number): DirectoryPage {
  const { height, reader } = openPage(bytes, DIRECTORY_FORMAT.tag, expectedHeight);
  if (height === 0) {
    const entries = readItems(reader, readEntry);
    checkOrder(entries.map(({ name }) => name));
    return { height, entries };
  }
  const refs = readItems(reader, readRef);
  checkOrder(refs.map(({ first }) => first));
  return { height, refs };
}

export function firstNameIn(leaf: Uint8Array): Name {
  return openPage(leaf.subarray(0, MAX_NAME_BYTES + 4), DIRECTORY_FORMAT.tag, 0).reader.sized();
}

/** A source that caches recently decoded pages, for work that visits the same directories several times. */
export interface PageSource extends ObjectSource {
  pages?: { get(hash: Hash): DecodedPage | undefined; set(hash: Hash, decoded: DecodedPage): unknown };
}

export interface DecodedPage {
  page: DirectoryPage;
  ref: PageRef;
}

/** The format for a writer whose leaves go straight to the cache, since new pages are the next to be read. */
export function cachingFormat({ pages }: PageSource): PageFormat<Entry, PageRef> {
  if (!pages) return DIRECTORY_FORMAT;
  return {
    ...DIRECTORY_FORMAT,
    leafRef(entries, hash) {
      const ref = DIRECTORY_FORMAT.leafRef(entries, hash);
      pages.set(hash, { page: { height: 0, entries: entries as Entry[] }, ref });
      return ref;
    },
  };
}

async function readPage(objects: PageSource, hash: Hash, height?: number): Promise<DecodedPage> {
  const known = objects.pages?.get(hash);
  if (known && known.page.height === (height ?? known.page.height)) return known;
  const page = decodeDirectoryPage(await objects.get(hash), height);
  const decoded = { page, ref: refOf(page, hash) };
  objects.pages?.set(hash, decoded);
  return decoded;
}

/** A leaf page of a directory. `entries` is set only if the page had to be read to find the leaf. */
export interface Leaf {
  ref: PageRef;
  entries?: Entry[];
}

function sameTotals(a: Tree, b: Tree): boolean {
  return a.entries === b.entries && a.files === b.files && a.bytes === b.bytes;
}

/**
 * Checks a page against the totals in its parent, so that no walk can visit more entries than the root declares.
 */
export function checkTotals(found: Tree, expected: Tree): void {
  if (!sameTotals(found, expected)) throw corrupt("a directory's totals are wrong");
}

export function refOf(page: DirectoryPage, hash: Hash): PageRef {
  return page.refs ? DIRECTORY_FORMAT.branchRef(page.refs, hash) : DIRECTORY_FORMAT.leafRef(page.entries, hash);
}

/** The tree with this top page, for a caller that has only the hash. */
export async function treeAt(objects: ObjectSource, hash: Hash): Promise<Tree> {
  return hash === EMPTY_TREE.hash ? EMPTY_TREE : (await readPage(objects, hash)).ref;
}

async function readChecked(objects: ObjectSource, expected: Tree, height?: number): Promise<DecodedPage> {
  const decoded = await readPage(objects, expected.hash, height);
  checkTotals(decoded.ref, expected);
  return decoded;
}

/** Lists the leaves of a directory in order. This reads only its branch pages, about one page in 64. */
export async function leavesOf(objects: ObjectSource, tree: Tree): Promise<Leaf[]> {
  if (tree.entries === 0) return [];
  const { page: top, ref } = await readChecked(objects, tree);
  if (!top.refs) return [{ ref, entries: top.entries }];
  let refs = top.refs;
  for (let height = top.height - 1; height > 0; height--) {
    const below: PageRef[] = [];
    for (const branch of refs) below.push(...((await readChecked(objects, branch, height)).page.refs as PageRef[]));
    checkOrder(below.map(({ first }) => first));
    refs = below;
  }
  return refs.map((leaf) => ({ ref: leaf }));
}

/** The entries of some leaves of one directory. */
export async function entriesOf(objects: ObjectSource, leaves: readonly Leaf[]): Promise<Entry[]> {
  const all: Entry[] = [];
  for (const { ref, entries: known } of leaves) {
    const entries = known ?? ((await readChecked(objects, ref, 0)).page as { entries: Entry[] }).entries;
    if (entries[0]?.name !== ref.first || ref.first <= (all.at(-1)?.name ?? "")) throw outOfOrder();
    all.push(...entries);
  }
  return all;
}

export async function readDirectory(objects: ObjectSource, tree: Tree): Promise<Entry[]> {
  return entriesOf(objects, await leavesOf(objects, tree));
}

async function findEntry(objects: ObjectSource, tree: Tree, name: Name): Promise<Entry | undefined> {
  if (tree.entries === 0) return undefined;
  let { page } = await readPage(objects, tree.hash);
  while (page.refs) {
    const ref: PageRef | undefined = page.refs.findLast(({ first }) => first <= name);
    if (!ref) return undefined;
    ({ page } = await readPage(objects, ref.hash, page.height - 1));
  }
  return page.entries.find((entry) => entry.name === name);
}

/** Finds the entry at a path. The cost depends on the path's depth, not on the number of ancestor snapshots. */
export async function lookup(objects: ObjectSource, root: Tree, path: Path): Promise<Entry | undefined> {
  let entry: Entry | undefined = directoryEntry(ROOT, PLAIN_DIRECTORY, root);
  for (const name of namesOf(path)) entry = await findEntry(objects, treeOf(entry), name);
  return entry;
}
