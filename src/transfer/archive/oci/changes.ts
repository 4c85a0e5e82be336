/** The members of the OCI layer that turns one tree into another. */

import { quote, VarveError } from "../../../errors.js";
import { type Difference, diffTrees, walkTree } from "../../../layers/diff.js";
import {
  comparePaths,
  join,
  MAX_NAME_BYTES,
  type Name,
  type Path,
  parentOf,
  ROOT,
  toText,
} from "../../../layers/encoding/paths.js";
import { EMPTY_CONTENT, type Entry, fileEntry, PLAIN_DIRECTORY, type Tree } from "../../../layers/entry.js";
import { LONG_NAME, overLimit } from "../../../layers/limits.js";
import { type ArchiveItem, type ExportSource, storedItem } from "../items.js";
import { WHITEOUT } from "./spec.js";

/** Does not descend into a deleted or replaced directory, since the whiteout or new entry removes all below it. */
function differences({ objects }: ExportSource, lower: Tree, upper: Tree): AsyncGenerator<Difference> {
  return diffTrees(objects, lower, upper, { descend: ({ after }) => after?.type === "directory" });
}

function reservedName(path: Path): VarveError {
  const message = `OCI cannot carry ${quote(toText(path))}: in an OCI layer, a name that starts with "${WHITEOUT}" deletes a file. Rename it, and export with squash: true if an earlier snapshot has it.`;
  return new VarveError("UNSUPPORTED", message, { reason: "name", argument: "squash", path: toText(path) });
}

/** Throws for a name that OCI cannot represent, and returns the hard-link groups that the layer touches. */
async function checkChanges(source: ExportSource, lower: Tree, upper: Tree): Promise<Set<Path>> {
  const groups = new Set<Path>();
  for await (const { path, before, after } of differences(source, lower, upper)) {
    await source.advance(0);
    if (after?.name.startsWith(WHITEOUT)) throw reservedName(path);
    if (!after && WHITEOUT.length + (before as Entry).name.length > MAX_NAME_BYTES)
      throw overLimit(path, {
        ...LONG_NAME,
        what: "been deleted, and has a name",
        max: MAX_NAME_BYTES - WHITEOUT.length,
      });
    for (const entry of [before, after]) if (entry?.link) groups.add(entry.link);
  }
  return groups;
}

/** The members of the hard-link groups and the directories above them, in walk order. */
async function* membersOf(
  source: ExportSource,
  tree: Tree,
  groups: ReadonlySet<Path>,
): AsyncGenerator<[Path, Entry]> {
  if (groups.size === 0) return;
  let unsent: [Path, Entry][] = [];
  for await (const { path, after } of walkTree(source.objects, tree)) {
    await source.advance(0);
    while (unsent.length > 0 && unsent.at(-1)?.[0] !== parentOf(path)) unsent.pop();
    unsent.push([path, after]);
    if (after.link === ROOT || !groups.has(after.link)) continue;
    yield* unsent;
    unsent = [];
  }
}

function whiteout(path: Path, hidden: Entry): ArchiveItem {
  const name = (WHITEOUT + hidden.name) as Name;
  return {
    path: join(parentOf(path), name),
    entry: fileEntry(name, { ...PLAIN_DIRECTORY, mode: 0 }, EMPTY_CONTENT),
  };
}

/**
 * Runtimes unpack each layer into a directory of its own, where a link cannot reach a lower layer's file. So a
 * hard-link group that changes in any way is written whole.
 */
export async function* layerItems(source: ExportSource, lower: Tree, upper: Tree): AsyncGenerator<ArchiveItem> {
  const linked = membersOf(source, upper, await checkChanges(source, lower, upper));
  let next = await linked.next();
  for await (const { path, before, after } of differences(source, lower, upper)) {
    for (; !next.done && comparePaths(next.value[0], path) <= 0; next = await linked.next()) {
      if (next.value[0] !== path) yield storedItem(source, ...next.value);
    }
    yield after ? storedItem(source, path, after) : whiteout(path, before as Entry);
  }
  for (; !next.done; next = await linked.next()) yield storedItem(source, ...next.value);
}
