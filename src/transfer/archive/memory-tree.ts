/** The tree that results from unpacking archives over each other, kept in memory without file contents. */
import type { ImportLimits } from "../../api/images.js";
import { quote, VarveError } from "../../errors.js";
import {
  comparePaths,
  join,
  type Name,
  nameOf,
  namesOf,
  type Path,
  parentOf,
  ROOT,
  toText,
} from "../../layers/encoding/paths.js";
import { bytesOf, directoryEntry, EMPTY_TREE, type Entry, PLAIN_DIRECTORY } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import { isPrivileged } from "../../layers/privileges.js";
import type { TimeSlice } from "../../platform/time-slice.js";
import { checkLimits } from "../limits.js";
import { badMember, type Member, pathOf } from "./member.js";

/** The number of symlinks that Linux follows in one path. */
const MAX_SYMLINKS = 40;
/** Entries stay in memory until the commit, and a small hostile archive must not exhaust the heap with them. */
const MAX_METADATA_BYTES = 1024 * 1024 * 1024;
/** Heap bytes for each item besides its strings, rounded up. A file measures 420 bytes and a directory 820. */
const OVERHEAD = { directory: 1024, other: 512, xattr: 128 };

interface Node {
  /** One object for all the names of an inode. */
  entry: Entry;
  /** The last layer that wrote this entry or anything below it. */
  layer: number;
  children?: Map<Name, Node>;
  /** The last layer that cleared this directory of the entries of lower layers. */
  clearedIn?: number;
  /** The paths of its hard-link group. */
  group?: Set<Path>;
}

const IMPLIED_DIRECTORY = directoryEntry(ROOT, PLAIN_DIRECTORY, EMPTY_TREE);

export class MemoryTree {
  /** The first privileged member. */
  privileged: Path | undefined;
  readonly #limits: ImportLimits;
  readonly #timeSlice: TimeSlice;
  readonly #root: Node = { entry: IMPLIED_DIRECTORY, layer: 0, children: new Map() };
  readonly #totals = { entries: 0, bytes: 0 };
  /** Totals of this layer's members, including those that it replaced again. The root's entry is not counted. */
  #layerTotals = { entries: -1, bytes: 0 };
  #metadataBytes = 0;
  #layerNumber = 0;
  #changes = new Layer();
  readonly #changedGroups = new Map<Set<Path>, Entry>();

  constructor(limits: ImportLimits, timeSlice: TimeSlice) {
    this.#limits = limits;
    this.#timeSlice = timeSlice;
  }

  /** The entry at a path. No symlink is followed. */
  entryAt(path: Path): Entry | undefined {
    return this.#nodeAt(path)?.entry;
  }

  /** A member replaces what is at its path, except that a directory over a directory keeps the content. */
  async put(member: Member): Promise<void> {
    this.#count(member);
    if (member.path === ROOT) return;
    const path = this.#resolve(member.path);
    const linkTarget = member.entry ? undefined : this.#linkTargetOf(member.path, member.linkTo);
    if (linkTarget?.path === path) return;
    const entry = member.entry ?? (linkTarget?.node.entry as Entry);
    if (isPrivileged(entry)) this.privileged ??= path;
    const siblings = this.#directoryAt(parentOf(path), member.path);
    const old = siblings.get(nameOf(path));
    if (old?.children && entry.type === "directory") {
      this.#countMemory(entry, path);
      Object.assign(old, { entry, layer: this.#layerNumber });
      this.#changes.at(path).metadata = entry;
      return;
    }
    const group = linkTarget && this.#groupOf(linkTarget.node, linkTarget.path);
    if (old) await this.#remove(siblings, path);
    this.#add(siblings, path, entry).group = group?.add(path);
  }

  /**
   * Applies a whiteout: removes what lower layers have at `path`, or with `inside`, below `path`. The current
   * layer's entries stay.
   */
  async hide(member: Member, path: Path, inside: boolean): Promise<void> {
    this.#count(member);
    // For an opaque whiteout, the last component of the path is also resolved if it is a symlink.
    const real = inside ? parentOf(this.#resolve(join(path, nameOf(member.path)))) : this.#resolve(path);
    const node = this.#nodeAt(real);
    if (!node) return;
    if (inside || node.layer === this.#layerNumber) await this.#removeLowerLayers(node, real);
    else await this.#remove(this.#nodeAt(parentOf(real))?.children as Map<Name, Node>, real);
  }

  /** Ends the layer, whose files must have their content by now, and returns its changes. */
  async finishLayer(): Promise<Layer> {
    const changes = this.#changes;
    for (const [group, entry] of this.#changedGroups) {
      const link = group.size > 1 ? [...group].reduce((a, b) => (comparePaths(a, b) < 0 ? a : b)) : ROOT;
      await this.#timeSlice.each(group, (path) => {
        this.#countMemory(entry, link);
        changes.set(path, { ...entry, name: nameOf(path), link });
      });
      await this.#timeSlice.yieldIfOver();
    }
    this.#changedGroups.clear();
    this.#changes = new Layer();
    this.#layerTotals = { entries: -1, bytes: 0 };
    this.#layerNumber++;
    return changes;
  }

  #count({ entry }: Member): void {
    this.#layerTotals.entries++;
    this.#layerTotals.bytes += entry ? bytesOf(entry) : 0;
    checkLimits(this.#layerTotals, this.#limits);
  }

  #countMemory(entry: Entry, path: Path): void {
    this.#metadataBytes += entry.type === "directory" ? OVERHEAD.directory : OVERHEAD.other;
    this.#metadataBytes += path.length + (entry.type === "symlink" ? entry.target.length : 0);
    for (const [name, value] of entry.xattrs) this.#metadataBytes += OVERHEAD.xattr + name.length + value.length;
    if (this.#metadataBytes <= MAX_METADATA_BYTES) return;
    const message = "The input's entries would take more than 1 GiB of memory. Unpack it, and take a snapshot.";
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "metadata", max: MAX_METADATA_BYTES });
  }

  #nodeAt(path: Path): Node | undefined {
    let node: Node | undefined = this.#root;
    for (const name of namesOf(path)) node = node?.children?.get(name);
    return node;
  }

  /**
   * Resolves the symlinks of lower layers among a path's parents, as if the tree's root were "/", because layers
   * are built on systems where lib may link to usr/lib. A symlink from the same archive is not followed.
   */
  #resolve(path: Path): Path {
    if (this.#layerNumber === 0) return path;
    const remaining = namesOf(parentOf(path)).reverse();
    const resolved: { name: Name; node: Node | undefined }[] = [];
    let followed = 0;
    for (let name = remaining.pop(); name !== undefined; name = remaining.pop()) {
      if (name === "..") resolved.pop();
      if (name === ".." || name === "." || name === "") continue;
      const node = (resolved.length === 0 ? this.#root : resolved.at(-1)?.node)?.children?.get(name);
      if (node?.entry.type !== "symlink" || node.layer === this.#layerNumber) {
        resolved.push({ name, node });
        continue;
      }
      if (++followed > MAX_SYMLINKS) throw badMember(path, "escape", "lies below a loop of symlinks");
      if (node.entry.target.startsWith("/")) resolved.length = 0;
      remaining.push(...namesOf(node.entry.target).reverse());
    }
    return followed === 0 ? path : pathOf([...resolved.map(({ name }) => name), nameOf(path)], path);
  }

  #linkTargetOf(member: Path, target: Path): { path: Path; node: Node } {
    const path = this.#resolve(target);
    const node = this.#nodeAt(path);
    if (node && !node.children) return { path, node };
    const what = node ? "a directory" : "not there";
    throw badMember(member, "hard-link", `is a hard link to ${quote(toText(target))}, which is ${what}`);
  }

  #groupOf(node: Node, path: Path): Set<Path> {
    node.group ??= new Set([path]);
    this.#changedGroups.set(node.group, node.entry);
    return node.group;
  }

  /** Returns the children of the directory that `member` goes into, and creates any missing directories. */
  #directoryAt(directory: Path, member: Path): Map<Name, Node> {
    let children = this.#root.children as Map<Name, Node>;
    let end = -1;
    for (const name of namesOf(directory)) {
      end += name.length + 1;
      const path = directory.slice(0, end) as Path;
      const node = children.get(name) ?? this.#add(children, path, IMPLIED_DIRECTORY);
      if (!node.children)
        throw badMember(member, "escape", `lies below ${quote(toText(path))}, which is a ${node.entry.type}`);
      node.layer = this.#layerNumber;
      children = node.children;
    }
    return children;
  }

  #add(siblings: Map<Name, Node>, path: Path, entry: Entry): Node {
    this.#totals.entries++;
    this.#totals.bytes += bytesOf(entry);
    checkLimits(this.#totals, this.#limits);
    this.#countMemory(entry, path);
    const children = entry.type === "directory" ? new Map() : undefined;
    const node: Node = { entry, layer: this.#layerNumber, children, group: undefined };
    siblings.set(nameOf(path), node);
    if (children) this.#changes.at(path).metadata = entry;
    else this.#changes.set(path, entry);
    return node;
  }

  async #remove(siblings: Map<Name, Node>, top: Path): Promise<void> {
    const toDelete: [Path, Node][] = [[top, siblings.get(nameOf(top)) as Node]];
    siblings.delete(nameOf(top));
    this.#changes.set(top, null);
    // The list grows while it is read.
    await this.#timeSlice.each(toDelete, ([path, { entry, children, group }]) => {
      this.#totals.entries--;
      this.#totals.bytes -= bytesOf(entry);
      if (group?.delete(path)) this.#changedGroups.set(group, entry);
      for (const [name, child] of children ?? []) toDelete.push([join(path, name), child]);
    });
  }

  async #removeLowerLayers(directory: Node, path: Path): Promise<void> {
    if (!directory.children || directory.clearedIn === this.#layerNumber) return;
    directory.clearedIn = this.#layerNumber;
    for (const [name, child] of directory.children) {
      await this.#timeSlice.yieldIfOver();
      if (child.layer === this.#layerNumber) await this.#removeLowerLayers(child, join(path, name));
      else await this.#remove(directory.children, join(path, name));
    }
  }
}
