/** Deletes directory trees, using native/jobs/erase.cc. */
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

/** Limits the retries, since another process may keep creating files in the tree that is being deleted. */
const MAX_PASSES = 20;

/** Files written since `since` are not deleted, but moved to the same paths in `to`. */
export interface KeepRecent {
  since: Timestamp;
  to: DirectoryHandle;
}

/** Returns the files that were kept because they were written since the timestamp. */
async function eraseOnce(
  storage: Storage,
  handle: DirectoryHandle,
  root: number,
  paths: readonly Path[],
  since?: Timestamp,
): Promise<Path[]> {
  const { nativeJobs, layout } = storage;
  const settings = new ByteWriter().uint(nativeJobs.sliceMs).uint(root).uint(handle.device);
  writeIdentity(settings, handleOf(layout.root).identity);
  settings.flag(since !== undefined);
  if (since) writeTimestamp(settings, since);
  const first = new ByteWriter();
  for (const path of paths) first.sized(path).flag(false).uint(1);
  const kept: Path[] = [];
  for (let todo = first.peek(); todo.length > 0; ) {
    const answer = await nativeJobs.run("erase", [Buffer.concat([settings.peek(), todo])]);
    for (const list = new ByteReader(answer.block()); !list.done; ) kept.push(list.sized());
    todo = answer.block();
    if (answer.done) continue;
    const path = answer.sized();
    throw failure(readSystemError(answer), "delete", `${handle.path}/${toText(path)}`);
  }
  return kept;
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

/** Deletes paths recursively, as `erase` does. The root directory itself stays. */
export async function erasePaths(
  storage: Storage,
  handle: DirectoryHandle,
  paths: readonly Path[],
  keepRecent?: KeepRecent,
): Promise<void> {
  let cursor: Cursor | undefined;
  try {
    cursor = new Cursor(handle);
    const opened = cursor;
    for (let pass = 0; pass < MAX_PASSES; pass++) {
      const kept = await eraseOnce(storage, handle, opened.root.descriptor, paths, keepRecent?.since);
      if (!keepRecent || kept.length === 0) return;
      await storage.context.timeSlice.each(kept, (path) => unlessGone(() => moveOut(opened, keepRecent.to, path)));
      opened.leave();
    }
  } catch (error) {
    // Another process may be deleting the same directory.
    if (errnoOf(error) !== "ENOENT") throw failure(error, "delete", handle.path);
  } finally {
    cursor?.close();
  }
}

/**
 * Deletes a directory recursively, without following symlinks. Other mounts, the store, and the directories above
 * them are kept. Returns whether the directory is gone.
 */
export async function erase(storage: Storage, path: string): Promise<boolean> {
  const handle = findDirectory(path);
  if (!handle) return true;
  await erasePaths(storage, handle, [ROOT]);
  try {
    await unlessMissing(rmdir(path));
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EBUSY") return false;
    throw failure(error, "delete", path);
  }
}
