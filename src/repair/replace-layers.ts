/**
 * Sets damaged layers aside, so that the next fork rebuilds them, and remounts the workspaces that use them. A
 * mount keeps showing a layer after it is renamed, so a workspace in use loses no files meanwhile.
 */
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { LongCall } from "../api/common.js";
import { failure, quote, throwIfAborted, unlessDamage } from "../errors.js";
import { presenceCheck } from "../gc/inventory.js";
import { MarkSet } from "../gc/mark.js";
import { ROOT } from "../layers/encoding/paths.js";
import { newId } from "../platform/ids.js";
import { poll } from "../platform/waiting.js";
import { isVisible } from "../store/catalog/workspaces.js";
import { storeBusy } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { withWorkspaceLock } from "../store/workspaces/lock.js";
import { commit } from "../workspace/commit.js";
import { driverOf } from "../workspace/drivers/index.js";
import { holdLayer, lockName } from "../workspace/drivers/overlay/cache/cache.js";
import { keysIn, readAll } from "../workspace/drivers/overlay/cache/evict.js";
import { type CachedLayer, cacheOf, layerPath, treeIn } from "../workspace/drivers/overlay/cache/layer.js";
import { hasStaleMount, pathsOf, staleFileOf } from "../workspace/drivers/overlay/generation.js";
import { hasIndex, type Mountable, unmountAny } from "../workspace/drivers/overlay/mount.js";
import { checkNamespace } from "../workspace/drivers/overlay/support.js";
import { type DamagedLayer, findDamagedLayers } from "./check-layers.js";

interface Replacement {
  setAside: string[];
  notes: string[];
  left: DamagedLayer[];
}

function overlays({ catalog }: Storage): Mountable[] {
  return catalog.workspaces.all().filter((row): row is Mountable => isVisible(row) && row.mounting !== undefined);
}

function staleMounts(storage: Storage): Mountable[] {
  return overlays(storage).filter((row) => hasStaleMount(storage.layout, row));
}

export function staleMountFaults(storage: Storage): string[] {
  return staleMounts(storage).map(
    ({ name }) => `the workspace ${quote(name)} is still mounted on a damaged cached layer`,
  );
}

/** Returns the reason, if any, why the layers under these workspaces cannot be replaced. */
async function reasonToKeep(
  storage: Storage,
  rows: readonly Mountable[],
  call: LongCall,
): Promise<string | undefined> {
  for (const { id, name, mounting } of rows) {
    const label = `the workspace ${quote(name)}`;
    if (await hasIndex(pathsOf(storage.layout, id, mounting.generation).index))
      return `${label} has changes to hard-linked files, which depend on it. Take a snapshot, destroy the workspace, and repair again`;
    const root = { kind: "operation" as const, label, trees: [treeIn(mounting).hash] };
    const isWhole = await new MarkSet(storage)
      .add(root, call, presenceCheck(storage))
      .then(() => true, unlessDamage);
    if (!isWhole) return `${label} is mounted on it, and the store lacks the content to rebuild it`;
  }
  return undefined;
}

async function setLayerAside({ layout, leases, options }: Storage, key: string, call: LongCall): Promise<string> {
  const { disk, lockTimeoutMs } = options;
  const lock = await poll(() => leases.tryLock(lockName(key)), lockTimeoutMs, call.signal);
  if (!lock) throw storeBusy("building a cached layer");
  try {
    const aside = join(layout.damaged, `layer-${key}-${newId().slice(0, 8)}`);
    await disk.createDirectory(layout.damaged);
    await disk.syncDirectory(layout.root);
    await disk.rename(layerPath(layout, key), aside);
    for (const directory of [layout.damaged, cacheOf(layout)]) await disk.syncDirectory(directory);
    return aside;
  } finally {
    lock.release();
  }
}

async function markStale(storage: Storage, row: Mountable): Promise<void> {
  const { root } = pathsOf(storage.layout, row.id, row.mounting.generation);
  if (!existsSync(root) || hasStaleMount(storage.layout, row)) return;
  await (await storage.options.disk.create(staleFileOf(storage.layout, row.id, row.mounting))).close();
  await storage.options.disk.syncDirectory(root);
}

async function remount(storage: Storage, id: string, call: LongCall): Promise<void> {
  const row = staleMounts(storage).find((each) => each.id === id);
  if (!row) return;
  checkNamespace(row.mounting.marks);
  // Build the layer before unmounting, to keep the unmount brief. The workspace's row prevents its eviction.
  (await holdLayer(storage, row.mounting, [], call, row.mounting.layer)).release();
  await commit(storage, { id, directories: [{ workspace: row.key, area: "files", staleRecords: [ROOT] }] });
  await unmountAny(storage, row);
  await driverOf(row).mount?.attach(storage, row);
  await storage.options.disk.remove(staleFileOf(storage.layout, row.id, row.mounting));
}

/** The caller must keep gc from running. */
export async function replaceDamagedLayers(storage: Storage, call: LongCall): Promise<Replacement> {
  const result: Replacement = { setAside: [], notes: [], left: [] };
  for (const damaged of await findDamagedLayers(storage, call.signal)) {
    const dependsOnIt = ({ key, below }: CachedLayer): boolean =>
      key === damaged.key || below.includes(damaged.key);
    const layers = (await readAll(storage, await keysIn(storage))).filter(dependsOnIt);
    const users = (): Mountable[] =>
      overlays(storage).filter(({ mounting }) => layers.some(({ key }) => key === mounting.layer));
    const why = await reasonToKeep(storage, users(), call);
    if (why) {
      result.notes.push(`The cached layer ${damaged.key} stays: ${why}.`);
      result.left.push(damaged);
      continue;
    }
    for (const row of users()) await markStale(storage, row);
    for (const { key } of layers.sort((a, b) => b.below.length - a.below.length))
      result.setAside.push(await setLayerAside(storage, key, call));
    // Again, for forks that were made meanwhile.
    for (const row of users()) await markStale(storage, row);
  }
  for (const row of staleMounts(storage)) {
    await withWorkspaceLock(storage, row, call.signal, () => remount(storage, row.id, call)).catch((error) => {
      throwIfAborted(call.signal);
      result.notes.push(
        `${failure(error).message} Until another repair has mounted ${quote(row.name)} again, keep the layers that were set aside.`,
      );
    });
  }
  return result;
}
