/**
 * Checks the `link` field of entries, which must be the first path in a group of otherwise identical entries. A
 * group can span the whole tree, so this cannot be checked one page at a time.
 */

import { corrupt, type VarveError } from "../errors.js";
import { type Difference, diffTrees, walkTree } from "./diff.js";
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

function invalidLink(link: Path): VarveError {
  return corrupt("a hard link does not name the first member of its group", { path: toText(link) });
}

/** Keeps the groups of the previous tree, so that checking the next tree costs only as much as their diff. */
export class LinkCheck {
  readonly #objects: ObjectSource;
  readonly #holdsLinks: (tree: Tree) => boolean;
  readonly #groups = new Map<string, Group>();
  #last = EMPTY_TREE;

  /** A directory is entered only if `holdsLinks` says that there is a hard link below it. */
  constructor(objects: ObjectSource, holdsLinks: (tree: Tree) => boolean) {
    this.#objects = objects;
    this.#holdsLinks = holdsLinks;
  }

  /** The tree must have no missing pages. After a failure, this object must not be used again. */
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
      if (size === 1 || (size > 1 && !hasFirst)) throw invalidLink(link);
    this.#last = tree;
  }

  #count(path: Path, entry: Entry, step: 1 | -1): Group {
    const { link } = entry;
    if (comparePaths(path, link) < 0) throw invalidLink(link);
    const key = toByteString(encodeEntries([{ ...entry, name: ROOT }]));
    const group = this.#groups.get(key) ?? { link, size: 0, hasFirst: false };
    this.#groups.set(key, group);
    group.size += step;
    if (path === link) group.hasFirst = step > 0;
    return group;
  }
}

/** The members of hard-link groups at and below an entry, as `[marker, path]`. */
export async function* linksIn(objects: ObjectSource, path: Path, entry: Entry): AsyncGenerator<[Path, Path]> {
  if (entry.link) yield [entry.link, path];
  for await (const below of walkTree(objects, treeOf(entry), path))
    if (below.after.link) yield [below.after.link, below.path];
}
