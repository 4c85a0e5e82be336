/**
 * Temporarily grants the owner read access to its own unreadable files, so that a revert can repair their modes.
 */

import { applyLayer } from "../../layers/apply.js";
import { walkTree } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { join, nameOf, type Path, parentOf, ROOT, Scope } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import type { ObjectSink, ObjectSource } from "../../layers/packs/object.js";
import { type Stat, using, usingAsync } from "../../platform/files.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, unlessGone } from "../directory.js";
import type { ScanSettings } from "../scan/findings.js";
import { SkipRules } from "../scan/skip.js";
import { attempt } from "../set-metadata.js";

/** The original modes of the paths that were made readable, parents first. */
export type TemporaryModes = [path: Path, mode: number][];

function neededBy({ type }: Pick<Stat, "type">): number {
  return type === "directory" ? 0o500 : type === "file" ? 0o400 : 0;
}

export async function grantAccess(
  context: Context,
  settings: ScanSettings,
  paths: Path[] | undefined,
): Promise<TemporaryModes> {
  const [skipRules, scope, temporaryModes] = [new SkipRules(settings), new Scope(paths), [] as TemporaryModes];
  const cursor = new Cursor(settings.directory);
  const visit = (path: Path, todo: Path[]): void =>
    using(cursor.root.openDirectory(path), (directory) => {
      for (const name of directory.list().names) {
        const child = join(path, name);
        const stat = scope.touches(child) ? directory.statOf(name) : undefined;
        if (!stat || skipRules.reasonFor(path, name, stat)) continue;
        const isReadable =
          (stat.mode & neededBy(stat)) === neededBy(stat) ||
          (attempt(() => using(directory.openInode(name), (inode) => inode.chmod(stat.mode | neededBy(stat)))) &&
            temporaryModes.push([child, stat.mode]) > 0);
        if (isReadable && stat.type === "directory") todo.push(child);
      }
    });
  try {
    for (let path: Path | undefined = ROOT, todo: Path[] = []; path !== undefined; path = todo.pop()) {
      // Skip what belongs to another user. The capture will report it.
      attempt(() => unlessGone(() => visit(path as Path, todo)));
      await context.timeSlice.yieldIfOver();
    }
  } finally {
    cursor.close();
  }
  return temporaryModes;
}

export function restoreModes(
  { timeSlice }: Context,
  handle: DirectoryHandle,
  temporaryModes: TemporaryModes,
): Promise<void> {
  return usingAsync(new Cursor(handle), (cursor) =>
    timeSlice.eachSlow(temporaryModes.toReversed(), ([path, mode]) => {
      const restore = (): void =>
        using(cursor.at(parentOf(path)).openInode(nameOf(path)), (inode) => {
          const stat = inode.stat();
          if (neededBy(stat) !== 0 && stat.mode === (mode | neededBy(stat))) inode.chmod(mode);
        });
      attempt(() => unlessGone(restore));
    }),
  );
}

/** Puts the original modes back into a tree that was captured with temporary modes. */
export async function withOriginalModes(
  objects: ObjectSource & ObjectSink,
  tree: Tree,
  temporaryModes: TemporaryModes,
): Promise<Tree> {
  const layer = new Layer();
  // Hard links share one mode, but only the first name was seen before the mode was changed.
  const byMarker = new Map<Path, number>();
  for (const [path, mode] of temporaryModes) {
    const entry = await lookup(objects, tree, path);
    if (entry?.type === "directory") layer.at(path).metadata = { ...entry, mode };
    else if (entry?.link) byMarker.set(entry.link, mode);
    else if (entry) layer.set(path, { ...entry, mode });
  }
  for await (const { path, after } of byMarker.size > 0 ? walkTree(objects, tree) : []) {
    const mode = byMarker.get(after.link);
    if (mode !== undefined) layer.set(path, { ...after, mode });
  }
  return applyLayer(objects, tree, layer);
}
