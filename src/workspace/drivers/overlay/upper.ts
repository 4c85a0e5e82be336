/** Writes the initial content of a new upper directory. */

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
  /**
   * The files to relocate. Cached layers are shared and keep the saved bytes, so each workspace needs its own
   * copies.
   */
  references: ReferenceRoots;
  /** The workspace's directory. */
  path: string;
}

/** Writes the relocated files, unsynced, and copies up the parent directories of those and of the carried paths. */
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
    if (forCarried.has(path)) next.unsynced.add(`${next.relativeUpper}/${path}`);
  }
  if (items.length === 0) return;
  const bytes = items.reduce((sum, { entry }) => sum + (entry.type === "file" ? bytesOf(entry) : 0), 0);
  const relocate = relocating(references, contents.path);
  await stage(
    storage,
    { target: { staging: next.upper, policy: { trusted, xattrNamespace: marks } }, items, bytes, relocate },
    call,
  );
}
