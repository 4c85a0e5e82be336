import { rmdir } from "node:fs/promises";
import { Cursor, findPlace, isGone, type Place, placeOf } from "../capture/place.js";
import { join, nameOf, type Path, parentOf, ROOT, toText } from "../encoding/paths.js";
import { errnoOf, failure } from "../errors.js";
import { unlessMissing } from "../platform/disk.js";
import { inodeKey, isMountPoint, using } from "../platform/files.js";
import { SLICE_MS } from "../platform/pace.js";
import { task } from "../storage/context.js";
import type { Storage } from "../storage/storage.js";
import { attempt } from "./metadata.js";

const JOB_MS = 50;

/** A directory to empty, or once `emptied`, to remove. */
type Todo = [path: Path, emptied: boolean];

interface EraseInput {
  place: Place;
  storeIdentity: string;
  todo: Todo[];
}

function eraseStep(cursor: Cursor, { place, storeIdentity, todo }: EraseInput, [path, emptied]: Todo): void {
  if (emptied) {
    cursor.at(parentOf(path)).remove(nameOf(path), true);
    return;
  }
  if (path !== ROOT) {
    const isOurs = using(cursor.at(parentOf(path)).openInode(nameOf(path)), (inode) => {
      const stat = inode.stat();
      if (stat.type !== "directory" || isMountPoint(stat, place.device) || inodeKey(stat) === storeIdentity)
        return false;
      if ((stat.mode & 0o700) !== 0o700) attempt(() => inode.chmod(stat.mode | 0o700));
      return true;
    });
    if (!isOurs) return;
    todo.push([path, true]);
  }
  using(cursor.root.openDirectory(path), (directory) => {
    const { names, isDirectory } = directory.list();
    for (const [index, name] of names.entries()) {
      try {
        if (isDirectory[index]) todo.push([join(path, name), false]);
        else directory.remove(name, false);
      } catch (error) {
        if (directory.statOf(name)?.type === "directory") todo.push([join(path, name), false]);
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
        eraseStep(cursor, input, next);
      } catch (error) {
        // What stays is above a mount or the store.
        if (!isGone(error) && errnoOf(error) !== "ENOTEMPTY")
          throw failure(error, "delete", `${input.place.path}/${toText(next[0])}`);
      }
    }
  });
  return input.todo;
});

/**
 * Deletes a directory and all below it, following no symlink. It spares other mounts and the store, and so the
 * directories above those. Returns whether the directory is gone.
 */
export async function erase({ context, layout, pool }: Storage, path: string, heavy = false): Promise<boolean> {
  const place = findPlace(context, path);
  if (!place) return true;
  const storeIdentity = placeOf(context, layout.root).identity;
  for (let todo: Todo[] = [[ROOT, false]]; todo.length > 0; ) {
    todo = await pool.run(eraseEntries, { place, storeIdentity, todo }, { heavy }).catch((error) => {
      // Someone else has been deleting it too.
      if (errnoOf(error) === "ENOENT") return [];
      throw error;
    });
  }
  try {
    await unlessMissing(rmdir(path));
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EBUSY") return false;
    throw failure(error, "delete", path);
  }
}
