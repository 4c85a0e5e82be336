/** Scans only the paths that a watcher names, and takes the rest from its baseline. */

import type { LongCall } from "../../api/common.js";
import { MAX_DEPTH } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import { linksIn } from "../../layers/links.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import type { Storage } from "../../store/storage.js";
import type { NestedIgnoreFiles } from "../ignore/nested.js";
import { fingerprintOf } from "../ignore/rules.js";
import type { Findings, ScanSettings } from "../scan/findings.js";
import { scan } from "../scan/scan.js";
import type { PathSubset } from "../scan/subset.js";
import { addToSubset, entriesNamed, subsetAt } from "../scan/subset.js";
import type { KnownChanges } from "./change-log.js";
import type { ChangedPath } from "./native-watch.js";

function subsetOf(changed: readonly ChangedPath[]): PathSubset {
  const subset: PathSubset = new Map();
  for (const [path, isWhole] of changed) addToSubset(subset, path, MAX_DEPTH, isWhole);
  return subset;
}

async function touchesHardLink(objects: ObjectSource, base: Tree, subset: PathSubset): Promise<boolean> {
  const todo: [Tree, PathSubset][] = [[base, subset]];
  for (const [tree, names] of todo) {
    for (const [name, entry] of await entriesNamed(objects, tree, names.keys())) {
      const below = names.get(name);
      if (below && entry.type === "directory") todo.push([entry.tree, below]);
      else for await (const _link of linksIn(objects, name, entry)) return true;
    }
  }
  return false;
}

/**
 * Returns undefined if a full scan is needed: when the exclude rules have changed, or a hard link is involved, whose
 * other names could be anywhere.
 */
export async function scanChanged(
  storage: Storage,
  settings: ScanSettings,
  base: Tree,
  { known: { baseline, changed }, nested }: { known: KnownChanges; nested?: NestedIgnoreFiles },
  call: LongCall,
): Promise<Findings | undefined> {
  if (settings.fingerprint !== baseline.rules) return undefined;
  const subset = subsetOf([...changed, ...settings.mapped.map((path): ChangedPath => [path, true])]);
  if (await touchesHardLink(storage.objects.recent, base, subset)) return undefined;
  // These files must be read in any case, and loading the index would cost as much as the workspace is large.
  const findings = await scan(storage, { ...settings, index: undefined }, base, { subset, nested }, call);
  if (findings.linked.length > 0 || fingerprintOf(storage.context, settings.rules) !== baseline.rules)
    return undefined;

  const leftOut = new Map(baseline.leftOut.filter(([path]) => subsetAt(subset, path) === null));
  for (const [path, reason] of findings.leftOut) leftOut.set(path, reason);
  return { ...findings, leftOut: [...leftOut], partial: subset };
}
