/**
 * Sets damaged layers aside, so that the next fork builds them anew, and mounts the workspaces on them again. A mount
 * goes on showing a layer that was renamed, so one that is in use loses no file meanwhile.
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
import { pathsOf } from "../workspace/drivers/overlay/generation.js";
import { hasIndex, type Mountable, unmountAny } from "../workspace/drivers/overlay/mount.js";
import { checkNamespace } from "../workspace/drivers/overlay/support.js";
import { type DamagedLayer, findDamagedLayers } from "./check-layers.js";

interface Mended {
  setAside: string[];
  notes: string[];
  left: DamagedLayer[];
}

function overlays({ catalog }: Storage): Mountable[] {
  return catalog.workspaces.all().filter((row): row is Mountable => isVisible(row) && row.mounting !== undefined);
}

/** A file that says that the workspace's mount may still show a layer which was set aside. */
function staleFileOf({ layout }: Storage, { id, mounting }: Mountable): string {
  return join(pathsOf(layout, id, mounting.generation).root, "stale");
}

function staleMounts(storage: Storage): Mountable[] {
  return overlays(storage).filter((row) => existsSync(staleFileOf(storage, row)));
}

export function staleMountFaults(storage: Storage): string[] {
  return staleMounts(storage).map(
    ({ name }) => `the workspace ${quote(name)} is still mounted on a damaged cached layer`,
  );
}

/** Why the layers that these workspaces rest on must stay, if they must. */
async function obstacle(storage: Storage, rows: readonly Mountable[], call: LongCall): Promise<string | undefined> {
  for (const { id, name, mounting } of rows) {
    const label = `the workspace ${quote(name)}`;
    if (await hasIndex(pathsOf(storage.layout, id, mounting.generation).index))
      return `${label} has changes to hard-linked files, which depend on it. Take a snapshot, destroy the workspace, and repair again`;
    const root = { kind: "operation" as const, label, trees: [treeIn(mounting).hash] };
    const isWhole = await new MarkSet(storage)
      .add(root, call, presenceCheck(storage))
      .then(() => true, unlessDamage);
    if (!isWhole) return `${label} rests on it, and the store lacks what it would take to build it again`;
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
  if (!existsSync(root) || existsSync(staleFileOf(storage, row))) return;
  await (await storage.options.disk.create(staleFileOf(storage, row))).close();
  await storage.options.disk.syncDirectory(root);
}

async function remount(storage: Storage, id: string, call: LongCall): Promise<void> {
  const row = staleMounts(storage).find((each) => each.id === id);
  if (!row) return;
  checkNamespace(row.mounting.marks);
  // First, so that the files are out of sight only for a moment. The row keeps it from eviction.
  (await holdLayer(storage, row.mounting, [], call, row.mounting.layer)).release();
  await commit(storage, { id, directories: [{ workspace: row.key, area: "files", uncache: [ROOT] }] });
  await unmountAny(storage, row);
  await driverOf(row).mount?.attach(storage, row);
  await storage.options.disk.remove(staleFileOf(storage, row));
}

/** The caller keeps gc from running. */
export async function replaceDamagedLayers(storage: Storage, call: LongCall): Promise<Mended> {
  const mended: Mended = { setAside: [], notes: [], left: [] };
  for (const damaged of await findDamagedLayers(storage, call.signal)) {
    const restsOnIt = ({ key, below }: CachedLayer): boolean => key === damaged.key || below.includes(damaged.key);
    const layers = (await readAll(storage, await keysIn(storage))).filter(restsOnIt);
    const users = (): Mountable[] =>
      overlays(storage).filter(({ mounting }) => layers.some(({ key }) => key === mounting.layer));
    const why = await obstacle(storage, users(), call);
    if (why) {
      mended.notes.push(`The cached layer ${damaged.key} stays: ${why}.`);
      mended.left.push(damaged);
      continue;
    }
    for (const row of users()) await markStale(storage, row);
    for (const { key } of layers.sort((a, b) => b.below.length - a.below.length))
      mended.setAside.push(await setLayerAside(storage, key, call));
    // For the forks that were made meanwhile.
    for (const row of users()) await markStale(storage, row);
  }
  for (const row of staleMounts(storage)) {
    await withWorkspaceLock(storage, row, call.signal, () => remount(storage, row.id, call)).catch((error) => {
      throwIfAborted(call.signal);
      mended.notes.push(
        `${failure(error).message} Until another repair has mounted ${quote(row.name)} again, keep the layers that were set aside.`,
      );
    });
  }
  return mended;
}
