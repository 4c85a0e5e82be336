/**
 * Finds where a mounted overlay can differ from a stored tree, so that a scan can skip the rest. The scan reads
 * through the mount, which leaves the meaning of whiteouts, redirects and the index of hard links to the kernel.
 *
 * The upper directory is relative to the mounted tree. So a path can differ only if it is in the upper directory,
 * if the mounted and stored trees differ there, or if it is a hard link to such a path.
 */

import { damageIn } from "../../../errors.js";
import { Cursor, type DirectoryHandle, handleOf, isGone } from "../../../files/directory.js";
import type { Hints } from "../../../files/scan/source.js";
import { addToSubset, entriesNamed, type PathSubset } from "../../../files/scan/subset.js";
import { compareDirectories } from "../../../layers/diff.js";
import { join, type Name, nameOf, type Path, ROOT } from "../../../layers/encoding/paths.js";
import { type Tree, treeOf } from "../../../layers/entry.js";
import { linksIn } from "../../../layers/links.js";
import { using } from "../../../platform/files.js";
import { mountsBelow } from "../../../platform/mounts.js";
import type { Context } from "../../../store/context.js";
import type { Storage } from "../../../store/storage.js";
import { type CachedLayer, linksOf, readLayer, treeIn } from "./cache/layer.js";
import { type Mountable, upperOf } from "./mount.js";

/** What lies deeper is scanned whole, which bounds the recursion. */
const MAX_SUBSET_DEPTH = 128;
/** A larger directory is scanned whole too, which the addon does faster. */
const MAX_LISTED_NAMES = 3000;

interface WalkInput {
  upper: DirectoryHandle;
  mounted: CachedLayer;
  base: Tree;
  /** Additional paths to scan. */
  also: Path[];
}

class UpperWalk {
  /** The markers of the mounted tree's hard-link groups that have a member in the path subset. */
  readonly groups = new Set<Path>();
  readonly #context: Context;
  readonly #input: WalkInput;
  readonly #upper: Cursor;

  constructor(context: Context, input: WalkInput, upper: Cursor) {
    this.#context = context;
    this.#input = input;
    this.#upper = upper;
  }

  /** Lists an upper directory. Returns undefined if it is too large, or is not merged with the same lower path. */
  #list(path: Path): Name[] | undefined {
    const { mounted } = this.#input;
    try {
      return using(this.#upper.root.openDirectory(path), (directory) => {
        const xattrs = directory.xattrs().map(([name]) => name as string);
        if (xattrs.includes(`${mounted.marks}opaque`) || xattrs.includes(`${mounted.marks}redirect`))
          return undefined;
        const { names } = directory.list(MAX_LISTED_NAMES);
        return names.length > MAX_LISTED_NAMES ? undefined : names;
      });
    } catch (error) {
      if (isGone(error)) return undefined;
      throw error;
    }
  }

  /** Returns the names to scan in a directory, or undefined if all of it must be scanned. */
  async visit(
    path: Path,
    depth: number,
    isUpper: boolean,
    lower: Tree,
    base: Tree,
  ): Promise<PathSubset | undefined> {
    const { timeSlice } = this.#context;
    const objects = this.#context.objects.recent;
    const listed = isUpper ? this.#list(path) : [];
    if (!listed || depth > MAX_SUBSET_DEPTH) return undefined;
    await timeSlice.yieldIfOver();
    const upper = new Set(listed);
    const differences = await compareDirectories(objects, path, lower, base);
    const differing = new Map(differences.map((difference) => [nameOf(difference.path), difference]));
    const shared = await entriesNamed(
      objects,
      lower,
      listed.filter((name) => !differing.has(name)),
    );
    const subset: PathSubset = new Map();
    for (const name of [...new Set([...listed, ...differing.keys()])].sort()) {
      const { before, after } = differing.get(name) ?? { before: shared.get(name), after: shared.get(name) };
      const child = join(path, name);
      const inner =
        before?.type === "directory" && after?.type === "directory"
          ? await this.visit(child, depth + 1, upper.has(name), treeOf(before), treeOf(after))
          : undefined;
      subset.set(name, inner);
      if (inner || !before || !this.#input.mounted.hasLinks) continue;
      for await (const [marker] of linksIn(objects, child, before)) this.groups.add(marker);
    }
    return subset;
  }
}

async function walkUpper(context: Context, input: WalkInput): Promise<PathSubset | undefined> {
  const upper = new Cursor(input.upper);
  const walk = new UpperWalk(context, input, upper);
  const subset = await walk.visit(ROOT, 0, true, treeIn(input.mounted), input.base).finally(() => upper.close());
  if (!subset) return undefined;
  const links = await linksOf(context.layout, walk.groups.size > 0 ? input.mounted : undefined);
  const members = [...walk.groups].flatMap((marker) => [...(links.get(marker) ?? [])]);
  for (const path of [...members, ...input.also]) addToSubset(subset, path, MAX_SUBSET_DEPTH);
  return subset;
}

/** Returns the hints for a scan of the mount. Without `base` or the layer's description, everything is scanned. */
export async function narrowTo(storage: Storage, row: Mountable, base: Tree | undefined): Promise<Hints> {
  const { catalog, layout } = storage;
  const upper = handleOf(upperOf(storage, row));
  const mounted = readLayer(layout, row.mounting.layer);
  // Without overlayfs's index, a lower file that gets a second name keeps its old inode number under the first.
  // With the index, a written file may be missing from the upper directory under some of its names. If no name can
  // be missing, the upper directory shows which files are mapped, which avoids inspecting every process.
  const isWhole = row.mounting.marks === "user.overlay." || mounted?.hasLinks === false;
  const hints = { clock: upper, inodes: isWhole ? upper : undefined };
  if (!base || !mounted) return hints;
  // These paths can appear and disappear without any change in the upper directory.
  const absent = [...mounted.absent, ...catalog.directories.absent({ workspace: row.key, area: "files" })];
  const input = { upper, mounted, base, also: [...mountsBelow(row.path), ...absent] };
  try {
    return { subset: await walkUpper(storage.context, input), ...hints };
  } catch (error) {
    // The mounted tree may be damaged in the store while the files are intact.
    if (damageIn(error) === undefined) throw error;
    return hints;
  }
}
