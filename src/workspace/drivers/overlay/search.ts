/** Searches an existing or future upper directory. */

import { Cursor, type DirectoryHandle, unlessGone } from "../../../files/directory.js";
import { isBefore, type Timestamp } from "../../../files/timestamp.js";
import { join, type Name, type Path, ROOT } from "../../../layers/encoding/paths.js";
import type { Inode } from "../../../platform/files.js";
import { type Directory, type Stat, using } from "../../../platform/files.js";
import type { Context } from "../../../store/context.js";

/** Returns the first path that satisfies `test`. Paths in `skipped` and everything below them are ignored. */
async function search(
  context: Context,
  handle: DirectoryHandle,
  skipped: ReadonlySet<Path>,
  test: (stat: Stat, parent: Directory, name: Name) => boolean,
): Promise<Path | undefined> {
  const cursor = new Cursor(handle);
  try {
    const todo = [ROOT];
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const directory = cursor.at(path);
      for (const name of using(directory.openDirectory(ROOT), (again) => again.list()).names) {
        const child = join(path, name);
        const stat = skipped.has(child) ? undefined : directory.statOf(name);
        if (stat && test(stat, directory, name)) return child;
        if (stat?.type === "directory") todo.push(child);
        if (context.timeSlice.isOver) await context.timeSlice.yieldIfOver();
      }
    }
    return undefined;
  } finally {
    cursor.close();
  }
}

/**
 * Whether anything outside `skipped` has changed since the timestamp. Adding or removing a name changes its
 * directory.
 */
export async function hasChanged(
  context: Context,
  upper: DirectoryHandle,
  since: Timestamp,
  skipped: Path[],
): Promise<boolean> {
  if (!using(new Cursor(upper), ({ root }) => isBefore(root.stat(), since))) return true;
  return (await search(context, upper, new Set(skipped), (stat) => !isBefore(stat, since))) !== undefined;
}

/** Finds a path that overlayfs would treat as its own metadata: a whiteout, or an entry with an overlay xattr. */
export function findOverlayMetadata(
  context: Context,
  handle: DirectoryHandle,
  marks: string,
): Promise<Path | undefined> {
  return search(context, handle, new Set(), ({ type, major, minor }, parent, name) => {
    if (type === "char-device" && major + minor === 0) return true;
    const isMarked = (inode: Inode): boolean => inode.xattrs().some(([xattr]) => xattr.startsWith(marks));
    return unlessGone(() => using(parent.openInode(name), isMarked)) ?? false;
  });
}
