/** The last step of a merge: the times of what it changed, and hard-link markers that fit the merged tree. */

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

/** Names stay linked if they have one marker, and the merge has left them alike. Nothing but a walk finds them all. */
async function groupsOf(objects: ObjectSource, tree: Tree, markers: Set<Path>): Promise<[Path, Entry][][]> {
  const groups = new Map<string, [Path, Entry][]>();
  for await (const { path, after } of markers.size > 0 ? walkTree(objects, tree) : []) {
    if (!markers.has(after.link)) continue;
    const key = toByteString(encodeEntries([{ ...after, name: ROOT, mtime: 0, mtimeNs: 0 }]));
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key)?.push([path, after]);
  }
  return [...groups.values()];
}

/**
 * What differs from `ours` gets the time `now`, a microsecond apart in the order of the times that it had. So a build
 * tool finds it newer than all else, and within it, what was stale still stale.
 */
export async function assignInodes(
  objects: ObjectSource & ObjectSink,
  ours: Tree,
  merged: Tree,
  now: number,
): Promise<Tree> {
  const [layer, markers, parents] = [new Layer(), new Set<Path>(), new Set<Path>()];
  const written: [Path, Entry][] = [];
  const directories: [Path, Entry][] = [];
  for await (const difference of diffTrees(objects, ours, merged)) {
    const { path, before, after } = difference;
    for (const entry of [before, after]) if (entry?.link) markers.add(entry.link);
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
  for (const group of await groupsOf(objects, merged, markers)) {
    const first = group[0] as [Path, Entry];
    // A file that only gains a name keeps its time.
    const [path, entry] = group.find(([each]) => !isWritten.has(each)) ?? first;
    const inode = {
      ...((layer.get(path) as Entry | undefined) ?? entry),
      link: group.length > 1 ? first[0] : ROOT,
    };
    for (const [member, { name }] of group) layer.set(member, { ...inode, name });
  }
  return applyLayer(objects, merged, layer);
}
