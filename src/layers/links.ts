/** Checks hard-link markers, which no page can vouch for alone: a marker must name the first of several alike. */

import { corrupt, type VarveError } from "../errors.js";
import { type Difference, diffTrees } from "./diff.js";
import { toByteString } from "./encoding/bytes.js";
import { comparePaths, type Path, ROOT, toText } from "./encoding/paths.js";
import { EMPTY_TREE, type Entry, type Tree, treeOf } from "./entry.js";
import { encodeEntries } from "./entry-codec.js";
import type { ObjectSource } from "./packs/object.js";

/** The entries that agree in all but their names. */
interface Group {
  link: Path;
  size: number;
  hasFirst: boolean;
}

function strayLink(link: Path): VarveError {
  return corrupt("a hard link does not name the first member of its group", { path: toText(link) });
}

/** Keeps the groups of the last tree, so that the next one costs only what it changes. */
export class LinkCheck {
  readonly #objects: ObjectSource;
  readonly #holdsLinks: (tree: Tree) => boolean;
  readonly #groups = new Map<string, Group>();
  #last = EMPTY_TREE;

  /** It looks into a directory only if `holdsLinks` says that there is a marker below it. */
  constructor(objects: ObjectSource, holdsLinks: (tree: Tree) => boolean) {
    this.#objects = objects;
    this.#holdsLinks = holdsLinks;
  }

  /** The tree must be whole. After a failure, this check is of no more use. */
  async check(given: Tree): Promise<void> {
    const tree = this.#holdsLinks(given) ? given : EMPTY_TREE;
    const descend = ({ before, after }: Difference): boolean =>
      this.#holdsLinks(treeOf(before)) || this.#holdsLinks(treeOf(after));
    const changed = new Set<Group>();
    for await (const { path, before, after } of diffTrees(this.#objects, this.#last, tree, { descend })) {
      if (before?.link) changed.add(this.#count(path, before, -1));
      if (after?.link) changed.add(this.#count(path, after, 1));
    }
    for (const { link, size, hasFirst } of changed)
      if (size === 1 || (size > 1 && !hasFirst)) throw strayLink(link);
    this.#last = tree;
  }

  #count(path: Path, entry: Entry, step: 1 | -1): Group {
    const { link } = entry;
    if (comparePaths(path, link) < 0) throw strayLink(link);
    const key = toByteString(encodeEntries([{ ...entry, name: ROOT }]));
    const group = this.#groups.get(key) ?? { link, size: 0, hasFirst: false };
    this.#groups.set(key, group);
    group.size += step;
    if (path === link) group.hasFirst = step > 0;
    return group;
  }
}
