import { join, MAX_DEPTH, type Name, type Path, ROOT, tooDeep } from "../encoding/paths.js";
import type { ObjectSink, ObjectSource } from "../objects/object.js";
import { DIRECTORY_FORMAT, entriesOf, leavesOf } from "./directory.js";
import { directoryEntry, EMPTY_TREE, type Entry, PLAIN_DIRECTORY, type Tree, treeOf } from "./entry.js";
import { type Edit, Layer } from "./layer.js";
import { excessIn, overLimit } from "./limits.js";
import { PageBuilder } from "./pages.js";

/** Told of each directory that the layer names, bottom up, with the entries that it was given (null: deleted). */
type DirectoryObserver = (path: Path, tree: Tree, edited: ReadonlyMap<Name, Entry | null>) => void;

/** The tree that a layer makes of `base`. Only the pages on changed paths are read and written. */
export function applyLayer(
  objects: ObjectSource & ObjectSink,
  base: Tree,
  layer: Layer,
  observe?: DirectoryObserver,
): Promise<Tree> {
  async function resolve(
    path: Path,
    depth: number,
    name: Name,
    edit: Layer,
    old: Entry | undefined,
  ): Promise<Entry> {
    const metadata = edit.metadata ?? (old?.type === "directory" ? old : PLAIN_DIRECTORY);
    return directoryEntry(name, metadata, await rewrite(join(path, name), depth + 1, treeOf(old), edit));
  }

  async function rewrite(path: Path, depth: number, tree: Tree, layer: Layer): Promise<Tree> {
    const [edits, { opaque }] = [layer.edits(), layer];
    if (edits.size === 0 && !opaque) return tree;
    if (depth >= MAX_DEPTH && edits.size > 0) throw tooDeep(path);
    const names = [...edits.keys()].sort();
    const edited = new Map<Name, Entry | null>();
    const pages = new PageBuilder(DIRECTORY_FORMAT, objects);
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
        const entry = edit instanceof Layer ? await resolve(path, depth, name, edit, old) : edit;
        const excess = entry && excessIn(entry);
        if (excess) throw overLimit(join(path, name), excess);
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

    const { hash, entries, files, bytes } = (await pages.finish()) ?? EMPTY_TREE;
    const result = { hash, entries, files, bytes };
    observe?.(path, result, edited);
    return result;
  }

  return rewrite(ROOT, 0, base, layer);
}
