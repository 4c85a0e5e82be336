/**
 * The three-way merge of trees. It reads only where `theirs` differs from the base, and modifies no existing tree.
 */

import { applyLayer } from "../apply.js";
import { bothDirectories, compareDirectories, diffTrees } from "../diff.js";
import { lookup } from "../directory.js";
import {
  ancestorsOf,
  comparePaths,
  MAX_DEPTH,
  nameOf,
  type Path,
  ROOT,
  Scope,
  tooDeep,
} from "../encoding/paths.js";
import { directoryEntry, type Entry, sameEntry, type Tree, treeOf } from "../entry.js";
import { Layer } from "../layer.js";
import type { ObjectSink, ObjectSource } from "../packs/object.js";
import { type Conflict, EntryMerge, type EntryRules, isUnchanged, sameAccess, type ThreeSides } from "./entries.js";
import { assignInodes } from "./inodes.js";
import { findRenames, needsRenames } from "./renames.js";

export interface MergeRules extends EntryRules {
  /** Changes in `theirs` outside this scope are ignored. */
  scope: Scope;
  /** Whether a side leaves a path out, in which case the path's absence from that side is not a deletion. */
  leavesOut: Record<"ours" | "theirs", (path: Path, entry: Entry) => boolean>;
  /** The directories in `ours` that contain a left-out path. */
  aboveLeftOut: ReadonlySet<Path>;
}

export interface Merged {
  /** With "fail", conflicts are left as "ours" would leave them. */
  tree: Tree;
  conflicts: Conflict[];
  /** The paths that `theirs` changed but `ours` leaves out. */
  leftOut: Path[];
  /** The paths that the base has but `theirs` leaves out. */
  hidden: Path[];
  /** Maps the new path to the old path for each file that was both renamed and changed. */
  renamed: Map<Path, Path>;
}

type MaybeEntry = Entry | undefined;

const isDirectory = (entry: MaybeEntry): boolean => entry?.type === "directory";
const isLeaf = (entry: MaybeEntry): boolean => entry !== undefined && entry.type !== "directory";

class TreeMerge {
  readonly entries: EntryMerge;
  readonly leftOut: Path[] = [];
  readonly hidden: Path[] = [];
  readonly renamed = new Map<Path, Path>();
  /** Files that are kept although `theirs` no longer has them. */
  #kept = new Scope([]);
  readonly #objects: ObjectSource & ObjectSink;
  readonly #rules: MergeRules;

  constructor(objects: ObjectSource & ObjectSink, rules: MergeRules) {
    this.#objects = objects;
    this.#rules = rules;
    this.entries = new EntryMerge(rules);
  }

  /** `isGone` means that `theirs` deleted the directory itself, which also deletes any left-out paths in it. */
  async trees(path: Path, depth: number, { base, ours, theirs }: ThreeSides<Tree>, isGone = false): Promise<Tree> {
    if (depth > MAX_DEPTH) throw tooDeep(path);
    const { scope, leavesOut } = this.#rules;
    const layer = new Layer();
    for (const { path: at, before, after } of await compareDirectories(this.#objects, path, base, theirs)) {
      if (!scope.touches(at) || this.#kept.includes(at)) continue;
      if (before && !after && !isGone && leavesOut.theirs(at, before)) {
        this.hidden.push(at);
        continue;
      }
      const own = await lookup(this.#objects, ours, nameOf(at));
      if (!own && leavesOut.ours(at, (after ?? before) as Entry)) {
        if (await this.#differ(at, before, after)) this.leftOut.push(at);
        continue;
      }
      const entry = await this.#mergePath(at, depth + 1, { base: before, ours: own, theirs: after });
      if (entry && own ? !sameEntry(entry, own) : entry !== own) layer.set(nameOf(at), entry ?? null);
    }
    return applyLayer(this.#objects, ours, layer);
  }

  /** Whether anything but times has changed at or below a path. */
  async #differ(path: Path, a: MaybeEntry, b: MaybeEntry, scope?: Scope): Promise<boolean> {
    if (a?.type !== "directory" || b?.type !== "directory") return !isUnchanged(a, b);
    if (!sameAccess(a, b)) return true;
    for await (const difference of diffTrees(this.#objects, a.tree, b.tree, { under: path })) {
      const { before, after } = difference;
      if (scope && !scope.touches(difference.path)) continue;
      if (!(bothDirectories(difference) ? sameAccess(before as Entry, after as Entry) : isUnchanged(before, after)))
        return true;
    }
    return false;
  }

  async #mergePath(path: Path, depth: number, sides: ThreeSides<MaybeEntry>): Promise<MaybeEntry> {
    const { scope } = this.#rules;
    const { base, ours } = sides;
    // A path outside the scope matters only as a parent directory of paths inside it.
    const theirs = scope.includes(path) || isDirectory(sides.theirs) ? sides.theirs : undefined;
    if (!scope.includes(path) && !isDirectory(base) && !theirs) return ours;
    if (!isDirectory(ours) && !isDirectory(theirs)) {
      if (isDirectory(base) && !theirs) return ours;
      return this.entries.entry(path, { base: isDirectory(base) ? undefined : base, ours, theirs });
    }
    if (!isLeaf(ours) && !isLeaf(theirs))
      return this.#directory(path, depth, { base: isDirectory(base) ? base : undefined, ours, theirs });

    // One side has a directory, and the other something else.
    if (!(await this.#differ(path, base, theirs, scope))) return ours;
    if (isDirectory(ours) && this.#rules.aboveLeftOut.has(path)) {
      this.entries.conflicts.push({ path, reason: "excluded", resolution: "ours" });
      this.leftOut.push(path);
      return ours;
    }
    const isTaken = !(await this.#differ(path, base, ours)) || this.entries.conflict(path, "type") === "theirs";
    if (!isTaken) return ours;
    if (isLeaf(theirs)) return theirs;
    return (await this.#directory(path, depth, { base: undefined, ours: undefined, theirs })) ?? ours;
  }

  /** A directory that one side deleted is kept if the other side has added or changed something in it. */
  async #directory(path: Path, depth: number, { base, ours, theirs }: ThreeSides<MaybeEntry>): Promise<MaybeEntry> {
    if (!base && !theirs) return ours;
    const isChosen = this.#rules.scope.includes(path);
    const isWhole = isChosen && !this.#kept.touches(path);
    if (isWhole && !theirs && treeOf(base).hash === treeOf(ours).hash) return undefined;
    const trees = { base: treeOf(base), ours: treeOf(ours), theirs: treeOf(theirs) };
    const tree = await this.trees(path, depth, trees, !theirs);
    const stays = isChosen ? theirs && (ours || !base) : ours;
    if (tree.entries === 0 && !stays) return undefined;
    const metadata =
      ours && theirs && isChosen ? this.entries.metadata(path, base, ours, theirs) : (ours ?? theirs);
    return directoryEntry(nameOf(path), metadata as Entry, tree);
  }

  /**
   * Reports a conflict for each file that `theirs` renamed to a path that `ours` leaves out, since the merge would
   * lose the file. If `ours` wins, the file keeps its old path.
   */
  async keepRenamedToLeftOut({ base, ours, theirs }: ThreeSides<Tree>): Promise<void> {
    const [objects, { scope, leavesOut }] = [this.#objects, this.#rules];
    const kept: Path[] = [];
    for (const [from, to] of await findRenames(objects, base, theirs, leavesOut.theirs)) {
      const own = scope.includes(from) && scope.includes(to) ? await lookup(objects, ours, from) : undefined;
      if (own?.type === "file" && leavesOut.ours(to, own) && this.entries.conflict(from, "excluded") === "ours")
        kept.push(from);
    }
    this.#kept = new Scope(kept);
  }

  /** Whether no ancestor of `to` is a non-directory in this side, other than the renamed file itself. */
  async #canMoveTo(side: Tree, from: Path, to: Path): Promise<boolean> {
    for (const above of ancestorsOf([to]))
      if (above !== from && isLeaf(await lookup(this.#objects, side, above))) return false;
    return true;
  }

  /**
   * Moves each change to a file to the path to which the other side renamed it. The rest of the merge goes by path.
   */
  async followRenames(trees: ThreeSides<Tree>): Promise<ThreeSides<Tree>> {
    const [objects, { scope, leavesOut, onConflict }] = [this.#objects, this.#rules];
    const renames = {
      ours: await findRenames(objects, trees.base, trees.ours, leavesOut.ours),
      theirs: await findRenames(objects, trees.base, trees.theirs, leavesOut.theirs),
    };
    const layers = { ours: new Layer(), theirs: new Layer() };
    for (const from of new Set([...renames.ours.keys(), ...renames.theirs.keys()])) {
      const renamedTo = { ours: renames.ours.get(from), theirs: renames.theirs.get(from) };
      const [renamer, other] = renamedTo.theirs ? (["theirs", "ours"] as const) : (["ours", "theirs"] as const);
      const to = renamedTo[renamer] as Path;
      if (!scope.includes(from) || (renamer === "theirs" && !scope.includes(to))) continue;
      const base = (await lookup(objects, trees.base, from)) as Entry;
      const atOldPath = await lookup(objects, trees[other], from);
      const stayed = isLeaf(atOldPath) ? atOldPath : undefined;
      const arrived = await lookup(objects, trees[other], to);
      if (renamedTo[other] ? renamedTo[other] !== to : !stayed && !arrived) {
        if (leavesOut[other](from, base)) continue;
        const side = this.entries.conflict(from, "renamed", renamer);
        const resolution = onConflict === "markers" ? onConflict : side;
        Object.assign(this.entries.conflicts.at(-1) as Conflict, { renamedTo, resolution });
        const loser = side === "ours" ? "theirs" : "ours";
        if (renamedTo[loser] && onConflict !== "markers") layers[loser].set(renamedTo[loser], null);
        continue;
      }
      const changed = stayed ?? arrived;
      if (changed?.type !== "file" || (stayed && (arrived || isUnchanged(base, stayed)))) continue;
      // Do not move a change to a path that is left out, or that has a non-directory as an ancestor.
      if (stayed && (leavesOut.ours(to, changed) || !(await this.#canMoveTo(trees[other], from, to)))) continue;
      const moved = (await lookup(objects, trees[renamer], to)) as Entry;
      const sides = { base, ours: changed, theirs: changed, [renamer]: moved };
      const entry = { ...((await this.entries.entry(to, sides)) as Entry), name: nameOf(to) };
      layers[renamer].set(to, entry);
      if (stayed) layers[other].set(from, base);
      else layers[other].set(to, entry);
      this.renamed.set(to, from);
    }
    return {
      base: trees.base,
      ours: await applyLayer(objects, trees.ours, layers.ours),
      theirs: await applyLayer(objects, trees.theirs, layers.theirs),
    };
  }
}

/** `ours`, with what `theirs` has changed since `base`. */
export async function mergeTrees(
  objects: ObjectSource & ObjectSink,
  trees: ThreeSides<Tree>,
  rules: MergeRules,
): Promise<Merged> {
  const merge = new TreeMerge(objects, rules);
  await merge.keepRenamedToLeftOut(trees);
  const aligned = (await needsRenames(objects, trees)) ? await merge.followRenames(trees) : trees;
  const tree = await assignInodes(objects, trees.ours, await merge.trees(ROOT, 0, aligned), rules.now);
  const conflicts = merge.entries.conflicts.sort((a, b) => comparePaths(a.path, b.path));
  return { tree, conflicts, leftOut: merge.leftOut, hidden: merge.hidden, renamed: merge.renamed };
}
