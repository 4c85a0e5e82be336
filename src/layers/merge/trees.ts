/** The three-way merge of trees. It reads only where `theirs` differs from the base, and changes nothing that exists. */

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
  /** Their changes elsewhere are left out. */
  scope: Scope;
  /** Whether a side's tree does not cover a path, so that it says nothing by lacking it. */
  leavesOut: Record<"ours" | "theirs", (path: Path, entry: Entry) => boolean>;
  /** Our directories that hold something which our tree does not cover. */
  aboveLeftOut: ReadonlySet<Path>;
}

export interface Merged {
  /** With "fail", conflicts are left as "ours" would leave them. */
  tree: Tree;
  conflicts: Conflict[];
  /** What they changed where our tree does not reach. */
  leftOut: Path[];
  /** What the base has where their tree does not reach. */
  hidden: Path[];
  /** The files that took a change along to a new path, with their old paths. */
  renamed: Map<Path, Path>;
}

type Slot = Entry | undefined;

const isDirectory = (entry: Slot): boolean => entry?.type === "directory";
const isLeaf = (entry: Slot): boolean => entry !== undefined && entry.type !== "directory";

class TreeMerge {
  readonly entries: EntryMerge;
  readonly leftOut: Path[] = [];
  readonly hidden: Path[] = [];
  readonly renamed = new Map<Path, Path>();
  /** Files that stay although they have deleted them. */
  #staying = new Scope([]);
  readonly #objects: ObjectSource & ObjectSink;
  readonly #rules: MergeRules;

  constructor(objects: ObjectSource & ObjectSink, rules: MergeRules) {
    this.#objects = objects;
    this.#rules = rules;
    this.entries = new EntryMerge(rules);
  }

  /** `isGone` if they have deleted the directory itself, and with it all that their rules would have left out. */
  async trees(path: Path, depth: number, { base, ours, theirs }: ThreeSides<Tree>, isGone = false): Promise<Tree> {
    if (depth > MAX_DEPTH) throw tooDeep(path);
    const { scope, leavesOut } = this.#rules;
    const layer = new Layer();
    for (const { path: at, before, after } of await compareDirectories(this.#objects, path, base, theirs)) {
      if (!scope.touches(at) || this.#staying.includes(at)) continue;
      if (before && !after && !isGone && leavesOut.theirs(at, before)) {
        this.hidden.push(at);
        continue;
      }
      const own = await lookup(this.#objects, ours, nameOf(at));
      if (!own && leavesOut.ours(at, (after ?? before) as Entry)) {
        if (await this.#differ(at, before, after)) this.leftOut.push(at);
        continue;
      }
      const entry = await this.#slot(at, depth + 1, { base: before, ours: own, theirs: after });
      if (entry && own ? !sameEntry(entry, own) : entry !== own) layer.set(nameOf(at), entry ?? null);
    }
    return applyLayer(this.#objects, ours, layer);
  }

  /** Whether anything but times has changed at or below a path. */
  async #differ(path: Path, a: Slot, b: Slot, scope?: Scope): Promise<boolean> {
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

  async #slot(path: Path, depth: number, sides: ThreeSides<Slot>): Promise<Slot> {
    const { scope } = this.#rules;
    const { base, ours } = sides;
    // Above the chosen paths, only directories count.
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

  /** A directory that one side has deleted stays for what the other has put in it. */
  async #directory(path: Path, depth: number, { base, ours, theirs }: ThreeSides<Slot>): Promise<Slot> {
    if (!base && !theirs) return ours;
    const isChosen = this.#rules.scope.includes(path);
    const isWhole = isChosen && !this.#staying.touches(path);
    if (isWhole && !theirs && treeOf(base).hash === treeOf(ours).hash) return undefined;
    const trees = { base: treeOf(base), ours: treeOf(ours), theirs: treeOf(theirs) };
    const tree = await this.trees(path, depth, trees, !theirs);
    const stays = isChosen ? theirs && (ours || !base) : ours;
    if (tree.entries === 0 && !stays) return undefined;
    const metadata =
      ours && theirs && isChosen ? this.entries.metadata(path, base, ours, theirs) : (ours ?? theirs);
    return directoryEntry(nameOf(path), metadata as Entry, tree);
  }

  /** A file that they have renamed to a path which we leave out would be nowhere. */
  async keepStranded({ base, ours, theirs }: ThreeSides<Tree>): Promise<void> {
    const [objects, { scope, leavesOut }] = [this.#objects, this.#rules];
    const staying: Path[] = [];
    for (const [from, to] of await findRenames(objects, base, theirs, leavesOut.theirs)) {
      const own = scope.includes(from) && scope.includes(to) ? await lookup(objects, ours, from) : undefined;
      if (own?.type === "file" && leavesOut.ours(to, own) && this.entries.conflict(from, "excluded") === "ours")
        staying.push(from);
    }
    this.#staying = new Scope(staying);
  }

  /** Whether a side has nothing in the way of a file's new path, but that file itself. */
  async #hasRoom(side: Tree, from: Path, to: Path): Promise<boolean> {
    for (const above of ancestorsOf([to]))
      if (above !== from && isLeaf(await lookup(this.#objects, side, above))) return false;
    return true;
  }

  /** Moves each change of a file to where the other side has renamed that. The rest of the merge then goes by path. */
  async followRenames(trees: ThreeSides<Tree>): Promise<ThreeSides<Tree>> {
    const [objects, { scope, leavesOut, onConflict }] = [this.#objects, this.#rules];
    const renames = {
      ours: await findRenames(objects, trees.base, trees.ours, leavesOut.ours),
      theirs: await findRenames(objects, trees.base, trees.theirs, leavesOut.theirs),
    };
    const layers = { ours: new Layer(), theirs: new Layer() };
    for (const from of new Set([...renames.ours.keys(), ...renames.theirs.keys()])) {
      const renamedTo = { ours: renames.ours.get(from), theirs: renames.theirs.get(from) };
      const [mover, other] = renamedTo.theirs ? (["theirs", "ours"] as const) : (["ours", "theirs"] as const);
      const to = renamedTo[mover] as Path;
      if (!scope.includes(from) || (mover === "theirs" && !scope.includes(to))) continue;
      const base = (await lookup(objects, trees.base, from)) as Entry;
      const atOldPath = await lookup(objects, trees[other], from);
      const stayed = isLeaf(atOldPath) ? atOldPath : undefined;
      const arrived = await lookup(objects, trees[other], to);
      if (renamedTo[other] ? renamedTo[other] !== to : !stayed && !arrived) {
        if (leavesOut[other](from, base)) continue;
        const side = this.entries.conflict(from, "renamed", mover);
        const resolution = onConflict === "markers" ? onConflict : side;
        Object.assign(this.entries.conflicts.at(-1) as Conflict, { renamedTo, resolution });
        const loser = side === "ours" ? "theirs" : "ours";
        if (renamedTo[loser] && onConflict !== "markers") layers[loser].set(renamedTo[loser], null);
        continue;
      }
      const changed = stayed ?? arrived;
      if (changed?.type !== "file" || (stayed && (arrived || isUnchanged(base, stayed)))) continue;
      // Otherwise the change would be moved to a path that does not take it.
      if (stayed && (leavesOut.ours(to, changed) || !(await this.#hasRoom(trees[other], from, to)))) continue;
      const moved = (await lookup(objects, trees[mover], to)) as Entry;
      const sides = { base, ours: changed, theirs: changed, [mover]: moved };
      const entry = { ...((await this.entries.entry(to, sides)) as Entry), name: nameOf(to) };
      layers[mover].set(to, entry);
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
  await merge.keepStranded(trees);
  const aligned = (await needsRenames(objects, trees)) ? await merge.followRenames(trees) : trees;
  const tree = await assignInodes(objects, trees.ours, await merge.trees(ROOT, 0, aligned), rules.now);
  const conflicts = merge.entries.conflicts.sort((a, b) => comparePaths(a.path, b.path));
  return { tree, conflicts, leftOut: merge.leftOut, hidden: merge.hidden, renamed: merge.renamed };
}
