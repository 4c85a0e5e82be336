/** The snapshots of a chain that changed some paths. It uses no Node built-in. */
import type { LogOptions, Snapshot } from "../api/snapshots.js";
import { throwIfAborted } from "../errors.js";
import { bothDirectories, type Difference, diffTrees } from "../layers/diff.js";
import { lookup } from "../layers/directory.js";
import { type Path, parsePath, ROOT } from "../layers/encoding/paths.js";
import { type Entry, sameContent, treeOf } from "../layers/entry.js";
import type { ObjectSource } from "../layers/packs/object.js";
import { type Finder, type HeldSnapshot, type SnapshotGraph, snapshotOf } from "./graph.js";

/** The `include` and `exclude` patterns: which directories to enter, and which paths match. */
interface Patterns {
  touches(directory: Path): boolean;
  passes(path: Path, difference: Difference): boolean;
}

/** Metadata does not count: a revert or a build gives new times to files that are the same. */
function changesContent(difference: Difference): boolean {
  const { before, after } = difference;
  return before && after ? !bothDirectories(difference) && !sameContent(before, after) : before !== after;
}

/** A directory's hash also covers metadata, so a directory that differs is searched for a change of content. */
async function differs(objects: ObjectSource, top: Difference, patterns?: Patterns): Promise<boolean> {
  const counts = (each: Difference): boolean => changesContent(each) && (patterns?.passes(each.path, each) ?? true);
  if (counts(top)) return true;
  const descend = ({ path }: Difference): boolean => patterns?.touches(path) ?? true;
  for await (const below of diffTrees(objects, treeOf(top.before), treeOf(top.after), { under: top.path, descend }))
    if (counts(below)) return true;
  return false;
}

interface Step {
  held: HeldSnapshot;
  /** The snapshot's entry at each of the paths. */
  entries: (Entry | undefined)[];
}

/** Walks up from `tip`, at the cost of a lookup for each snapshot and path, and no further than `limit` needs. */
export async function history(
  graph: SnapshotGraph,
  tip: Finder,
  options: LogOptions,
  { objects = graph.objects, patterns, pause }: { objects?: ObjectSource; patterns?: Patterns; pause(): unknown },
): Promise<Snapshot[]> {
  const { area = "files", limit = Number.POSITIVE_INFINITY, signal } = options;
  const paths: Path[] | undefined = options.paths?.map(parsePath) ?? (patterns && [ROOT]);
  const found: Snapshot[] = [];
  if (!paths) {
    for (let row = tip(); row && found.length < limit; row = graph.parentOf(row)) {
      throwIfAborted(signal);
      found.push(await snapshotOf(graph, row));
      await pause();
    }
    return found;
  }

  const step = async (find: Finder): Promise<Step> => {
    const held = graph.hold("read", find);
    try {
      const entries: Step["entries"] = [];
      for (const path of paths) entries.push(await lookup(objects, held.roots[area], path));
      return { held, entries };
    } catch (error) {
      held.release();
      throw error;
    }
  };
  let child = await step(tip);
  try {
    while (child.held.row && found.length < limit) {
      throwIfAborted(signal);
      const { held, entries } = child;
      const row = child.held.row;
      // The parent is looked up each time, since a removal may have reparented the snapshot.
      child = await step(() => graph.parentOf(row));
      try {
        for (const [index, path] of paths.entries()) {
          if (!(await differs(objects, { path, before: child.entries[index], after: entries[index] }, patterns)))
            continue;
          found.push(await snapshotOf(graph, row));
          break;
        }
      } finally {
        held.release();
      }
      await pause();
    }
    return found;
  } finally {
    child.held.release();
  }
}
