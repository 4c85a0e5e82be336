/** Moves paths that no snapshot covers, such as excluded ones, from one upper directory to the next by renaming. */

import { failure } from "../../../errors.js";
import { Cursor, type DirectoryHandle, findDirectory, isGone } from "../../../files/directory.js";
import { lookup } from "../../../layers/directory.js";
import { ancestorsOf, join, nameOf, type Path, parentOf, ROOT, toText } from "../../../layers/encoding/paths.js";
import { type Inode, using, usingAsync } from "../../../platform/files.js";
import type { Context } from "../../../store/context.js";
import { type Lower, treeIn } from "./cache/layer.js";

/** Whether the paths lie wholly in the upper directory, and nothing in them refers to the layers below it. */
export async function canCarry(
  context: Context,
  upper: DirectoryHandle,
  mounted: Lower,
  paths: Path[],
): Promise<boolean> {
  const overlayXattrsOf = (inode: Inode): string[] =>
    inode.xattrs().flatMap(([name]) => (name.startsWith(mounted.marks) ? [name.slice(mounted.marks.length)] : []));
  // The kernel marks a directory "impure" once it holds anything that came from below.
  const isPure = (inode: Inode): boolean => overlayXattrsOf(inode).every((name) => name === "opaque");
  const cursor = new Cursor(upper);
  try {
    for (const path of ancestorsOf(paths))
      if (path !== ROOT && overlayXattrsOf(cursor.at(path)).includes("redirect")) return false;
    const todo: Path[] = [];
    for (const path of paths) {
      if (await lookup(context.objects, treeIn(mounted), path)) return false;
      const parent = cursor.at(parentOf(path));
      if (!using(parent.openInode(nameOf(path)), isPure)) return false;
      if (parent.statOf(nameOf(path))?.type === "directory") todo.push(path);
    }
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const directory = cursor.at(path);
      if (!isPure(directory)) return false;
      const { names, isDirectory } = using(directory.openDirectory(ROOT), (again) => again.list());
      for (const [index, name] of names.entries()) if (isDirectory[index]) todo.push(join(path, name));
      await context.timeSlice.yieldIfOver();
    }
    return true;
  } catch (error) {
    if (isGone(error)) return false;
    throw error;
  } finally {
    cursor.close();
  }
}

/** Moves the paths that have not been moved yet. Their parent directories already exist in `to`. */
export async function carryPaths(
  { timeSlice }: Context,
  from: string,
  to: DirectoryHandle,
  paths: Path[],
): Promise<void> {
  const carry = (source: Cursor, target: Cursor, path: Path): void => {
    try {
      const [name, before] = [nameOf(path), source.at(parentOf(path))];
      if (!before.statOf(name)) return;
      const after = target.at(parentOf(path));
      // The move may be rolled back, so both directories keep their mtimes.
      const times = [before, after].map((directory) => [directory, directory.stat()] as const);
      before.move(name, after, name);
      for (const [directory, { mtime, mtimeNs }] of times) directory.setMtime(mtime, mtimeNs);
    } catch (error) {
      // A missing path means that the old generation is being deleted, which starts only after all moves.
      if (!isGone(error)) throw failure(error, "keep", toText(path));
    }
  };
  const old = findDirectory(from);
  if (!old) return;
  await usingAsync(new Cursor(old), (source) =>
    usingAsync(new Cursor(to), (target) => timeSlice.eachSlow(paths, (path) => carry(source, target, path))),
  );
}
