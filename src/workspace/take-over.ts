/** A copied store may use a directory of the original store only once the original has no workspace there. */
import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import { quote, VarveError } from "../errors.js";
import { Catalog } from "../store/catalog/catalog.js";
import { copyForReading } from "../store/catalog/file.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { findStore } from "../store/create.js";
import { changeLocation, readLocation } from "../store/location.js";
import type { Storage } from "../store/storage.js";

/** The workspace of another store that is at, above or below a path. */
async function workspaceIn(store: string, path: string, timeoutMs: number): Promise<WorkspaceRow | undefined> {
  const layout = await copyForReading(await findStore(store), timeoutMs);
  const catalog = new Catalog(layout.catalog, layout.root);
  try {
    return catalog.workspaces.holding(path) ?? catalog.workspaces.below(path)[0];
  } finally {
    catalog.close();
    await rm(dirname(layout.catalog), { recursive: true, force: true });
  }
}

export async function takeOverIfFree({ layout, options }: Storage, path: string): Promise<void> {
  const overlapping = (readLocation(layout.root)?.foreign ?? []).filter(
    (each) => `${each.path}/`.startsWith(`${path}/`) || path.startsWith(`${each.path}/`),
  );
  for (const store of new Set(overlapping.flatMap((each) => each.store ?? []))) {
    // This store may have been moved to the original's path since. If the original is unreadable, trust the caller.
    const row =
      store !== layout.root && (await workspaceIn(store, path, options.lockTimeoutMs).catch(() => undefined));
    if (!row) continue;
    const message = `${quote(row.path)} is the workspace ${quote(row.name)} of ${quote(store)}, a store that this one is a copy of. Choose another directory, or destroy the workspace there first.`;
    throw new VarveError("WORKSPACE_EXISTS", message, { workspace: row.id, name: row.name, path: row.path, store });
  }
  if (overlapping.some((each) => each.path === path))
    await changeLocation(
      layout,
      options,
      (old) => old && { ...old, foreign: old.foreign.filter((each) => each.path !== path) },
    );
}
