/**
 * Runs, cleanup, pause and resume. A run's row stays after its end until `autoDelete` has been applied, so a kill
 * cannot skip that.
 */

import { readdir } from "node:fs/promises";
import type { CaptureOptions, CleanupOptions, CleanupResult, WriteCall } from "../api/workspaces.js";
import { throwIfAborted } from "../errors.js";
import { inUsePolicy } from "../files/in-use/recopy.js";
import { ROOT } from "../layers/encoding/paths.js";
import { AREAS, type Roots } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { unlessMissing } from "../platform/disk.js";
import { newId } from "../platform/ids.js";
import { bootId, processIdentity } from "../platform/processes.js";
import type { RunRow, WorkspaceRow } from "../store/catalog/workspaces.js";
import { transaction } from "../store/context.js";
import { Draft } from "../store/packs/draft.js";
import { WriteSession } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import { checkWriter } from "../store/workspaces/lock.js";
import { checkNotPaused, checkStatus, liveRuns } from "../store/workspaces/status.js";
import { removeTakenBy } from "../tree/remove.js";
import { captureLive } from "./capture.js";
import { commit } from "./commit.js";
import { activeOf, directoryOf } from "./directories.js";
import { checkCompat, savedIn } from "./restore/plan.js";
import { restore } from "./restore/restore.js";
import { revertTo } from "./revert.js";

export function endedRuns(storage: Storage, row: WorkspaceRow): { ended: string[]; running: number } {
  const all = storage.catalog.workspaces.runs(row.key);
  const live = new Set(liveRuns(storage.context, row).map(({ id }) => id));
  return { ended: all.map(({ id }) => id).filter((id) => !live.has(id)), running: live.size };
}

/**
 * Applies `autoDelete` if the last run has ended since it was last applied. The caller holds the workspace lock.
 */
export async function cleanUpAfterRuns(storage: Storage, row: WorkspaceRow, call: WriteCall): Promise<void> {
  const { ended, running } = endedRuns(storage, row);
  const { autoDelete } = row.settings;
  if (autoDelete === null || row.pause || running > 0 || ended.length === 0) return;
  checkWriter(storage, row, call.writer);
  await revertTo(storage, row, row[autoDelete], { signal: call.signal, onProgress: call.onProgress }, () => ({
    runs: { drop: ended },
  }));
}

export async function cleanup(
  storage: Storage,
  row: WorkspaceRow,
  options: CleanupOptions,
): Promise<CleanupResult> {
  checkStatus(storage.context, row, "clean it up", true);
  const { to = "default" } = options;
  // This revert counts as any pending `autoDelete`, which would otherwise discard files prepared for the next run.
  const drop = to === row.settings.autoDelete ? endedRuns(storage, row).ended : [];
  const result = await revertTo(storage, row, row[to], options, () => ({ runs: { drop } }));
  const removal =
    options.deleteSnapshots && !options.dryRun
      ? await removeTakenBy(storage, row.id, options)
      : { removed: [], retained: [] };
  return { ...result, ...removal };
}

export async function startRun(
  storage: Storage,
  row: WorkspaceRow,
  options: WriteCall & { pid?: number },
): Promise<RunRow> {
  checkNotPaused(row);
  const { pid } = options;
  const identity = pid === undefined ? null : processIdentity(pid);
  await cleanUpAfterRuns(storage, row, options);
  throwIfAborted(options.signal);
  // A short command may exit before its run begins. The run has then ended, as if that had happened just after.
  const stopped = identity === undefined;
  const run: RunRow = {
    id: newId(),
    pid: pid ?? process.pid,
    startedAt: Date.now(),
    identity: identity ?? null,
    stopped,
  };
  const lease = identity === null ? storage.leases.take("run", run.id) : undefined;
  try {
    await commit(storage, { id: row.id, runs: { save: [run], drop: endedRuns(storage, row).ended } });
  } catch (error) {
    lease?.release();
    throw error;
  }
  return run;
}

/** Returns whether `autoDelete` may be due. It needs no workspace lock, so that a `freeze` hook can stop a run. */
export const endRun = transaction(
  "endRun",
  ({ catalog: { workspaces } }, { workspace, id }: { workspace: string; id: string }): boolean => {
    const row = workspaces.get(workspace);
    const run = row && workspaces.runs(row.key).find((each) => each.id === id);
    if (!row || !run) return false;
    const needsCleanup = row.settings.autoDelete !== null && !row.pause;
    if (needsCleanup) workspaces.saveRun(row.key, { ...run, stopped: true });
    else workspaces.deleteRun(id);
    return needsCleanup;
  },
);

export function pause(storage: Storage, row: WorkspaceRow, options: CaptureOptions): Promise<WorkspaceRow> {
  if (row.pause) return Promise.resolve(row);
  return WriteSession.run(storage, { enforcesQuota: true }, async (session) => {
    const draft = new Draft(storage, session);
    const { saved, unstable, updates } = await captureLive(storage, draft, row, rootsOf(activeOf(storage, row)), {
      ...options,
      inUse: inUsePolicy(options),
    });
    await draft.flush();
    // A pause that stores nothing is allowed even over quota.
    const quotaBytes = session.storedBytes > 0 ? await session.packLimit([]) : null;
    throwIfAborted(options.signal);
    return commit(
      storage,
      { id: row.id, quotaBytes, patch: { pause: { ...saved, unstable, boot: bootId() } }, directories: updates },
      session,
    );
  });
}

export async function resume(
  storage: Storage,
  row: WorkspaceRow,
  options: WriteCall & { state?: boolean },
): Promise<WorkspaceRow> {
  const { pause: paused } = row;
  if (!paused) return row;
  const state = options.state !== false;
  if (state) checkCompat(paused, row.settings.compat);
  // Runs that ended during the pause trigger no cleanup.
  const change = { patch: { pause: null }, runs: { drop: endedRuns(storage, row).ended } };
  // A reboot may have lost unsynced writes in the directories, and the pause is the durable copy.
  const rebooted = paused.boot !== bootId();
  let isLost = rebooted;
  for (const area of AREAS) {
    const names = await unlessMissing(readdir(directoryOf(storage, row, area)));
    isLost ||= names === undefined || (names.length === 0 && rootsOf(paused)[area].entries > 0);
  }
  if (!isLost) return commit(storage, { id: row.id, ...change });

  if (rebooted)
    await commit(storage, {
      id: row.id,
      directories: AREAS.map((area) => ({ workspace: row.key, area, staleRecords: [ROOT] })),
    });
  const to = { saved: savedIn(paused), active: row.active, paths: null, state, touch: false };
  const savesUndoPoint = async (_draft: Draft, found: Roots): Promise<boolean> => found.files.entries > 0;
  await restore(
    storage,
    { ...row, checkoutBoot: rebooted ? null : row.checkoutBoot },
    { to, savesUndoPoint, also: () => change },
    options,
  );
  return storage.catalog.workspaces.get(row.id) as WorkspaceRow;
}
