import { comparePaths, nameOf, type Path, parentOf, ROOT } from "../../layers/encoding/paths.js";
import type { Entry } from "../../layers/entry.js";
import { sameInode } from "../../layers/entry.js";
import { versionKey } from "../../platform/files.js";
import type { UnappliedRow } from "../../store/catalog/directories.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, isGone } from "../directory.js";
import type { Linked } from "../scan/findings.js";
import type { Changes } from "./changes.js";

/**
 * Returns the hard-link marker for each path: the first path of its group, or "" if its other names are outside the
 * workspace. Inode numbers are only used to find the groups, and are not saved.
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

/** Takes each name's inode identity from the same path in another directory, if the path exists there. */
export async function identifyIn(
  context: Context,
  handle: DirectoryHandle,
  linked: readonly Linked[],
): Promise<void> {
  const cursor = new Cursor(handle);
  const identify = (name: Linked): void => {
    try {
      const stat = name.version && cursor.at(parentOf(name.path)).statOf(nameOf(name.path));
      if (stat) name.version = versionKey(stat);
    } catch (error) {
      if (!isGone(error)) throw error;
    }
  };
  await context.timeSlice.each(linked, identify).finally(() => cursor.close());
}

/**
 * Removes a name from its hard-link group if its entry differs from the others. That can happen because the names
 * are read at different times, and an import would reject such a group.
 */
async function dropDisagreeing(changes: Changes, linked: readonly Linked[]): Promise<void> {
  const edited = new Set(
    linked.filter(({ path }) => changes.editAt(path) !== undefined).map(({ version }) => version),
  );
  const models = new Map<string, Entry>();
  for (const name of linked) {
    if (name.version === undefined || !edited.has(name.version)) continue;
    const entry = await changes.entryAt(name.path);
    if (entry && sameInode(models.get(name.version) ?? entry, entry)) models.set(name.version, entry);
    else name.version = undefined;
  }
}

/**
 * Unapplied metadata belongs to the inode, so a new hard link gets it too. Returns the rows for those new names.
 */
async function shareUnapplied(changes: Changes, markers: ReadonlyMap<Path, Path>): Promise<UnappliedRow[]> {
  const { directories } = changes.storage.catalog;
  const members = [...markers].filter(([, marker]) => marker !== ROOT);
  const byGroup = new Map<Path, UnappliedRow>();
  const others = members.filter(([path, marker]) => {
    const row = byGroup.has(marker)
      ? undefined
      : directories.unappliedAt(changes.settings.key, parentOf(path), nameOf(path));
    if (row) byGroup.set(marker, row);
    return !row;
  });
  const added: UnappliedRow[] = [];
  for (const [path, marker] of others) {
    const row = byGroup.get(marker);
    const [model, own] = row ? [await changes.entryAt(row.path), await changes.entryAt(path)] : [];
    if (!row || !model || !own || sameInode(model, own)) continue;
    changes.layer.set(path, { ...model, name: own.name });
    // The new name may outlive the other one, and withheld metadata must stay recorded as long as it is carried
    // forward.
    added.push({ ...row, path });
  }
  return added;
}

/**
 * Gives each name in the layer the marker of its hard-link group. Returns the rows of unapplied metadata that this
 * adds.
 */
export async function markHardLinks(changes: Changes): Promise<UnappliedRow[]> {
  // A name that changed while it was read may no longer share its inode.
  const linked = changes.findings.linked.map((name) =>
    (changes.problems.get(name.path) ?? "recent") === "recent" ? name : { ...name, version: undefined },
  );
  const added = changes.settings.hasUnapplied ? await shareUnapplied(changes, linkMarkers(linked)) : [];
  await dropDisagreeing(changes, linked);
  const markers = linkMarkers(linked);
  for (const { path, link } of linked) {
    const marker = markers.get(path) ?? ROOT;
    const entry = marker === link ? changes.editAt(path) : await changes.entryAt(path);
    if (entry) changes.layer.set(path, { ...entry, link: marker });
  }
  return added;
}
