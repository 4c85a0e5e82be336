import { join, type Name, type Path } from "../../layers/encoding/paths.js";
import { type Directory, inodeKey, isMountPoint, type Stat, using } from "../../platform/files.js";
import { openDirectory } from "../../platform/native-files.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, isGone } from "../directory.js";

export interface WalkedDirectory {
  path: Path;
  /** Open until the next one is asked for. Undefined if it may not be read. */
  directory: Directory | undefined;
  /** Of all in it but directories. */
  files: Name[];
  /** The walk goes on into those that the caller leaves here. */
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

/** Lists the directories at and below `start`, whatever the excludes. It enters no symlink, other mount or the store. */
export async function* walk(
  context: Context,
  place: DirectoryHandle,
  start: Path,
): AsyncGenerator<WalkedDirectory> {
  const store = using(openDirectory(context.layout.root), (root) => inodeKey(root.stat()));
  const isForeign = (stat: Stat): boolean => isMountPoint(stat, place.device) || inodeKey(stat) === store;
  const cursor = new Cursor(place);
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
