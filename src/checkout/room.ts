/** On a full disk, a checkout must delete what it discards before it can stage anything. */
import { ftruncateSync, statfsSync } from "node:fs";
import { Cursor, type Place, unlessGone } from "../capture/place.js";
import { nameOf, type Path, parentOf } from "../encoding/paths.js";
import { walkTree } from "../layers/diff.js";
import { bytesOf, type FileEntry, sameMtime, treeOf } from "../layers/entry.js";
import type { ObjectSource } from "../objects/object.js";
import { using } from "../platform/files.js";
import { task } from "../storage/context.js";
import { attempt } from "./metadata.js";
import type { Plan } from "./plan.js";

const BLOCK = 4096;

/** The files that a plan discards. None if even their space would not be enough. */
export async function filesToFree(
  objects: ObjectSource,
  path: string,
  { moves }: Plan,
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

/** Deletes those of the files that are as they were captured. An open log would keep its space, and is emptied instead. */
export const freeFiles = task(
  "freeFiles",
  (context, { place, files, logs }: { place: Place; files: [Path, FileEntry][]; logs: Path[] }): Path[] =>
    using(new Cursor(context, place), (cursor) => {
      const free = (path: Path, entry: FileEntry): boolean => {
        const [parent, name] = [cursor.at(parentOf(path)), nameOf(path)];
        const stat = parent.statOf(name);
        if (stat?.type !== "file" || stat.size !== entry.size) return false;
        // A write that fails for lack of space changes the time too.
        if (!logs.includes(path)) return sameMtime(stat, entry) && attempt(() => parent.remove(name, false));
        return (
          stat.links === 1 &&
          attempt(() => using(parent.openFile(name, "write"), (log) => ftruncateSync(log.descriptor)))
        );
      };
      return files.filter(([path, entry]) => unlessGone(() => free(path, entry))).map(([path]) => path);
    }),
);
