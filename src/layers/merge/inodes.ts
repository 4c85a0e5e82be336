/**
 * The last step of a merge: sets the mtimes of changed entries, and updates hard-link groups to fit the merged
 * tree.
 */

import { applyLayer } from "../apply.js";
import { bothDirectories, diffTrees, walkTree } from "../diff.js";
import { toByteString } from "../encoding/bytes.js";
import { type Path, parentOf, ROOT } from "../encoding/paths.js";
import type { Entry, Time, Tree } from "../entry.js";
import { encodeEntries } from "../entry-codec.js";
import { Layer } from "../layer.js";
import type { ObjectSink, ObjectSource } from "../packs/object.js";
import { isUnchanged } from "./entries.js";

function timeAt(microseconds: number): Time {
  return { mtime: Math.floor(microseconds / 1e6), mtimeNs: (microseconds % 1e6) * 1000 };
}

/**
 * Paths stay hard-linked if they have the same `link` and are still identical after the merge. Finding all members
 * of a group takes a walk of the whole tree.
 */
async function groupsOf(objects: ObjectSource, tree: Tree, links: Set<Path>): Promise<[Path, Entry][][]> {
  const groups = new Map<string, [Path, Entry][]>();
  for await (const { path, after } of links.size > 0 ? walkTree(objects, tree) : []) {
    if (!links.has(after.link)) continue;
    const key = toByteString(encodeEntries([{ ...after, name: ROOT, mtime: 0, mtimeNs: 0 }]));
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push([path, after]);
  }
  return [...groups.values()];
}

/**
 * Entries that differ from `ours` get mtimes from `now` on, a microsecond apart and in the order of their original
 * mtimes. A build tool then sees them as newer than all other files, and a stale output among them stays stale.
 */
export async function assignInodes(
  objects: ObjectSource & ObjectSink,
  ours: Tree,
  merged: Tree,
  now: number,
): Promise<Tree> {
  const [layer, links, parents] = [new Layer(), new Set<Path>(), new Set<Path>()];
  const written: [Path, Entry][] = [];
  const directories: [Path, Entry][] = [];
  for await (const difference of diffTrees(objects, ours, merged)) {
    const { path, before, after } = difference;
    for (const entry of [before, after]) if (entry?.link) links.add(entry.link);
    if (!bothDirectories(difference)) parents.add(parentOf(path)).add(path);
    if (after?.type === "directory") directories.push([path, after]);
    else if (after && !isUnchanged(before, after)) written.push([path, after]);
    else if (after && before) layer.set(path, { ...before, link: after.link });
  }
  for (const [path, entry] of directories)
    if (parents.has(path)) layer.at(path).metadata = { ...entry, ...timeAt(1000 * now) };

  const order = (a: Time, b: Time): number => a.mtime - b.mtime || a.mtimeNs - b.mtimeNs;
  written.sort(([, a], [, b]) => order(a, b));
  let [time, last]: [number, Time | undefined] = [1000 * now, undefined];
  for (const [path, entry] of written) {
    if (last && order(last, entry) !== 0) time++;
    last = entry;
    layer.set(path, { ...entry, ...timeAt(time) });
  }

  const isWritten = new Set(written.map(([path]) => path));
  for (const group of await groupsOf(objects, merged, links)) {
    const first = group[0] as [Path, Entry];
    // A file that only gains a hard link keeps its mtime.
    const [path, entry] = group.find(([each]) => !isWritten.has(each)) ?? first;
    const inode = {
      ...((layer.get(path) as Entry | undefined) ?? entry),
      link: group.length > 1 ? first[0] : ROOT,
    };
    for (const [member, { name }] of group) layer.set(member, { ...inode, name });
  }
  return applyLayer(objects, merged, layer);
}
