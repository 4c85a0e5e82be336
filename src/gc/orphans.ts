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

/** The packs that were never entered in the catalog, or were struck from it, and whose writers are gone. */
export async function orphanedPacks({ catalog, layout, context }: Storage): Promise<Orphan[]> {
  // In this order: a session takes its lease before it makes a file, and enters the file before it lets the lease go.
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

/** Changes nothing, and yet reaches the disk. */
export const touchCatalog = transaction("touchCatalog", ({ catalog }, _: null) => catalog.sql.touch());

/**
 * An orphan may yet be named by a commit whose sync failed, or whose writer died first. Nobody sees that commit now,
 * but it lies in the log, where the recovery after a crash would find it. So one of our own first takes its place.
 */
export async function deleteOrphans(storage: Storage, orphans: readonly Orphan[]): Promise<void> {
  if (orphans.length > 0) await withReserve(storage, () => storage.transact(touchCatalog, null));
  for (const { path } of orphans) await storage.options.disk.remove(path);
}
