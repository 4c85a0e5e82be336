import { comparePaths, type Path, ROOT } from "../encoding/paths.js";
import type { Linked } from "./findings.js";

/**
 * The marker that each path should carry: the first path of its group, or "" if its other names are outside the
 * workspace. Inode numbers only find the groups; they are not saved.
 */
export function linkMarkers(linked: readonly Linked[]): Map<Path, Path> {
  const groups = new Map<string, { first: Path; size: number }>();
  for (const { path, version } of linked) {
    if (version === undefined) continue;
    const group = groups.get(version) ?? { first: path, size: 0 };
    if (comparePaths(path, group.first) < 0) group.first = path;
    group.size++;
    groups.set(version, group);
  }
  const markers = new Map<Path, Path>();
  for (const { path, version, link } of linked) {
    const group = version === undefined ? undefined : groups.get(version);
    if (group && group.size > 1) markers.set(path, group.first);
    else if (link !== ROOT) markers.set(path, ROOT);
  }
  return markers;
}
