/** An owner may lend itself the permission to read what it has made unreadable, so that a revert can mend that. */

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

/** Each directory before its content. */
export type TemporaryModes = [path: Path, mode: number][];

function neededBy({ type }: Pick<Stat, "type">): number {
  return type === "directory" ? 0o500 : type === "file" ? 0o400 : 0;
}

export async function grantAccess(
  context: Context,
  settings: ScanSettings,
  paths: Path[] | undefined,
): Promise<TemporaryModes> {
  const [coverage, scope, temporaryModes] = [new SkipRules(settings), new Scope(paths), [] as TemporaryModes];
  const cursor = new Cursor(settings.place);
  const visit = (path: Path, todo: Path[]): void =>
    using(cursor.root.openDirectory(path), (directory) => {
      for (const name of directory.list().names) {
        const child = join(path, name);
        const stat = scope.touches(child) ? directory.statOf(name) : undefined;
        if (!stat || coverage.reasonFor(path, name, stat)) continue;
        const isReadable =
          (stat.mode & neededBy(stat)) === neededBy(stat) ||
          (attempt(() => using(directory.openInode(name), (inode) => inode.chmod(stat.mode | neededBy(stat)))) &&
            temporaryModes.push([child, stat.mode]) > 0);
        if (isReadable && stat.type === "directory") todo.push(child);
      }
    });
  try {
    for (let path: Path | undefined = ROOT, todo: Path[] = []; path !== undefined; path = todo.pop()) {
      // The capture will name what belongs to someone else.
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
  place: DirectoryHandle,
  temporaryModes: TemporaryModes,
): Promise<void> {
  return usingAsync(new Cursor(place), (cursor) =>
    timeSlice.eachSlow(temporaryModes.toReversed(), ([path, mode]) => {
      const repay = (): void =>
        using(cursor.at(parentOf(path)).openInode(nameOf(path)), (inode) => {
          const stat = inode.stat();
          if (neededBy(stat) !== 0 && stat.mode === (mode | neededBy(stat))) inode.chmod(mode);
        });
      attempt(() => unlessGone(repay));
    }),
  );
}

/** A tree that was captured with permissions on loan, with the modes that it had before. */
export async function withOriginalModes(
  objects: ObjectSource & ObjectSink,
  tree: Tree,
  temporaryModes: TemporaryModes,
): Promise<Tree> {
  const layer = new Layer();
  // The names of a file share its mode, and only the first was found without the permission.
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
