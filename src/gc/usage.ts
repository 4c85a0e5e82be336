import { stat } from "node:fs/promises";
import type { LongCall } from "../api/common.js";
import type { SnapshotUsage, Usage, UsageOptions, WorkspaceUsage } from "../api/store.js";
import type { Path } from "../layers/encoding/paths.js";
import { parseSize } from "../layers/encoding/units.js";
import { type Hash, HashMap } from "../layers/packs/object.js";
import type { FoundObject } from "../layers/walk.js";
import { unlessMissing } from "../platform/disk.js";
import { meter } from "../platform/progress.js";
import { isVisible } from "../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../store/layout.js";
import { storedSizeLookup } from "../store/packs/stored-size.js";
import { readQuota } from "../store/quota/file.js";
import { hasUndoPoints, measureQuotaUse } from "../store/quota/usage.js";
import type { Storage } from "../store/storage.js";
import { resolveRef } from "../tree/refs.js";
import { cacheBytes } from "../workspace/drivers/overlay/cache/evict.js";
import { evictions } from "../workspace/undo-points.js";
import { diskUsage } from "./disk-usage.js";
import { withoutGc } from "./lock.js";
import { MarkSet, visitRoot } from "./mark.js";
import { findRoots, type Root } from "./roots.js";

const DAYS_PER_MONTH = 30;

/**
 * `added` is the stored bytes that a root was the first to need, and `exclusive` those that no other root needs.
 */
interface Share {
  root?: Root;
  added: number;
  exclusive: number;
}

/** Stands for the owner of objects that several roots need. */
const SHARED: Share = { added: 0, exclusive: 0 };

/**
 * Makes one pass over all roots. A page is entered at most twice: for its first owner, and when it becomes shared.
 */
async function sharesOf(storage: Storage, roots: readonly Root[], call: LongCall): Promise<Share[]> {
  const sizeOf = storedSizeLookup(storage);
  const owners = new HashMap<Share>();
  const entered = new HashMap<Share>();
  const advance = meter(call, "mark", "snapshots", roots.length);
  const shares: Share[] = [];
  for (const root of roots) {
    const share: Share = { root, added: 0, exclusive: 0 };
    const visit = ({ hash }: FoundObject): void => {
      const owner = owners.get(hash);
      if (owner === share || owner === SHARED) return;
      const bytes = sizeOf(hash);
      owners.set(hash, owner ? SHARED : share);
      if (owner) owner.exclusive -= bytes;
      else Object.assign(share, { added: share.added + bytes, exclusive: share.exclusive + bytes });
    };
    const enter = (hash: Hash): boolean => {
      const last = entered.get(hash);
      if (last === share || last === SHARED) return false;
      entered.set(hash, last ? SHARED : share);
      return true;
    };
    await visitRoot(storage, root, { enter, visit }, call);
    shares.push(share);
    advance(1);
  }
  return shares;
}

/** The stored bytes that only these snapshots need. The caller holds the gc lock. */
export async function freeableBy(
  storage: Storage,
  roots: readonly Root[],
  ids: ReadonlySet<string>,
  call: LongCall,
): Promise<number> {
  if (ids.size === 0) return 0;
  const sizeOf = storedSizeLookup(storage);
  const marks = new MarkSet(storage);
  const isChosen = ({ snapshot }: Root): boolean => snapshot !== undefined && ids.has(snapshot.id);
  let bytes = 0;
  for (const root of roots) if (!isChosen(root)) await marks.add(root, call);
  for (const root of roots.filter(isChosen)) await marks.add(root, call, (hash) => (bytes += sizeOf(hash)));
  return Math.round(bytes);
}

function costOf(totalBytes: number, { pricePerGbMonth, freeAllowance = 0 }: UsageOptions): Usage["cost"] {
  if (pricePerGbMonth === undefined) return null;
  const billableBytes = Math.max(0, totalBytes - parseSize(freeAllowance));
  const perMonth = (billableBytes / 1e9) * pricePerGbMonth;
  return { billableBytes, perMonth, perDay: perMonth / DAYS_PER_MONTH };
}

const sum = (numbers: Iterable<number>): number => Math.round([...numbers].reduce((a, b) => a + b, 0));

async function workspaceUsage(
  storage: Storage,
  shares: readonly Share[],
  call: LongCall,
): Promise<WorkspaceUsage[]> {
  const { catalog, context, layout } = storage;
  const all = new Map<string, WorkspaceUsage>();
  for (const { id, name, key, settings } of catalog.workspaces.all().filter(isVisible)) {
    const points = catalog.workspaces.undoPoints(key);
    const onDisk = await diskUsage(storage, workspaceDirectoryOf(layout, id), call);
    all.set(id, {
      id,
      name,
      snapshots: 0,
      snapshotBytes: 0,
      undoPoints: points.length - evictions(points, settings).length,
      undoBytes: 0,
      liveBytes: sum(onDisk.values()),
      upperBytes: onDisk.get("mounts" as Path) ?? 0,
    });
  }
  await context.timeSlice.each(shares, ({ root, added }) => {
    const own = all.get(root?.workspace ?? root?.snapshot?.workspace ?? "");
    if (own && root?.kind === "undo") own.undoBytes += Math.round(added);
    if (!own || !root?.snapshot) return;
    own.snapshots++;
    own.snapshotBytes += Math.round(added);
  });
  return [...all.values()];
}

export function usage(storage: Storage, options: UsageOptions): Promise<Usage> {
  const { catalog, layout } = storage;
  return withoutGc(storage, options.signal, async () => {
    const chosen = options.snapshots && new Set(options.snapshots.map((ref) => resolveRef(catalog, ref).id));
    const packBytes = catalog.objects.packBytes();
    const roots = await findRoots(storage, { withExpired: false });
    const shares = await sharesOf(storage, roots, options);
    const addedBy = (some: readonly Share[]): number => Math.round(some.reduce((sum, { added }) => sum + added, 0));
    const snapshots = shares.flatMap(({ root, added, exclusive }): SnapshotUsage | [] => {
      if (!root?.snapshot || chosen?.has(root.snapshot.id) === false) return [];
      const { id, name, stats } = root.snapshot;
      const [addedBytes, freeableBytes] = [Math.round(added), Math.max(0, Math.round(exclusive))];
      return { id, name, logicalBytes: stats.bytes + stats.stateBytes, addedBytes, freeableBytes };
    });
    const workspaces = chosen ? [] : await workspaceUsage(storage, shares, options);
    const quotaBytes = readQuota(layout);
    let catalogBytes = 0;
    for (const suffix of ["", "-wal"])
      catalogBytes += (await unlessMissing(stat(layout.catalog + suffix)))?.size ?? 0;
    return {
      totalBytes: packBytes + catalogBytes,
      packBytes,
      catalogBytes,
      cacheBytes: await cacheBytes(storage),
      liveBytes: chosen ? null : sum(workspaces.map(({ liveBytes }) => liveBytes)),
      damagedBytes: sum((await diskUsage(storage, layout.damaged, options)).values()),
      garbageBytes: Math.max(0, packBytes - catalog.objects.framingBytes() - addedBy(shares)),
      undoBytes: addedBy(shares.filter(({ root }) => root?.kind === "undo")),
      quotaBytes,
      quotaUsedBytes:
        quotaBytes === null
          ? null
          : hasUndoPoints(storage)
            ? (await measureQuotaUse(storage)).usedBytes
            : packBytes,
      snapshots,
      workspaces,
      freeableBytes: chosen ? await freeableBy(storage, roots, chosen, options) : null,
      cost: costOf(packBytes + catalogBytes, options),
    };
  });
}
