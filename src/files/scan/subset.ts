/** A driver that knows which paths may have changed can limit a scan to that subset. */

import { entriesOf, leavesOf } from "../../layers/directory.js";
import { type Name, namesOf, type Path } from "../../layers/encoding/paths.js";
import type { Entry, Tree } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";

/**
 * Maps each name that may differ from the stored tree to the subset below it, or to undefined if everything below
 * may differ. All other names are as stored.
 */
export type PathSubset = Map<Name, PathSubset | undefined>;

/**
 * Adds a path to a subset, and if `isWhole` all below it. For a path deeper than `maxDepth`, its whole ancestor at
 * that depth is added.
 */
export function addToSubset(root: PathSubset, path: Path, maxDepth: number, isWhole = true): void {
  const names = namesOf(path);
  let subset: PathSubset | undefined = root;
  for (const [depth, name] of names.entries()) {
    if (!subset) return;
    if (depth === maxDepth - 1 || (isWhole && depth === names.length - 1)) subset.set(name, undefined);
    else if (!subset.has(name)) subset.set(name, new Map());
    subset = subset.get(name);
  }
}

/** Returns what the subset has below a path: null if it lacks the path, and undefined if it has all below it. */
export function subsetAt(root: PathSubset, path: Path): PathSubset | undefined | null {
  let subset: PathSubset | undefined = root;
  for (const name of namesOf(path)) {
    if (subset && !subset.has(name)) return null;
    subset = subset?.get(name);
  }
  return subset;
}

/** Looks up names in a stored directory, reading only the pages that can hold them. */
export async function entriesNamed(
  objects: ObjectSource,
  tree: Tree,
  names: Iterable<Name>,
): Promise<Map<Name, Entry>> {
  const wanted = new Set(names);
  if (wanted.size === 0) return new Map();
  const sorted = [...wanted].sort();
  const leaves = await leavesOf(objects, tree);
  let next = 0;
  const holding = leaves.filter((_leaf, index) => {
    const [first, bound] = [next, leaves[index + 1]?.ref.first];
    while (next < sorted.length && (bound === undefined || (sorted[next] as Name) < bound)) next++;
    return next > first;
  });
  const entries = await entriesOf(objects, holding);
  return new Map(entries.filter(({ name }) => wanted.has(name)).map((entry) => [entry.name, entry]));
}
