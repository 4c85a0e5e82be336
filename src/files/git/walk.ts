import { ByteWriter } from "../../layers/encoding/bytes.js";
import { join, type Name, type Path } from "../../layers/encoding/paths.js";
import { type Directory, inodeKey, isMountPoint, type Listing, type Stat, using } from "../../platform/files.js";
import { openDirectory } from "../../platform/native-files.js";
import type { Storage } from "../../store/storage.js";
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

/** Listing more names than this would block the event loop for more than a time slice. */
const WIDE = 4096;

async function listingOf({ context: { timeSlice }, nativeJobs }: Storage, directory: Directory): Promise<Listing> {
  const some = directory.list(WIDE);
  if (some.names.length <= WIDE) return some;
  const answer = await nativeJobs.run("listMany", [new ByteWriter().uint(directory.descriptor).peek()]);
  const all: Listing = { names: [], isDirectory: [] };
  while (!answer.done) {
    all.names.push(answer.sized() as Name);
    if (all.isDirectory.push(answer.flag()) % WIDE === 0) await timeSlice.yieldIfOver();
  }
  return all;
}

async function list(
  storage: Storage,
  root: Directory,
  path: Path,
  isForeign: (stat: Stat) => boolean,
): Promise<WalkedDirectory | undefined> {
  let directory: Directory | undefined;
  try {
    const opened = root.openDirectory(path);
    directory = opened;
    if (path !== "" && isForeign(opened.stat())) return void opened.close();
    const { names, isDirectory } = await listingOf(storage, opened);
    // Some filesystems give no types with the names.
    const isTyped = isDirectory.includes(true) || opened.stat().links === 2;
    const listed: WalkedDirectory = { path, directory, files: [], directories: new Set() };
    await storage.context.timeSlice.each(names.entries(), ([index, name]) => {
      if (isTyped ? isDirectory[index] : opened.statOf(name)?.type === "directory") listed.directories.add(name);
      else listed.files.push(name);
    });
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
  storage: Storage,
  handle: DirectoryHandle,
  start: Path,
): AsyncGenerator<WalkedDirectory> {
  const { context } = storage;
  const store = using(openDirectory(context.layout.root), (root) => inodeKey(root.stat()));
  const isForeign = (stat: Stat): boolean => isMountPoint(stat, handle.device) || inodeKey(stat) === store;
  const cursor = new Cursor(handle);
  try {
    const todo = [start];
    for (let path = todo.pop(); path !== undefined; path = todo.pop()) {
      const listed = await list(storage, cursor.root, path, isForeign);
      if (!listed) continue;
      try {
        yield listed;
      } finally {
        listed.directory?.close();
      }
      const parent = path;
      await context.timeSlice.each(listed.directories, (name) => todo.push(join(parent, name)));
      await context.timeSlice.yieldIfOver();
    }
  } finally {
    cursor.close();
  }
}
