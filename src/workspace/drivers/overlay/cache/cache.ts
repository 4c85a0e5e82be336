/**
 * Finds or builds the cached layer for a tree. A user leases a layer, then checks under the layer's lock that it
 * exists. Eviction takes the same lock, and skips layers that are leased, mounted or below another layer.
 */
import { existsSync, utimesSync } from "node:fs";
import type { LongCall } from "../../../../api/common.js";
import { unlessDamage } from "../../../../errors.js";
import { erase } from "../../../../files/erase.js";
import type { PageSource } from "../../../../layers/directory.js";
import { cancellable } from "../../../../layers/packs/object.js";
import { poll } from "../../../../platform/waiting.js";
import { storeBusy } from "../../../../store/layout.js";
import { type Lease, liveLeases } from "../../../../store/leases.js";
import type { Storage } from "../../../../store/storage.js";
import { buildLayer, UNFINISHED } from "./build.js";
import { Delta } from "./delta.js";
import { type CachedLayer, keyOf, type Lower, layerPath, readLayer, treeIn } from "./layer.js";

/** The kernel allows 500, but the first lookup of every name tries each in turn. */
const MAX_LAYERS = 16;

export interface HeldLayer {
  layer: CachedLayer;
  release(): void;
}

export function lockName(key: string): string {
  return `layer-${key}`;
}

export function leaseLayer({ leases }: Storage, key: string): Lease {
  return leases.take("read", lockName(key));
}

export function isLeased({ layout }: Storage, key: string): boolean {
  return liveLeases(layout, (_kind, subject) => subject === lockName(key)).length > 0;
}

/** Renames a layer away atomically, then deletes it. The caller holds the layer's lock. */
export async function deleteLayer(storage: Storage, key: string): Promise<void> {
  const { layout, options } = storage;
  const [path, trash] = [layerPath(layout, key), layerPath(layout, key + UNFINISHED)];
  await erase(storage, trash);
  if (!existsSync(path)) return;
  await options.disk.rename(path, trash);
  // Without this sync, a power loss could restore the name of a half-deleted layer.
  await options.disk.syncDirectory(layerPath(layout, ""));
  await erase(storage, trash);
}

function markUsed({ layout }: Storage, key: string): void {
  try {
    utimesSync(layerPath(layout, key), new Date(), new Date());
  } catch {
    // The layer is merely evicted sooner.
  }
}

/** Leases a layer, and calls `find` under its lock. */
async function hold(
  storage: Storage,
  key: string,
  { signal, timeoutMs }: { signal: AbortSignal | undefined; timeoutMs: number },
  find: () => Promise<CachedLayer | undefined>,
): Promise<HeldLayer | undefined> {
  const { release } = leaseLayer(storage, key);
  let layer: CachedLayer | undefined;
  try {
    const locked = async (): Promise<void> => {
      const lock = await poll(() => storage.leases.tryLock(lockName(key)), timeoutMs, signal);
      if (!lock) throw storeBusy("building a cached layer");
      layer = await find().finally(lock.release);
    };
    await storage.queues.run(lockName(key), locked, signal);
    if (layer) markUsed(storage, key);
    return layer && { layer, release };
  } finally {
    if (!layer) release();
  }
}

/** Whether `base` was built with an xattr namespace and privileges that are also correct for `lower`. */
function isCompatible(base: CachedLayer, lower: Lower): boolean {
  return base.marks === lower.marks && (base.trusted === lower.trusted || (lower.trusted && !base.withheld));
}

/** Calls `build` with the changes from the first usable cached layer among `relatives`, or from the empty tree. */
async function withDelta(
  storage: Storage,
  lower: Lower,
  relatives: Iterable<Lower>,
  call: LongCall,
  build: (delta: Delta) => Promise<CachedLayer>,
): Promise<CachedLayer> {
  const { context, layout, options } = storage;
  const [objects, tree] = [cancellable(storage.objects, call.signal), treeIn(lower)];
  const recent: PageSource = { ...objects, pages: storage.objects.recent.pages };
  for (const relative of relatives) {
    const found = readLayer(layout, keyOf(context, relative));
    if (!found || !isCompatible(found, lower)) continue;
    // A stack that is full is flattened: the new layer holds all that has changed since its bottom.
    const key = found.below.length + 1 < MAX_LAYERS ? found.key : (found.below.at(-1) as string);
    const waiting = { signal: call.signal, timeoutMs: options.lockTimeoutMs };
    const base = await hold(storage, key, waiting, async () => readLayer(layout, key));
    if (!base) continue;
    try {
      // gc may have deleted the base's tree. If the wanted tree is damaged instead, the final plan below throws.
      const delta = await Delta.plan(recent, layout, tree, base.layer).catch(unlessDamage);
      if (delta && delta.added.files < tree.files && isCompatible(base.layer, lower)) return await build(delta);
    } finally {
      base.release();
    }
  }
  return build(await Delta.plan(objects, layout, tree));
}

/**
 * Leases the layer for `lower`, building it only once however many callers ask concurrently. `relatives` are
 * similar trees that may be cached, likeliest first. The caller protects the tree from gc.
 */
export async function holdLayer(
  storage: Storage,
  lower: Lower,
  relatives: Iterable<Lower>,
  call: LongCall,
  key = keyOf(storage.context, lower),
): Promise<HeldLayer> {
  const { entries, bytes } = treeIn(lower);
  // Another process may be building the layer, so allow the time that a slow disk needs.
  const timeoutMs = storage.options.lockTimeoutMs + entries + bytes / 10_000;
  const held = await hold(storage, key, { signal: call.signal, timeoutMs }, async () => {
    const cached = readLayer(storage.layout, key);
    if (cached) return cached;
    await deleteLayer(storage, key);
    return withDelta(storage, lower, relatives, call, (delta) => buildLayer(storage, key, lower, delta, call));
  });
  return held as HeldLayer;
}
