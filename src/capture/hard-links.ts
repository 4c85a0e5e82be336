import { comparePaths, nameOf, type Path, parentOf, ROOT } from "../encoding/paths.js";
import { versionKey } from "../platform/files.js";
import type { Context } from "../storage/context.js";
import type { Linked } from "./findings.js";
import { Cursor, isGone, type Place } from "./place.js";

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

/** Takes each name's identity from the same path in another directory, where that has one. */
export async function identifyIn(context: Context, place: Place, linked: readonly Linked[]): Promise<void> {
  const cursor = new Cursor(place);
  const identify = (name: Linked): void => {
    try {
      const stat = name.version && cursor.at(parentOf(name.path)).statOf(nameOf(name.path));
      if (stat) name.version = versionKey(stat);
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  };
  await context.pace.each(linked, identify).finally(() => cursor.close());
}
