/** Plans a checkout. It only reads trees, so a dry run uses the same code. */
import type { KeptPath } from "../../api/workspaces.js";
import { applyLayer } from "../../layers/apply.js";
import { bothDirectories, compareDirectories, type Difference, walkTree } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { ancestorsOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import { EMPTY_TREE, type Entry, type Tree, treeOf } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import type { ObjectSink, ObjectSource } from "../../layers/packs/object.js";
import type { LeftOutReason } from "../scan/index-file.js";

/** The paths that no snapshot could restore, and that a checkout therefore must not delete or overwrite. */
export interface Protection {
  /** On disk, but not in the live tree. */
  onDisk: ReadonlyMap<Path, LeftOutReason>;
  /**
   * Why the target's rules would have left out a path of the live tree. Absent if the target covers all that the
   * live tree does.
   */
  inTarget?: (path: Path, entry: Entry) => LeftOutReason | undefined;
}

export interface CheckoutPlan {
  /** Entries to add, replace or remove as a whole, by renaming. */
  moves: Difference[];
  /** Directories that stay and get the metadata of `after`, children first. */
  directories: Difference[];
  kept: [Path, KeptPath["reason"]][];
}

export async function planCheckout(
  objects: ObjectSource,
  live: Tree,
  goal: Tree,
  { onDisk, inTarget }: Protection,
): Promise<CheckoutPlan> {
  const plan: CheckoutPlan = { moves: [], directories: [], kept: [] };
  const aboveLeftOut = ancestorsOf(onDisk.keys());

  async function containsKeptPaths(path: Path, tree: Tree): Promise<boolean> {
    if (aboveLeftOut.has(path)) return true;
    if (!inTarget) return false;
    for await (const below of walkTree(objects, tree, path)) if (inTarget(below.path, below.after)) return true;
    return false;
  }

  async function visit(directory: Path, from: Tree, to: Tree): Promise<void> {
    for (const difference of await compareDirectories(objects, directory, from, to)) {
      const { path, before, after } = difference;
      const isCovered = after !== undefined && (after.type === "directory") === (before?.type === "directory");
      const reason = onDisk.get(path) ?? (before && !isCovered ? inTarget?.(path, before) : undefined);
      if (reason) {
        plan.kept.push([path, reason]);
      } else if (bothDirectories(difference)) {
        await visit(path, treeOf(before), treeOf(after));
        plan.directories.push(difference);
      } else if (before?.type === "directory" && (await containsKeptPaths(path, before.tree))) {
        await visit(path, before.tree, EMPTY_TREE);
        plan.kept.push([path, "holds-kept-paths"]);
      } else {
        plan.moves.push(difference);
      }
    }
  }

  await visit(ROOT, live, goal);
  return plan;
}

/** Returns the live tree with `paths` taken from the target, along with any parent directories that they need. */
export async function graft(
  objects: ObjectSource & ObjectSink,
  live: Tree,
  target: Tree,
  paths: readonly Path[],
): Promise<Tree> {
  if (paths.includes(ROOT)) return target;
  const layer = new Layer();
  const chosen = new Set(paths);
  for (const path of chosen) {
    const above = [...ancestorsOf([path])].filter((ancestor) => ancestor !== ROOT);
    if (above.some((ancestor) => chosen.has(ancestor))) continue;
    const entry = await lookup(objects, target, path);
    if (!entry && (await lookup(objects, live, parentOf(path)))?.type !== "directory") continue;
    layer.set(path, entry ?? null);
    for (const ancestor of above) {
      if ((await lookup(objects, live, ancestor))?.type !== "directory")
        layer.at(ancestor).metadata = await lookup(objects, target, ancestor);
    }
  }
  return applyLayer(objects, live, layer);
}
