/** Deletes trees, by native/jobs/erase.cc. */
import { rmdir } from "node:fs/promises";
import { errnoOf, failure } from "../errors.js";
import { ByteReader, ByteWriter } from "../layers/encoding/bytes.js";
import { nameOf, type Path, parentOf, ROOT, toText } from "../layers/encoding/paths.js";
import { unlessMissing } from "../platform/disk.js";
import { using } from "../platform/files.js";
import { readSystemError, writeIdentity } from "../platform/native-jobs.js";
import type { Storage } from "../store/storage.js";
import { mirrorDirectories } from "./checkout/rename.js";
import { Cursor, type DirectoryHandle, findDirectory, handleOf, unlessGone } from "./directory.js";
import { type Timestamp, writeTimestamp } from "./timestamp.js";

/** A process may go on making files in what is being erased. */
const MAX_PASSES = 20;

/** Files that have been written since a time are moved to the same paths in another directory. */
export interface KeepRecent {
  since: Timestamp;
  to: DirectoryHandle;
}

/** Returns the files that it has spared because they were written since the stamp. */
async function eraseOnce(
  storage: Storage,
  place: DirectoryHandle,
  root: number,
  paths: readonly Path[],
  since?: Timestamp,
): Promise<Path[]> {
  const { batches, layout } = storage;
  const settings = new ByteWriter().uint(batches.sliceMs).uint(root).uint(place.device);
  writeIdentity(settings, handleOf(layout.root).identity);
  settings.flag(since !== undefined);
  if (since) writeTimestamp(settings, since);
  const first = new ByteWriter();
  for (const path of paths) first.sized(path).flag(false).uint(1);
  const spared: Path[] = [];
  for (let todo = first.peek(); todo.length > 0; ) {
    const answer = await batches.run("erase", [Buffer.concat([settings.peek(), todo])]);
    for (const list = new ByteReader(answer.block()); !list.done; ) spared.push(list.sized());
    todo = answer.block();
    if (answer.done) continue;
    const path = answer.sized();
    throw failure(readSystemError(answer), "delete", `${place.path}/${toText(path)}`);
  }
  return spared;
}

function moveOut(from: Cursor, to: DirectoryHandle, path: Path): void {
  const [parent, name] = [parentOf(path), nameOf(path)];
  using(new Cursor(to), ({ root }) =>
    using(mirrorDirectories(from.root, root, parent), (target) => {
      if (target.statOf(name)) target.remove(name, false);
      from.at(parent).move(name, target, name);
    }),
  );
}

/** Deletes paths with all below them, as `erase` does. The root itself stays. */
export async function erasePaths(
  storage: Storage,
  place: DirectoryHandle,
  paths: readonly Path[],
  salvage?: KeepRecent,
): Promise<void> {
  let cursor: Cursor | undefined;
  try {
    cursor = new Cursor(place);
    const opened = cursor;
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const spared = await eraseOnce(storage, place, opened.root.descriptor, paths, salvage?.since);
      if (!salvage || spared.length === 0) return;
      await storage.context.timeSlice.each(spared, (path) => unlessGone(() => moveOut(opened, salvage.to, path)));
      opened.leave();
    }
  } catch (error) {
    // Someone else may have been deleting it too.
    if (errnoOf(error) !== "ENOENT") throw failure(error, "delete", place.path);
  } finally {
    cursor?.close();
  }
}

/**
 * Deletes a directory and all below it, following no symlink. It spares other mounts and the store, and so the
 * directories above those. Returns whether the directory is gone.
 */
export async function erase(storage: Storage, path: string): Promise<boolean> {
  const place = findDirectory(path);
  if (!place) return true;
  await erasePaths(storage, place, [ROOT]);
  try {
    await unlessMissing(rmdir(path));
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EBUSY") return false;
    throw failure(error, "delete", path);
  }
}
