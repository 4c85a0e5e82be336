import { join, type Name, type Path } from "../../layers/encoding/paths.js";
import { type Directory, inodeKey, isMountPoint, type Stat, using } from "../../platform/files.js";
import { openDirectory } from "../../platform/native-files.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, isGone } from "../directory.js";

export interface WalkedDirectory {
  path: Path;
  /** Stays open until the walk continues. Undefined if the directory is unreadable. */
  directory: Directory | undefined;
  /** The names of all non-directories. */
  files: Name[];
  /** The subdirectories to walk next. The caller may delete names to skip them. */
  directories: Set<Name>;
}

function list(root: Directory, path: Path, isForeign: (stat: Stat) => boolean): WalkedDirectory | undefined {
  let directory: Directory | undefined;
  try {
    directory = root.openDirectory(path);
    if (path !== "" && isForeign(directory.stat())) return void directory.close();
    const { names, isDirectory } = directory.list();
    // Some filesystems give no types with the names.
    const isTyped = isDirectory.includes(true) || directory.stat().links === 2;
    const listed: WalkedDirectory = { path, directory, files: [], directories: new Set() };
    for (const [index, name] of names.entries()) {
      if (isTyped ? isDirectory[index] : directory.statOf(name)?.type === "directory") listed.directories.add(name);
      else listed.files.push(name);
    }
    return listed;
  } catch (error) {
    directory?.close();
    return isGone(error) ? undefined : { path, directory: undefined, files: [], directories: new Set() };
  }
}

/**
 * Lists the directories at and below `start`, including excluded ones. It does not enter symlinks, other mounts or
 * the store.
 */
export async function* walk(
  context: Context,
  handle: DirectoryHandle,
  start: Path,
): AsyncGenerator<WalkedDirectory> {
  const store = using(openDirectory(context.layout.root), (root) => inodeKey(root.stat()));
  const isForeign = (stat: Stat): boolean => isMountPoint(stat, handle.device) || inodeKey(stat) === store;
  const cursor = new Cursor(handle);
  try {
    const todo = [start];
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const listed = list(cursor.root, path, isForeign);
      if (!listed) continue;
      try {
        yield listed;
      } finally {
        listed.directory?.close();
      }
      for (const name of listed.directories) todo.push(join(path, name));
      await context.timeSlice.yieldIfOver();
    }
  } finally {
    cursor.close();
  }
}
