/** What a new upper directory begins with. */

import type { LongCall } from "../../../api/common.js";
import type { StageItem } from "../../../files/checkout/items.js";
import { relocating } from "../../../files/checkout/relocate.js";
import { stage } from "../../../files/checkout/stage.js";
import type { ReferenceRoots } from "../../../files/relocate/references.js";
import { lookup } from "../../../layers/directory.js";
import { ancestorsOf, comparePaths, type Path, ROOT } from "../../../layers/encoding/paths.js";
import { bytesOf } from "../../../layers/entry.js";
import type { Storage } from "../../../store/storage.js";
import { treeIn } from "./cache/layer.js";
import type { NewGeneration } from "./generation.js";

interface Contents {
  /** Paths that will be moved in. */
  carried: Path[];
  /** Cached layers are shared and keep the saved bytes, so each workspace has its own of these files. */
  references: ReferenceRoots;
  /** The workspace's directory. */
  path: string;
}

/** Writes the relocated files, unsynced, and the directories above all the paths, as the layer below has them. */
export async function fillUpper(
  storage: Storage,
  next: NewGeneration,
  contents: Contents,
  call: LongCall,
): Promise<void> {
  const { carried, references } = contents;
  const { trusted, marks } = next.mounting;
  const [forCarried, items] = [ancestorsOf(carried), [] as StageItem[]];
  const paths = new Set([...forCarried, ...ancestorsOf(references.keys()), ...references.keys()]);
  for (const path of [...paths].filter((each) => each !== ROOT).sort(comparePaths)) {
    const entry = await lookup(storage.objects.recent, treeIn(next.mounting), path);
    if (entry) items.push({ path, at: path, entry });
    if (forCarried.has(path)) next.unsynced.add(`${next.upperInHome}/${path}`);
  }
  if (items.length === 0) return;
  const bytes = items.reduce((sum, { entry }) => sum + (entry.type === "file" ? bytesOf(entry) : 0), 0);
  const site = { staging: next.upper, policy: { trusted, marks } };
  await stage(storage, { site, items, bytes, relocate: relocating(references, contents.path) }, call);
}
