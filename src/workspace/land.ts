/**
 * The two ends of a workspace that is being made. Its files are built out of sight under the journal "create", which a
 * crash undoes; then the journal says "land", and they are put in place, crash or not.
 */
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { erase } from "../checkout/erase.js";
import { homeOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { commit, forgetWorkspace } from "./commit.js";
import { driverOf } from "./drivers/index.js";

export async function abandonCreation(storage: Storage, row: WorkspaceRow): Promise<void> {
  await driverOf(row).abandon(storage, row);
  await erase(storage, homeOf(storage.layout, row.id));
  await storage.transact(forgetWorkspace, row.key);
}

export async function land(storage: Storage, row: WorkspaceRow): Promise<WorkspaceRow> {
  await driverOf(row).land(storage, row);
  return commit(storage, { id: row.id, patch: { journal: null } });
}
