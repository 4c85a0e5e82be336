import { rmdir } from "node:fs/promises";
import { Cursor, findPlace, isGone, type Place, placeOf } from "../capture/place.js";
import { isWrittenSince, type Stamp } from "../capture/stat-cache.js";
import { join, nameOf, type Path, parentOf, ROOT, toText } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import { unlessMissing } from "../platform/disk.js";
import { type Directory, inodeKey, isMountPoint, using } from "../platform/files.js";
import { SLICE_MS } from "../platform/pace.js";
import { type Context, task } from "../storage/context.js";
import type { Storage } from "../storage/storage.js";
import { attempt } from "./metadata.js";
import { mirrorDirectories } from "./rename.js";

const JOB_MS = 50;

/** Another process may put something in a directory between its emptying and its removal. */
const MAX_ATTEMPTS = 20;

/** A directory to empty, or once `emptied`, to remove. */
type Todo = [path: Path, emptied: boolean, attempt: number];

/** Files that have been written since a time are moved to the same paths in another directory. */
export interface Salvage {
  since: Stamp;
  to: Place;
}

interface EraseInput {
  place: Place;
  storeIdentity: string;
  todo: Todo[];
  salvage?: Salvage;
}

/** Whether it is a directory to go into. Anything else is deleted, but for mounts and the store. */
function enter(cursor: Cursor, { place, storeIdentity, todo }: EraseInput, path: Path): boolean {
  const [parent, name] = [cursor.at(parentOf(path)), nameOf(path)];
  return using(parent.openInode(name), (inode) => {
    const stat = inode.stat();
    if (isMountPoint(stat, place.device) || inodeKey(stat) === storeIdentity) {
      // Those that wait for their removal are the directories above it.
      for (const above of todo) if (above[1]) above[2] = MAX_ATTEMPTS;
      return false;
    }
    if (stat.type !== "directory") parent.remove(name, false);
    else if ((stat.mode & 0o700) !== 0o700) attempt(() => inode.chmod(stat.mode | 0o700));
    return stat.type === "directory";
  });
}

function eraseFile(
  context: Context,
  cursor: Cursor,
  directory: Directory,
  path: Path,
  salvage: Salvage | undefined,
): void {
  const name = nameOf(path);
  const stat = salvage && directory.statOf(name);
  if (salvage && stat && stat.type !== "directory" && isWrittenSince(stat, salvage.since)) {
    using(new Cursor(context, salvage.to), ({ root }) =>
      using(mirrorDirectories(cursor.root, root, parentOf(path)), (to) => {
        if (to.statOf(name)) to.remove(name, false);
        directory.move(name, to, name);
      }),
    );
  } else directory.remove(name, false);
}

function eraseStep(context: Context, cursor: Cursor, input: EraseInput, [path, emptied, count]: Todo): void {
  const { todo, salvage } = input;
  if (emptied) {
    cursor.at(parentOf(path)).remove(nameOf(path), true);
    return;
  }
  if (path !== ROOT && !enter(cursor, input, path)) return;
  if (path !== ROOT) todo.push([path, true, count]);
  using(cursor.root.openDirectory(path), (directory) => {
    const { names, isDirectory } = directory.list();
    for (const [index, name] of names.entries()) {
      try {
        if (isDirectory[index]) todo.push([join(path, name), false, 1]);
        else eraseFile(context, cursor, directory, join(path, name), salvage);
      } catch (error) {
        if (directory.statOf(name)?.type === "directory") todo.push([join(path, name), false, 1]);
        else if (!isGone(error)) throw error;
      }
    }
  });
}

export const eraseEntries = task("eraseEntries", (context, input: EraseInput): Todo[] => {
  const deadline = performance.now() + (context.inline ? SLICE_MS : JOB_MS);
  using(new Cursor(context, input.place), (cursor) => {
    for (let next = input.todo.pop(); next; next = performance.now() < deadline ? input.todo.pop() : undefined) {
      try {
        eraseStep(context, cursor, input, next);
      } catch (error) {
        if (errnoOf(error) === "ENOTEMPTY" && next[2] < MAX_ATTEMPTS)
          input.todo.push([next[0], false, next[2] + 1]);
        if (!isGone(error) && errnoOf(error) !== "ENOTEMPTY")
          throw failure(error, "delete", `${input.place.path}/${toText(next[0])}`);
      }
    }
  });
  return input.todo;
});

/** Deletes paths with all below them, as `erase` does. The root itself stays. */
export async function erasePaths(
  { context, layout, pool }: Storage,
  place: Place,
  paths: readonly Path[],
  heavy = false,
  salvage?: Salvage,
): Promise<void> {
  const storeIdentity = placeOf(context, layout.root).identity;
  for (let todo = paths.map((path): Todo => [path, false, 1]); todo.length > 0; ) {
    todo = await pool.run(eraseEntries, { place, storeIdentity, todo, salvage }, { heavy }).catch((error) => {
      // Someone else has been deleting it too.
      if (errnoOf(error) === "ENOENT") return [];
      throw error;
    });
  }
}

/**
 * Deletes a directory and all below it, following no symlink. It spares other mounts and the store, and so the
 * directories above those. Returns whether the directory is gone.
 */
export async function erase(storage: Storage, path: string, heavy = false): Promise<boolean> {
  const place = findPlace(storage.context, path);
  if (!place) return true;
  await erasePaths(storage, place, [ROOT], heavy);
  try {
    await unlessMissing(rmdir(path));
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EBUSY") return false;
    throw failure(error, "delete", path);
  }
}
