/** Pack files that the catalog does not list. */
import { readdir, stat } from "node:fs/promises";
import { unlessMissing } from "../platform/disk.js";
import { transaction } from "../store/context.js";
import { packIn, packPath } from "../store/layout.js";
import { liveLeases } from "../store/leases.js";
import { sessionOf } from "../store/packs/write-session.js";
import { withReserve } from "../store/reserve.js";
import type { Storage } from "../store/storage.js";

interface Orphan {
  path: string;
  size: number;
}

/** Lists the pack files that were never registered or have been unregistered, and whose writers have ended. */
export async function orphanedPacks({ catalog, layout, context }: Storage): Promise<Orphan[]> {
  // The order matters: a session takes its lease before it creates a pack, and registers the pack before it
  // releases the lease.
  const files = await readdir(layout.packs);
  const writing = new Set(liveLeases(layout, (kind) => kind === "write").map(({ subject }) => subject));
  const paths: string[] = [];
  await context.timeSlice.each(files, (file) => {
    const name = packIn(file);
    if (name && !writing.has(sessionOf(name)) && !catalog.objects.hasPack(name)) paths.push(packPath(layout, name));
  });
  const orphans: Orphan[] = [];
  for (const path of paths) orphans.push({ path, size: (await unlessMissing(stat(path)))?.size ?? 0 });
  return orphans;
}

/** A transaction that changes no data but still writes and syncs the catalog. */
export const touchCatalog = transaction("touchCatalog", ({ catalog }, _: null) => catalog.sql.touch());

/**
 * A commit whose sync failed, or whose writer died first, may refer to an orphan. That commit is invisible now, but
 * crash recovery could find it in the write-ahead log, so a new commit overwrites it before any orphan is deleted.
 */
export async function deleteOrphans(storage: Storage, orphans: readonly Orphan[]): Promise<void> {
  if (orphans.length > 0) await withReserve(storage, () => storage.transact(touchCatalog, null));
  for (const { path } of orphans) await storage.options.disk.remove(path);
}
