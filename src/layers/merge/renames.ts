/** Finds the files that one side of a merge has renamed without changing their bytes. */

import { compareDirectories, type Difference, diffTrees } from "../diff.js";
import { lookup } from "../directory.js";
import { namesOf, type Path } from "../encoding/paths.js";
import { type Entry, type Tree, treeOf } from "../entry.js";
import type { ObjectSource } from "../packs/object.js";
import { isUnchanged, type ThreeSides } from "./entries.js";

/** Renames matter only if one side lacks a file that the other has changed or removed, which is rare. */
export async function needsRenames(
  objects: ObjectSource,
  { base, ours, theirs }: ThreeSides<Tree>,
): Promise<boolean> {
  if (base.hash === ours.hash || base.entries === 0) return false;
  for (const { before, after } of await compareDirectories(objects, "" as Path, base, theirs)) {
    if (!before || isUnchanged(before, after)) continue;
    const own = await lookup(objects, ours, before.name);
    if (isUnchanged(before, own)) continue;
    if (before.type === "file" && (own?.type !== "file" || after?.type !== "file")) return true;
    if (await needsRenames(objects, { base: treeOf(before), ours: treeOf(own), theirs: treeOf(after) }))
      return true;
  }
  return false;
}

type Candidates = [from: Path[], to: Path[]];

function add(groups: Map<string, Candidates>, key: string, side: 0 | 1, path: Path): void {
  if (!groups.has(key)) groups.set(key, [[], []]);
  groups.get(key)?.[side].push(path);
}

/** Pairs identical files by the last components of their paths. Files that stay ambiguous are not paired. */
function* pairs([from, to]: Candidates, depth = 1): Generator<[Path, Path]> {
  if (from.length === 1 && to.length === 1) yield [from[0] as Path, to[0] as Path];
  else if (from.length > 0 && to.length > 0) {
    const groups = new Map<string, Candidates>();
    for (const path of from) add(groups, namesOf(path).at(-depth) ?? "", 0, path);
    for (const path of to) add(groups, namesOf(path).at(-depth) ?? "", 1, path);
    for (const group of groups.values()) yield* pairs(group, depth + 1);
  }
}

/** Maps old paths to new paths. `isLeftOut` identifies paths that the side lacks but did not delete. */
export async function findRenames(
  objects: ObjectSource,
  base: Tree,
  side: Tree,
  isLeftOut: (path: Path, entry: Entry) => unknown,
): Promise<Map<Path, Path>> {
  const groups = new Map<string, Candidates>();
  const descend = ({ path, before, after }: Difference): boolean => !before || !!after || !isLeftOut(path, before);
  for await (const difference of diffTrees(objects, base, side, { descend })) {
    const { path, before, after } = difference;
    const [isDeleted, isAdded] = [
      before?.type === "file" && after?.type !== "file",
      after?.type === "file" && !before,
    ];
    const file = isDeleted ? before : isAdded ? after : undefined;
    // Empty files all look the same, so they are never treated as renames.
    if (file?.type === "file" && file.size > 0 && descend(difference))
      add(groups, `${file.listed}${file.hash}`, isDeleted ? 0 : 1, path);
  }
  return new Map([...groups.values()].flatMap((group) => [...pairs(group)]));
}
