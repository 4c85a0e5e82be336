/** Plans the content of a cached layer. It only reads trees, and writes nothing. */

import type { StageItem } from "../../../../files/checkout/items.js";
import { whiteoutAt } from "../../../../files/checkout/items.js";
import { withContent } from "../../../../files/checkout/stage.js";
import { bothDirectories, type Difference, diffTrees } from "../../../../layers/diff.js";
import { lookup } from "../../../../layers/directory.js";
import { ancestorsOf, comparePaths, type Path, ROOT } from "../../../../layers/encoding/paths.js";
import { bytesOf, EMPTY_TREE, type Entry, type Tree, treeOf } from "../../../../layers/entry.js";
import { linksIn } from "../../../../layers/links.js";
import type { ObjectSource } from "../../../../layers/packs/object.js";
import type { Layout } from "../../../../store/layout.js";
import { type CachedLayer, type Links, linksOf, treeIn } from "./layer.js";

/**
 * The entries that turn the tree of `base` into another. No directory needs to be opaque: a deleted entry gets
 * a whiteout, and overlayfs does not look below a whiteout or a file.
 */
export class Delta {
  readonly base: CachedLayer | undefined;
  readonly differences: Difference[] = [];
  /** Totals of the entries to be written. */
  readonly added = { entries: 0, files: 0, bytes: 0 };
  readonly #objects: ObjectSource;
  readonly #layout: Layout;
  readonly #tree: Tree;
  #links: Links | undefined;
  readonly #regrouped = new Set<Path>();

  private constructor(objects: ObjectSource, layout: Layout, tree: Tree, base: CachedLayer | undefined) {
    this.base = base;
    this.#objects = objects;
    this.#layout = layout;
    this.#tree = tree;
  }

  /** Reads everything it needs from the base's tree up front, since nothing protects that tree from gc. */
  static async plan(objects: ObjectSource, layout: Layout, tree: Tree, base?: CachedLayer): Promise<Delta> {
    const delta = new Delta(objects, layout, tree, base);
    const from = base ? treeIn(base) : EMPTY_TREE;
    for await (const difference of diffTrees(objects, from, tree, { descend: bothDirectories })) {
      const { path, before, after } = difference;
      delta.differences.push(difference);
      if (bothDirectories(difference)) continue;
      if (before && base?.hasLinks) {
        for await (const [marker, member] of linksIn(objects, path, before))
          (await delta.#group(marker)).delete(member);
      }
      if (!after) continue;
      delta.added.entries += 1 + treeOf(after).entries;
      delta.added.files += after.type === "file" ? 1 : treeOf(after).files;
      delta.added.bytes += bytesOf(after);
    }
    return delta;
  }

  async #group(marker: Path): Promise<Set<Path>> {
    this.#links ??= await linksOf(this.#layout, this.base);
    const members = this.#links.get(marker) ?? new Set();
    this.#links.set(marker, members);
    this.#regrouped.add(marker);
    return members;
  }

  /**
   * The hard-link groups of the whole tree, or undefined if they are the base's. Valid once `items` is exhausted.
   */
  get links(): Links | undefined {
    return this.#links && new Map([...this.#links].filter(([, members]) => members.size > 0));
  }

  /** Yields the entries to write, each directory before its content. */
  async *items(): AsyncGenerator<StageItem> {
    const written = new Set<Path>([ROOT]);
    for (const difference of this.differences) {
      const { path, after } = difference;
      const top = after ? { path, at: path, entry: after } : whiteoutAt(path);
      written.add(path);
      for await (const item of bothDirectories(difference) ? [top] : withContent(this.#objects, [top])) {
        if (item.entry.link) {
          (await this.#group(item.entry.link)).add(item.path);
          written.add(item.path);
        }
        yield item;
      }
    }
    // An inode lies in one layer, so a group that gains, loses or changes a member is written whole.
    const rest = [...this.#regrouped].flatMap((marker) => [...(this.#links?.get(marker) ?? [])]);
    const members = rest.filter((path) => !written.has(path));
    for (const path of [...ancestorsOf(members), ...members].sort(comparePaths)) {
      if (!written.has(path))
        yield { path, at: path, entry: (await lookup(this.#objects, this.#tree, path)) as Entry };
    }
  }
}
