/** On a full disk, a checkout must delete what it discards before it can stage anything. */

import { statfsSync } from "node:fs";
import { walkTree } from "../../layers/diff.js";
import { nameOf, type Path, parentOf } from "../../layers/encoding/paths.js";
import { bytesOf, type FileEntry, treeOf } from "../../layers/entry.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import { usingAsync } from "../../platform/files.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, unlessGone } from "../directory.js";
import { attempt } from "../set-metadata.js";
import { isBefore, type Timestamp } from "../timestamp.js";
import type { CheckoutPlan } from "./plan.js";

const BLOCK = 4096;

/** Returns the files that a plan discards, or none if deleting them would not free enough space. */
export async function filesToFree(
  objects: ObjectSource,
  path: string,
  { moves }: CheckoutPlan,
): Promise<[Path, FileEntry][]> {
  const files: [Path, FileEntry][] = [];
  let balance = statfsSync(path).bavail * statfsSync(path).bsize;
  for (const move of moves) {
    const { before, after } = move;
    if (after) balance -= bytesOf(after) + BLOCK * (1 + treeOf(after).entries);
    if (before?.type === "file") files.push([move.path, before]);
    for await (const below of walkTree(objects, treeOf(before), move.path))
      if (below.after.type === "file") files.push([below.path, below.after]);
  }
  return files.reduce((sum, [, { size }]) => sum + Math.ceil(size / BLOCK) * BLOCK, balance) >= 0 ? files : [];
}

interface FreeInput {
  directory: DirectoryHandle;
  files: [Path, FileEntry][];
  since: Timestamp;
  /** The capture's uncacheable files, whose times do not show whether they changed. */
  uncacheable: Path[];
}

/** Deletes the files that are unchanged since the capture, and returns their paths. */
export async function freeFiles(
  { timeSlice }: Context,
  { directory: handle, files, since, uncacheable }: FreeInput,
): Promise<Path[]> {
  const free = (cursor: Cursor, path: Path, entry: FileEntry): boolean => {
    const [parent, name] = [cursor.at(parentOf(path)), nameOf(path)];
    const stat = parent.statOf(name);
    const isSame =
      stat?.type === "file" &&
      stat.size === entry.size &&
      // A write that fails with ENOSPC still changes the times, so a file that was being written is compared by
      // size only.
      (isBefore(stat, since) || uncacheable.includes(path));
    return isSame && attempt(() => parent.remove(name, false));
  };
  const freed: Path[] = [];
  await usingAsync(new Cursor(handle), (cursor) =>
    timeSlice.eachSlow(files, ([path, entry]) => unlessGone(() => free(cursor, path, entry)) && freed.push(path)),
  );
  return freed;
}
