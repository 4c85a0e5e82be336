import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Area } from "../api/common.js";
import type { DestroyOptions, DestroyResult } from "../api/workspaces.js";
import { findPlace, placeOf } from "../capture/place.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { erase } from "../checkout/erase.js";
import { moveEntries } from "../checkout/staging.js";
import { toText } from "../encoding/paths.js";
import { quote, throwIfAborted, VarveError } from "../errors.js";
import { kindOf } from "../layers/describe.js";
import { diffTrees } from "../layers/diff.js";
import { rootsOf } from "../layers/entry-codec.js";
import { mountsBelow } from "../platform/mounts.js";
import { Draft } from "../storage/draft.js";
import { homeOf } from "../storage/layout.js";
import { withReserve } from "../storage/reserve.js";
import type { Storage } from "../storage/storage.js";
import { removeTakenBy } from "../tree/remove.js";
import { liveRuns, workspaceBusy } from "../tree/status.js";
import { commit, forgetWorkspace } from "./commit.js";
import { driverOf } from "./drivers/index.js";
import { activeOf, captureLive } from "./live.js";

function unsaved({ id, name }: WorkspaceRow, what: string, details: object): VarveError {
  const message = `Destroying the workspace ${quote(name)} would lose ${what}. Take a snapshot first, or say discard.`;
  return new VarveError("UNSAVED_CHANGES", message, { workspace: id, name, ...details });
}

async function checkNothingIsLost(
  storage: Storage,
  row: WorkspaceRow,
  areas: readonly Area[],
  options: DestroyOptions,
): Promise<void> {
  if (row.pause) throw unsaved(row, "its pause", { paused: true });
  if (areas.includes("files")) await driverOf(row).attach(storage, row);
  const draft = new Draft(storage);
  const base = rootsOf(activeOf(storage, row));
  const { signal, onProgress } = options;
  const { roots } = await captureLive(storage, draft, row, base, {
    signal,
    onProgress,
    areas,
    missingIsEmpty: true,
  });
  // An empty directory holds nothing to lose, as in a fork that was made without its state.
  for (const area of areas.filter((each) => roots[each].entries > 0)) {
    for await (const difference of diffTrees(draft, base[area], roots[area])) {
      const path = toText(difference.path);
      if (kindOf(difference))
        throw unsaved(row, `unsaved changes to its ${area}, such as ${quote(path)}`, { area, path });
    }
  }
}

/** Deletes only what is surely ours: a directory that the caller named may have been taken into use since a crash. */
export async function finishDestroy(storage: Storage, row: WorkspaceRow): Promise<void> {
  const { trash = null, copy = null } = row.journal?.kind === "destroy" ? row.journal : {};
  if (trash !== null) await erase(storage, trash);
  const copied = copy === null ? undefined : findPlace(storage.context, copy);
  if (copied) {
    // Where a name has been taken since, ours stays in the copy.
    if ((await moveEntries(storage, copied, placeOf(storage.context, row.path))) === 0)
      await erase(storage, copied.path);
    await storage.options.disk.syncDirectory(row.path);
  }
  await erase(storage, homeOf(storage.layout, row.id));
  await withReserve(storage, () => storage.transact(forgetWorkspace, row.key));
}

/** Takes the directory out of sight in one rename where it can. One that holds a mount or the store is emptied in place. */
async function discardDirectory(storage: Storage, { path }: WorkspaceRow, trash: string): Promise<void> {
  if (!findPlace(storage.context, path)) return;
  const holdsOthers = storage.layout.root.startsWith(`${path}/`) || mountsBelow(path).length > 0;
  if (
    holdsOthers ||
    !(await rename(path, trash).then(
      () => true,
      () => false,
    ))
  )
    await erase(storage, path);
}

export async function destroyWorkspace(
  storage: Storage,
  row: WorkspaceRow,
  options: DestroyOptions,
): Promise<DestroyResult> {
  const { id, name, path, managed } = row;
  const runs = liveRuns(storage.context, row);
  if (runs.length > 0 && !row.pause) throw workspaceBusy(row, "destroy it");
  const deletedFiles = managed || options.deleteFiles === true;
  if (!options.discard)
    await checkNothingIsLost(storage, row, deletedFiles ? ["files", "state"] : ["state"], options);
  throwIfAborted(options.signal);

  const trash = deletedFiles && !managed ? join(dirname(path), `.varve-trash-${id}`) : null;
  const driver = driverOf(row);
  const forget = async (): Promise<WorkspaceRow> => {
    const copy = await driver.release(storage, row, !deletedFiles, options);
    const journal = { kind: "destroy", trash, copy } as const;
    const patch = { journal, active: null, default: null, origin: null, pause: null };
    return withReserve(storage, () => commit(storage, { id, patch }));
  };
  const doomed = await forget().catch(async (error) => {
    if (!storage.catalog.workspaces.get(id)?.journal) await driver.attach(storage, row).catch(() => {});
    throw error;
  });
  for (const run of runs) storage.leases.release("run", run.id);
  storage.leases.release("writer", id);
  if (trash !== null) await discardDirectory(storage, row, trash);
  await finishDestroy(storage, doomed);
  const sweep = options.deleteSnapshots ? await removeTakenBy(storage, id, {}) : { removed: [], retained: [] };
  return { id, name, path, deletedFiles, ...sweep };
}
