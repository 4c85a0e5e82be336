import { cachingFormat, entriesOf, leavesOf, type PageRef } from "./directory.js";
import { join, MAX_DEPTH, type Name, type Path, ROOT, tooDeep } from "./encoding/paths.js";
import { directoryEntry, EMPTY_TREE, type Entry, PLAIN_DIRECTORY, type Tree, treeOf } from "./entry.js";
import { encodeEntries } from "./entry-codec.js";
import { type Edit, Layer } from "./layer.js";
import { excessIn, overLimit } from "./limits.js";
import type { ObjectSink, ObjectSource } from "./packs/object.js";
import { PageBuilder } from "./pages.js";

/**
 * Called for each directory in the layer, bottom up, with its edited entries (null means deleted). Files that were
 * added with `addEncoded` may be missing from `edited`.
 */
type DirectoryObserver = (path: Path, tree: Tree, edited: ReadonlyMap<Name, Entry | null>, layer: Layer) => void;

const LEVELS_PER_STACK = 64;

export interface LeafSink {
  /**
   * Stores the leaf pages of a whole directory, given its encoded entries in any order. If two entries have the
   * same name, the later one wins. Nothing is stored if any limit is exceeded.
   */
  putLeaves(entries: readonly Uint8Array[]): Promise<PageRef[]>;
}

/** Applies a layer to `base`, and returns the new tree. Only the pages on changed paths are read and written. */
export function applyLayer(
  objects: ObjectSource & ObjectSink & Partial<LeafSink>,
  base: Tree,
  layer: Layer,
  observe?: DirectoryObserver,
): Promise<Tree> {
  const format = cachingFormat(objects);

  async function resolve(path: Path, depth: number, name: Name, edit: Layer, old?: Entry): Promise<Entry> {
    // Without this, new directories recurse with no await between them, and a deep tree overflows the stack.
    if (depth % LEVELS_PER_STACK === 0) await Promise.resolve();
    const metadata = edit.metadata ?? (old?.type === "directory" ? old : PLAIN_DIRECTORY);
    return directoryEntry(name, metadata, await rewrite(join(path, name), depth + 1, treeOf(old), edit));
  }

  function checked<Each extends Entry | null>(path: Path, entry: Each): Each {
    const excess = entry && excessIn(entry);
    if (excess) throw overLimit(join(path, entry.name), excess);
    return entry;
  }

  async function finish(
    path: Path,
    pages: PageBuilder<Entry, PageRef>,
    edited: Map<Name, Entry | null>,
    layer: Layer,
  ): Promise<Tree> {
    const { hash, entries, files, bytes } = (await pages.finish()) ?? EMPTY_TREE;
    const result = { hash, entries, files, bytes };
    observe?.(path, result, edited, layer);
    return result;
  }

  /**
   * Builds a new directory without decoding its files, which would be most of the work for a first snapshot's tree.
   */
  async function create(path: Path, depth: number, layer: Layer, sink: LeafSink): Promise<Tree | undefined> {
    const { edits, encoded } = layer.parts();
    const edited = new Map<Name, Entry>();
    for (const [name, edit] of edits)
      if (edit)
        edited.set(name, checked(path, edit instanceof Layer ? await resolve(path, depth, name, edit) : edit));
    const leaves = await sink.putLeaves(edited.size > 0 ? [encodeEntries(edited.values()), ...encoded] : encoded);
    const pages = new PageBuilder(format, objects);
    for (const leaf of leaves) await pages.addLeaf(leaf);
    return leaves.length > 0 ? finish(path, pages, edited, layer) : undefined;
  }

  async function rewrite(path: Path, depth: number, tree: Tree, layer: Layer): Promise<Tree> {
    const isNew = tree.entries === 0 && depth < MAX_DEPTH && layer.parts().encoded.length > 0;
    const created = isNew && objects.putLeaves && (await create(path, depth, layer, objects as LeafSink));
    if (created) return created;
    const [edits, { opaque }] = [layer.edits(), layer];
    if (edits.size === 0 && !opaque) return tree;
    if (depth >= MAX_DEPTH && edits.size > 0) throw tooDeep(path);
    const names = [...edits.keys()].sort();
    const edited = new Map<Name, Entry | null>();
    const pages = new PageBuilder(format, objects);
    let next = 0;

    /** Merges the edits that sort before `bound` into the entries of one leaf. */
    async function merge(entries: readonly Entry[], bound: Name | undefined): Promise<void> {
      const merged: Entry[] = [];
      let at = 0;
      for (
        let name = names[next];
        name !== undefined && (bound === undefined || name < bound);
        name = names[++next]
      ) {
        for (; at < entries.length && (entries[at] as Entry).name < name; at++) merged.push(entries[at] as Entry);
        const old = entries[at]?.name === name ? entries[at++] : undefined;
        const edit = edits.get(name) as Edit;
        const entry = checked(path, edit instanceof Layer ? await resolve(path, depth, name, edit, old) : edit);
        edited.set(name, entry);
        if (entry) merged.push(entry);
      }
      await pages.add(merged.concat(entries.slice(at)));
    }

    const leaves = await leavesOf(objects, opaque ? EMPTY_TREE : tree);
    for (const [index, leaf] of leaves.entries()) {
      const bound = leaves[index + 1]?.ref.first;
      const name = names[next];
      const untouched = name === undefined || (bound !== undefined && name >= bound);
      if (untouched && pages.betweenLeaves) await pages.addLeaf(leaf.ref);
      else await merge(await entriesOf(objects, [leaf]), bound);
    }
    if (leaves.length === 0) await merge([], undefined);
    return finish(path, pages, edited, layer);
  }

  return rewrite(ROOT, 0, base, layer);
}
