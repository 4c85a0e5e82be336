/** Finds the cached layers whose files differ from the snapshot that they were built from. */

import { damageIn, errnoOf, quote, VarveError } from "../errors.js";
import { toText } from "../layers/encoding/paths.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { Storage } from "../store/storage.js";
import { allSnapshots } from "../tree/store-graph.js";
import { keysIn, readAll } from "../workspace/drivers/overlay/cache/evict.js";
import { type CachedLayer, keyOf, lowerOf } from "../workspace/drivers/overlay/cache/layer.js";
import { compareLayer } from "./compare-layer.js";

export interface DamagedLayer {
  key: string;
  message: string;
}

/** Describes the damage in a layer. Returns null if there is none, and undefined if the layer cannot be checked. */
async function faultOf(
  storage: Storage,
  layer: CachedLayer,
  base: CachedLayer | undefined,
  signal: AbortSignal | undefined,
): Promise<string | null | undefined> {
  try {
    const compare = () => compareLayer(storage, layer, base, signal);
    // As with packs, one EIO may be transient, and a second counts as damage.
    const mismatch = await compare().catch((error) =>
      errnoOf(error) === "EIO" ? compare() : Promise.reject(error),
    );
    return mismatch ? `${quote(toText(mismatch.path))} ${mismatch.what}` : null;
  } catch (error) {
    const errno = errnoOf(error);
    // Either gc has deleted the layer's tree, or the layer has files that only root may read.
    if (damageIn(error) !== undefined || errno === "EACCES") return undefined;
    const isMalformed = errno === undefined && !(error instanceof VarveError);
    if (isMalformed || errno === "ENOENT" || errno === "ENOTDIR" || errno === "EIO") return "it cannot all be read";
    throw error;
  }
}

/** The keys of layers that a fork would use, but whose layer.json describes different content. */
async function misdescribed(storage: Storage, layers: readonly CachedLayer[]): Promise<Set<string>> {
  const { context } = storage;
  // A mismatch is harmless if the layer was built in another user namespace, since its key is never used here.
  const mismatched = new Set(layers.filter((layer) => keyOf(context, layer) !== layer.key).map(({ key }) => key));
  const found = new Set<string>();
  await context.timeSlice.each(mismatched.size > 0 ? await allSnapshots(storage) : [], (row) => {
    for (const xattrNamespace of ["trusted.overlay.", "user.overlay."] as const) {
      const key = keyOf(context, lowerOf(rootsOf(row).files, row.trusted, xattrNamespace));
      if (mismatched.has(key)) found.add(key);
    }
  });
  return found;
}

/**
 * The caller must keep gc from running. Layers above a damaged one are skipped, since they are set aside with it.
 */
export async function findDamagedLayers(
  storage: Storage,
  signal: AbortSignal | undefined,
): Promise<DamagedLayer[]> {
  const layers = await readAll(storage, await keysIn(storage));
  const wrong = await misdescribed(storage, layers);
  const intact = new Map<string | undefined, CachedLayer>();
  const damaged = new Map<string, DamagedLayer>();
  for (const layer of layers.sort((a, b) => a.below.length - b.below.length)) {
    const { key, below } = layer;
    if (below.some((each) => damaged.has(each))) continue;
    const fault = wrong.has(key)
      ? "its description is wrong"
      : await faultOf(storage, layer, intact.get(below[0]), signal);
    if (fault === null) intact.set(key, layer);
    else if (fault) damaged.set(key, { key, message: `the cached layer ${key} is damaged: ${fault}` });
  }
  return [...damaged.values()];
}
