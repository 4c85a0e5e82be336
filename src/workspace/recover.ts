/**
 * Recovers a workspace after a crash or a reboot. This runs under the workspace lock, so no operation is in
 * progress.
 */

import { lstatSync } from "node:fs";
import { join } from "node:path";
import type { Recovery } from "../api/workspaces.js";
import { clearStaging, renameStaging } from "../files/checkout/staging.js";
import { stagingNameOf } from "../files/directory.js";
import { bothDirectories, diffTrees } from "../layers/diff.js";
import { ROOT, toText } from "../layers/encoding/paths.js";
import { AREAS, sameContent, sameMtime, type Tree } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { bootId } from "../platform/processes.js";
import { poll } from "../platform/waiting.js";
import { isVisible, type RestoreJournal, type WorkspaceRow } from "../store/catalog/workspaces.js";
import { Draft } from "../store/packs/draft.js";
import type { Storage } from "../store/storage.js";
import { ifUnlocked } from "../store/workspaces/lock.js";
import { captureLive } from "./capture.js";
import { commit } from "./commit.js";
import { abandonCreation, installWorkspace } from "./create/install.js";
import { finishDestroy } from "./destroy/destroy.js";
import { activeOf, directoryOf, scratchOf } from "./directories.js";
import { driverOf } from "./drivers/index.js";
import { finishRevert, rescueDiscarded } from "./restore/interrupted.js";

const MAX_SUSPECTS = 1000;

function stagingPaths(storage: Storage, row: WorkspaceRow): string[] {
  return [
    ...AREAS.map((area) => join(directoryOf(storage, row, area), stagingNameOf(row))),
    scratchOf(storage, row),
  ];
}

function isTaken(path: string): boolean {
  try {
    return Boolean(lstatSync(path, { throwIfNoEntry: false }));
  } catch {
    // The operation itself will report what is wrong with the directory.
    return false;
  }
}

function wasRebooted({ checkoutBoot }: WorkspaceRow): boolean {
  return checkoutBoot !== null && checkoutBoot !== bootId();
}

export function wasInterrupted(storage: Storage, row: WorkspaceRow): boolean {
  return row.journal !== null || stagingPaths(storage, row).some(isTaken);
}

function needsRecovery(storage: Storage, row: WorkspaceRow): boolean {
  const isDetached = driverOf(row).mount?.isDetached(storage, row) ?? false;
  return wasInterrupted(storage, row) || (wasRebooted(row) && !row.pause) || isDetached;
}

/** A revert that cannot be finished must not keep the workspace from being used. Its undo point stays. */
async function abandonRevert(storage: Storage, { id }: WorkspaceRow, { undoPoint }: RestoreJournal): Promise<void> {
  const recovery: Recovery = { kind: "revert-abandoned", at: new Date().toISOString(), undoPoint, suspect: [] };
  await commit(storage, { id, patch: { journal: null, recovery } });
}

/** A checkout does not sync its files, so after a reboot their metadata may have survived without their content. */
async function checkAfterReboot(storage: Storage, row: WorkspaceRow): Promise<void> {
  const draft = new Draft(storage);
  const base = rootsOf(activeOf(storage, row));
  const live = await captureLive(storage, draft, row, base, { rescan: true, missingIsEmpty: true }).catch(
    () => undefined,
  );
  const suspect: Recovery["suspect"] = [];
  for (const area of live ? AREAS : []) {
    for await (const difference of diffTrees(draft, base[area], live?.roots[area] as Tree, {
      descend: bothDirectories,
    })) {
      const { path, before, after } = difference;
      if (!before || bothDirectories(difference) || live?.[area].leftOut.has(path)) continue;
      const isTorn = !after || (sameMtime(before, after) && !sameContent(before, after));
      if (isTorn && suspect.length < MAX_SUSPECTS) suspect.push({ path: toText(path), area });
    }
  }
  const recovery: Recovery = { kind: "reboot-checked", at: new Date().toISOString(), undoPoint: null, suspect };
  // Drop all older index records. If the files could not be read, the next call that needs them reports why.
  const directories = AREAS.map((area) => ({
    workspace: row.key,
    area,
    staleRecords: [ROOT],
    newRecords: live?.[area].update.newRecords,
  }));
  await commit(storage, { id: row.id, patch: { checkoutBoot: null, recovery }, directories });
}

/**
 * Returns the recovered row, or undefined if the workspace no longer exists. A revert or destroy passes
 * `toleratesFailure`, so that it is not blocked by a revert that can never be finished, or by a failing mount.
 */
export async function recover(
  storage: Storage,
  id: string,
  toleratesFailure = false,
): Promise<WorkspaceRow | undefined> {
  const current = (): WorkspaceRow | undefined => storage.catalog.workspaces.get(id);
  let row = current();
  if (!row || !needsRecovery(storage, row)) return row;
  const { journal } = row;
  if (journal?.kind === "create") await abandonCreation(storage, row);
  if (journal?.kind === "destroy") await finishDestroy(storage, row);
  if (journal?.kind === "land") await installWorkspace(storage, row);
  row = current();
  if (!row) return undefined;
  try {
    await driverOf(row).mount?.attach(storage, row);
  } catch (error) {
    if (toleratesFailure) return row;
    throw error;
  }
  const isRescued =
    journal?.kind !== "revert" ||
    (await rescueDiscarded(storage, row, journal).then(
      () => true,
      () => false,
    ));
  for (const path of stagingPaths(storage, row)) {
    if (isRescued) await clearStaging(storage, path);
    else renameStaging(path);
  }
  if (wasRebooted(row) && !row.pause) await checkAfterReboot(storage, row);
  const finish = async (step: typeof finishRevert): Promise<void> => {
    const now = current();
    if (now?.journal?.kind === "revert") await step(storage, now, now.journal);
  };
  await finish(finishRevert).catch(async () => {
    // The failure may have been transient.
    if (!toleratesFailure) await finish(finishRevert).catch(() => finish(abandonRevert));
  });
  const recovered = current();
  // Hide a new report from the caller: a snapshot or revert would clear it before the host could read it.
  return recovered && recovered.recovery?.at !== row.recovery?.at ? { ...recovered, recovery: null } : recovered;
}

/**
 * Recovers a workspace for a read-only call, which neither waits for the workspace lock nor needs the writer lease.
 */
export async function recoverIfUnlocked(
  storage: Storage,
  row: WorkspaceRow,
  toleratesFailure = false,
): Promise<boolean> {
  return (
    !storage.options.readOnly &&
    needsRecovery(storage, row) &&
    ifUnlocked(storage, row.id, () => recover(storage, row.id, toleratesFailure))
  );
}

/**
 * For a caller that reads the files without the workspace lock. It waits only while another call has them
 * unmounted.
 */
export async function recoverForRead(storage: Storage, row: WorkspaceRow, toleratesFailure = false): Promise<void> {
  const { readOnly, lockTimeoutMs } = storage.options;
  const isReady = async (): Promise<true | undefined> =>
    (await recoverIfUnlocked(storage, row, toleratesFailure)) ||
    readOnly ||
    !driverOf(row).mount?.isDetached(storage, row) ||
    undefined;
  await poll(isReady, lockTimeoutMs);
}

/** Removes the workspaces that dead processes were creating or destroying, which frees their names. */
export async function recoverAbandoned(storage: Storage): Promise<void> {
  for (const row of storage.catalog.workspaces.withJournal()) {
    // A workspace that cannot be removed must not block the creation of others.
    if (!isVisible(row)) await recoverIfUnlocked(storage, row).catch(() => {});
  }
}

/**
 * Finishes interrupted destroys that keep their files. Such a workspace has no next use to trigger recovery, and
 * its files must not wait for a gc.
 */
export async function finishCopyingOut(storage: Storage): Promise<void> {
  for (const row of storage.catalog.workspaces.withJournal()) {
    if (row.journal?.kind === "destroy" && row.journal.copy !== null)
      await storage.change(() => recoverIfUnlocked(storage, row));
  }
}
