import type { ChangeCounts } from "../api/files.js";
import type { SnapshotStats } from "../api/snapshots.js";
import { failure } from "../errors.js";
import { entriesOf, type Leaf, leavesOf } from "./directory.js";
import { join, MAX_DEPTH, type Path, ROOT, tooDeep, toText } from "./encoding/paths.js";
import {
  bytesOf,
  changedFields,
  EMPTY_TREE,
  type Entry,
  type Roots,
  sameContent,
  sameEntry,
  type Tree,
  treeOf,
} from "./entry.js";
import { type ObjectSource, YIELD_ITEMS } from "./packs/object.js";

/** A path whose entries differ in any way. At least one of `before` and `after` is defined. */
export interface Difference {
  path: Path;
  before: Entry | undefined;
  after: Entry | undefined;
}

/** The differences directly inside the directory at `path`. Pages that the two sides share are not read. */
export async function compareDirectories(
  objects: ObjectSource,
  path: Path,
  a: Tree,
  b: Tree,
): Promise<Difference[]> {
  if (a.hash === b.hash) return [];
  let olds: Entry[];
  let news: Entry[];
  try {
    const left = await leavesOf(objects, a);
    const right = await leavesOf(objects, b);
    olds = await entriesOf(objects, without(left, right));
    news = await entriesOf(objects, without(right, left));
  } catch (error) {
    throw failure(error, "read the directory", toText(path));
  }
  const differences: Difference[] = [];
  for (let i = 0, j = 0, step = 1; i < olds.length || j < news.length; step++) {
    if (step % YIELD_ITEMS === 0) await objects.yieldIfOver?.();
    let before = olds[i];
    let after = news[j];
    if (before && after && before.name < after.name) after = undefined;
    else if (before && after && before.name > after.name) before = undefined;
    if (before) i++;
    if (after) j++;
    if (before && after && sameEntry(before, after)) continue;
    differences.push({ path: join(path, ((before ?? after) as Entry).name), before, after });
  }
  return differences;
}

function without(leaves: readonly Leaf[], others: readonly Leaf[]): Leaf[] {
  const shared = new Set(others.map(({ ref }) => ref.hash));
  return leaves.filter(({ ref }) => !shared.has(ref.hash));
}

interface DiffOptions {
  /** The path of the two trees, which is prefixed to each result. */
  under?: Path;
  /** Whether to look inside a difference. Default: always. */
  descend?: (difference: Difference) => boolean;
}

/** Every difference between two trees, in the order of a walk. Shared subtrees are skipped unread. */
export async function* diffTrees(
  objects: ObjectSource,
  a: Tree,
  b: Tree,
  { under = ROOT, descend }: DiffOptions = {},
): AsyncGenerator<Difference> {
  // A stack, because nested generators would pass each item up through every level.
  const stack = [(await compareDirectories(objects, under, a, b)).reverse()];
  for (let level = stack.at(-1); level; level = stack.at(-1)) {
    const difference = level.pop();
    if (!difference) {
      stack.pop();
      continue;
    }
    if (level.length % YIELD_ITEMS === YIELD_ITEMS - 1) await objects.yieldIfOver?.();
    yield difference;
    const [before, after] = [treeOf(difference.before), treeOf(difference.after)];
    if (before.hash !== after.hash && (descend?.(difference) ?? true)) {
      // An image that was opened without being imported has not been audited, so its depth is unchecked.
      if (stack.length >= MAX_DEPTH) throw tooDeep(difference.path);
      stack.push((await compareDirectories(objects, difference.path, before, after)).reverse());
    }
  }
}

/** Every entry below a tree, as the `after` of a difference from nothing. */
export function walkTree(
  objects: ObjectSource,
  tree: Tree,
  under?: Path,
): AsyncGenerator<Difference & { after: Entry }> {
  return diffTrees(objects, EMPTY_TREE, tree, { under }) as AsyncGenerator<Difference & { after: Entry }>;
}

export function bothDirectories({ before, after }: Difference): boolean {
  return before?.type === "directory" && after?.type === "directory";
}

function addTo(counts: ChangeCounts, difference: Difference): void {
  const { before, after } = difference;
  if (!before) counts.added++;
  else if (!after) counts.deleted++;
  else if (changedFields(before, after).length > 0) counts.modified++;
  if (bothDirectories(difference)) return;
  counts.deleted += treeOf(before).entries;
  counts.added += treeOf(after).entries;
}

/** Counts changes. A directory that is added, deleted or replaced also counts for every entry below it. */
export function countChanges(differences: Iterable<Difference>): ChangeCounts {
  const counts = { added: 0, modified: 0, deleted: 0 };
  for (const difference of differences) addTo(counts, difference);
  return counts;
}

/**
 * Computes a snapshot's stats. An added or deleted directory is counted from its stored totals, so the cost depends
 * only on the size of the change.
 */
export async function measure(objects: ObjectSource, parent: Roots, roots: Roots): Promise<SnapshotStats> {
  const { entries, files, bytes } = roots.files;
  const stats = {
    entries,
    files,
    bytes,
    stateBytes: roots.state.bytes,
    added: 0,
    modified: 0,
    deleted: 0,
    changedBytes: 0,
  };
  for await (const difference of diffTrees(objects, parent.files, roots.files, { descend: bothDirectories })) {
    const { before, after } = difference;
    addTo(stats, difference);
    if (bothDirectories(difference)) continue;
    if (after && !(before && sameContent(before, after))) stats.changedBytes += bytesOf(after);
  }
  return stats;
}
