/** Keeps the cache of layers under its budget. */
import { readdir, stat } from "node:fs/promises";
import type { GcResult } from "../../../../api/store.js";
import { unlessMissing } from "../../../../platform/disk.js";
import type { Storage } from "../../../../store/storage.js";
import { UNFINISHED } from "./build.js";
import { deleteLayer, isLeased, lockName } from "./cache.js";
import { type CachedLayer, cacheOf, layerPath, readLayer } from "./layer.js";

export type Evicted = Pick<GcResult, "layersEvicted" | "cacheFreedBytes">;

/** Lists the keys of all layers, including unfinished ones. */
export async function keysIn({ layout }: Storage): Promise<string[]> {
  const names = (await unlessMissing(readdir(cacheOf(layout)))) ?? [];
  return [...new Set(names.map((name) => name.replace(UNFINISHED, "")))].filter((key) =>
    /^[0-9a-f]{32}$/.test(key),
  );
}

export async function readAll(storage: Storage, keys: readonly string[]): Promise<CachedLayer[]> {
  const layers: (CachedLayer | undefined)[] = [];
  await storage.context.timeSlice.each(keys, (key) => layers.push(readLayer(storage.layout, key)));
  return layers.filter((layer) => layer !== undefined);
}

const bytesIn = (layers: Iterable<CachedLayer>): number => [...layers].reduce((sum, { bytes }) => sum + bytes, 0);

export async function cacheBytes(storage: Storage): Promise<number> {
  return bytesIn(await readAll(storage, await keysIn(storage)));
}

interface Trim {
  budget: number;
  /** Whether anything could still ask for the layer's tree. */
  isWanted(layer: CachedLayer): boolean;
  dryRun: boolean;
  /** Also evicts the layers on top of an unwanted layer, so that the unwanted layer can be evicted. */
  thorough: boolean;
}

class Eviction {
  readonly #storage: Storage;
  /** The layers that are left, and those that have appeared since the start. */
  readonly layers = new Map<string, CachedLayer>();
  readonly #seen = new Set<string>();

  constructor(storage: Storage) {
    this.#storage = storage;
  }

  /** Reads the layers that have appeared since the last call, and returns their keys. */
  async refresh(): Promise<string[]> {
    const keys = (await keysIn(this.#storage)).filter((key) => !this.#seen.has(key));
    for (const layer of await readAll(this.#storage, keys)) {
      this.layers.set(layer.key, layer);
      this.#seen.add(layer.key);
    }
    return keys;
  }

  /**
   * Checks leases first: a lease is released only once the workspace or layer that depends on this layer exists.
   */
  async #isInUse(key: string): Promise<boolean> {
    if (isLeased(this.#storage, key)) return true;
    if (this.#storage.catalog.workspaces.all().some(({ mounting }) => mounting?.layer === key)) return true;
    await this.refresh();
    return [...this.layers.values()].some(({ below }) => below.includes(key));
  }

  async evict(key: string, dryRun: boolean): Promise<boolean> {
    const lock = dryRun ? { release() {} } : this.#storage.leases.tryLock(lockName(key));
    try {
      if (!lock || (await this.#isInUse(key))) return false;
      if (!dryRun) {
        await deleteLayer(this.#storage, key);
        // A fork may rebuild this layer on top of one that is still to be considered for eviction.
        this.#seen.delete(key);
      }
      this.layers.delete(key);
      return true;
    } finally {
      lock?.release();
    }
  }
}

/** Evicts unfinished and unwanted layers, then the least recently used. Calls must not overlap. */
export async function trimCache(storage: Storage, { budget, isWanted, dryRun, thorough }: Trim): Promise<Evicted> {
  const eviction = new Eviction(storage);
  const result = { layersEvicted: 0, cacheFreedBytes: 0 };
  for (const key of await eviction.refresh())
    if (!eviction.layers.has(key) && (await eviction.evict(key, dryRun))) result.layersEvicted++;

  const usedAt = new Map<string, number>();
  for (const { key, below } of eviction.layers.values()) {
    const { mtimeMs = 0 } = (await unlessMissing(stat(layerPath(storage.layout, key)))) ?? {};
    // Using a layer uses all layers below it, so no layer is ordered before those above it.
    for (const each of [key, ...below]) usedAt.set(each, Math.max(mtimeMs, usedAt.get(each) ?? 0));
  }
  const oldestFirst = [...eviction.layers.values()].sort(
    (a, b) => (usedAt.get(a.key) ?? 0) - (usedAt.get(b.key) ?? 0) || b.below.length - a.below.length,
  );
  const unwanted = new Set(oldestFirst.filter((layer) => !isWanted(layer)).map(({ key }) => key));
  const isDue = ({ key, below }: CachedLayer): boolean =>
    (thorough ? [key, ...below] : [key]).some((each) => unwanted.has(each));
  let bytes = bytesIn(oldestFirst);
  for (const byBudget of [false, true]) {
    for (const layer of oldestFirst) {
      const shouldEvict = eviction.layers.has(layer.key) && (isDue(layer) || (byBudget && bytes > budget));
      if (!shouldEvict || !(await eviction.evict(layer.key, dryRun))) continue;
      bytes -= layer.bytes;
      result.layersEvicted++;
      result.cacheFreedBytes += layer.bytes;
    }
  }
  return result;
}
