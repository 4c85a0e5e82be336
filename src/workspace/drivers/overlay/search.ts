/** Looks through a directory that is, or is to be, an upper directory. */

import { Cursor, type DirectoryHandle, unlessGone } from "../../../files/directory.js";
import { isBefore, type Timestamp } from "../../../files/timestamp.js";
import { join, type Name, type Path, ROOT } from "../../../layers/encoding/paths.js";
import type { Inode } from "../../../platform/files.js";
import { type Directory, type Stat, using } from "../../../platform/files.js";
import type { Context } from "../../../store/context.js";

/** The first path that `test` is true of. It looks neither at nor below those in `passed`. */
async function search(
  context: Context,
  place: DirectoryHandle,
  passed: ReadonlySet<Path>,
  test: (stat: Stat, parent: Directory, name: Name) => boolean,
): Promise<Path | undefined> {
  const cursor = new Cursor(place);
  try {
    const todo = [ROOT];
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const directory = cursor.at(path);
      for (const name of using(directory.openDirectory(ROOT), (again) => again.list()).names) {
        const child = join(path, name);
        const stat = passed.has(child) ? undefined : directory.statOf(name);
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

/** Whether anything but `passed` has been written since the stamp. A name that comes or goes changes its directory. */
export async function hasChanged(
  context: Context,
  upper: DirectoryHandle,
  since: Timestamp,
  passed: Path[],
): Promise<boolean> {
  if (!using(new Cursor(upper), ({ root }) => isBefore(root.stat(), since))) return true;
  return (await search(context, upper, new Set(passed), (stat) => !isBefore(stat, since))) !== undefined;
}

/** A path that overlayfs would take for a whiteout, or for one that it has marked itself. */
export function findOverlayMetadata(
  context: Context,
  place: DirectoryHandle,
  marks: string,
): Promise<Path | undefined> {
  return search(context, place, new Set(), ({ type, major, minor }, parent, name) => {
    if (type === "char-device" && major + minor === 0) return true;
    const isMarked = (inode: Inode): boolean => inode.xattrs().some(([xattr]) => xattr.startsWith(marks));
    return unlessGone(() => using(parent.openInode(name), isMarked)) ?? false;
  });
}
