/** Finds the cached layers that would give a fork other files than its snapshot has. */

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

/** What is wrong with a layer; null if nothing is, and undefined if that cannot be told. */
async function faultOf(
  storage: Storage,
  layer: CachedLayer,
  base: CachedLayer | undefined,
  signal: AbortSignal | undefined,
): Promise<string | null | undefined> {
  try {
    const compare = () => compareLayer(storage, layer, base, signal);
    // As in a pack, one failure of the device may pass, and two are damage.
    const mismatch = await compare().catch((error) =>
      errnoOf(error) === "EIO" ? compare() : Promise.reject(error),
    );
    return mismatch ? `${quote(toText(mismatch.path))} ${mismatch.what}` : null;
  } catch (error) {
    const errno = errnoOf(error);
    // gc has taken its tree, or it holds files that only root may read.
    if (damageIn(error) !== undefined || errno === "EACCES") return undefined;
    const isMalformed = errno === undefined && !(error instanceof VarveError);
    if (isMalformed || errno === "ENOENT" || errno === "ENOTDIR" || errno === "EIO") return "it cannot all be read";
    throw error;
  }
}

/** The layers that a fork would find by their keys, and whose descriptions are of something else. */
async function misdescribed(storage: Storage, layers: readonly CachedLayer[]): Promise<Set<string>> {
  const { context } = storage;
  // These may also have been built in another user namespace, under keys that nobody asks for in this one.
  const odd = new Set(layers.filter((layer) => keyOf(context, layer) !== layer.key).map(({ key }) => key));
  const found = new Set<string>();
  await context.timeSlice.each(odd.size > 0 ? await allSnapshots(storage) : [], (row) => {
    for (const marks of ["trusted.overlay.", "user.overlay."] as const) {
      const key = keyOf(context, lowerOf(rootsOf(row).files, row.trusted, marks));
      if (odd.has(key)) found.add(key);
    }
  });
  return found;
}

/** The caller keeps gc from running. The layers above a damaged one are not looked at: they go with it. */
export async function findDamagedLayers(
  storage: Storage,
  signal: AbortSignal | undefined,
): Promise<DamagedLayer[]> {
  const layers = await readAll(storage, await keysIn(storage));
  const wrong = await misdescribed(storage, layers);
  const sound = new Map<string | undefined, CachedLayer>();
  const damaged = new Map<string, DamagedLayer>();
  for (const layer of layers.sort((a, b) => a.below.length - b.below.length)) {
    const { key, below } = layer;
    if (below.some((each) => damaged.has(each))) continue;
    const fault = wrong.has(key)
      ? "its description is wrong"
      : await faultOf(storage, layer, sound.get(below[0]), signal);
    if (fault === null) sound.set(key, layer);
    else if (fault) damaged.set(key, { key, message: `the cached layer ${key} is damaged: ${fault}` });
  }
  return [...damaged.values()];
}
