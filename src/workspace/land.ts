/**
 * The two ends of a workspace that is being made. Its files are built in a staging directory under the journal
 * "create", which a crash undoes; then the journal says "land", and they are renamed into place, crash or not.
 */
import { renameSync } from "node:fs";
import { dirname } from "node:path";
import { Cursor, findPlace, type Place, placeOf } from "../capture/place.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { clearStaging } from "../checkout/checkout.js";
import { erase } from "../checkout/erase.js";
import { swapEntries } from "../checkout/swap.js";
import { errnoOf } from "../errors.js";
import { using } from "../platform/files.js";
import { homeOf } from "../storage/layout.js";
import type { Storage } from "../storage/storage.js";
import { commit, forgetWorkspace } from "./commit.js";

function stagingOf({ journal }: WorkspaceRow): string | null {
  return journal && "staging" in journal ? journal.staging : null;
}

export async function abandonCreation(storage: Storage, row: WorkspaceRow): Promise<void> {
  const staging = stagingOf(row);
  if (staging !== null) await erase(storage, staging);
  await erase(storage, homeOf(storage.layout, row.id));
  await storage.transact(forgetWorkspace, row.key);
}

/** Into a directory that has to stay the one it is. What someone has put there meanwhile stays too. */
async function moveEntries(storage: Storage, staging: Place, workspace: Place): Promise<void> {
  const { context, pool } = storage;
  const { names } = using(new Cursor(context, staging), ({ root }) => root.list());
  const taken = new Set(using(new Cursor(context, workspace), ({ root }) => root.list()).names);
  const moves = names
    .filter((name) => !taken.has(name))
    .map((name) => ({ path: name, staged: name, discarded: undefined }));
  const swap = { workspace, staging, policy: { trusted: true, touch: false }, moves, directories: [] };
  await pool.run(swapEntries, swap, { heavy: moves.length > 200 });
  await clearStaging(storage, staging.path);
}

export async function land(storage: Storage, row: WorkspaceRow): Promise<WorkspaceRow> {
  const path = stagingOf(row);
  const staging = path === null ? undefined : findPlace(storage.context, path);
  if (staging && (dirname(staging.path) === row.path || !renamedWhole(staging.path, row.path))) {
    await moveEntries(storage, staging, placeOf(storage.context, row.path));
  }
  return commit(storage, { id: row.id, patch: { journal: null } });
}

function renamedWhole(from: string, to: string): boolean {
  try {
    renameSync(from, to);
    return true;
  } catch (error) {
    if (errnoOf(error) === "ENOTEMPTY" || errnoOf(error) === "EEXIST") return false;
    throw error;
  }
}
