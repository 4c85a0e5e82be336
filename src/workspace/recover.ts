/** Settles what a crash or a reboot left. The caller has the workspace's turn, so nobody is still at it. */
import { lstatSync } from "node:fs";
import { join } from "node:path";
import type { Recovery } from "../api/workspaces.js";
import { Cursor, findPlace, isGone, stagingNameOf } from "../capture/place.js";
import { isVisible, type Journal, type WorkspaceRow } from "../catalog/workspaces.js";
import { clearStaging } from "../checkout/staging.js";
import { type Path, parsePath, ROOT, toText } from "../encoding/paths.js";
import { kindOf } from "../layers/describe.js";
import { bothDirectories, diffTrees } from "../layers/diff.js";
import { AREAS, type Roots, sameContent, sameMtime, type Tree } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { using } from "../platform/files.js";
import { bootId } from "../platform/processes.js";
import { poll } from "../platform/waiting.js";
import { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import { ifIdle } from "../tree/writer.js";
import { commit } from "./commit.js";
import { finishDestroy } from "./destroy.js";
import { driverOf } from "./drivers/index.js";
import { abandonCreation, land } from "./land.js";
import { activeOf, captureLive, directoryOf } from "./live.js";
import { restore } from "./restore.js";

const MAX_SUSPECTS = 1000;

function stagingPaths(storage: Storage, row: WorkspaceRow): string[] {
  return AREAS.map((area) => join(directoryOf(storage, row, area), stagingNameOf(row)));
}

function isTaken(path: string): boolean {
  try {
    return Boolean(lstatSync(path, { throwIfNoEntry: false }));
  } catch {
    // The call itself will say what is wrong with the directory.
    return false;
  }
}

function wasRebooted({ checkoutBoot }: WorkspaceRow): boolean {
  return checkoutBoot !== null && checkoutBoot !== bootId();
}

export function wasInterrupted(storage: Storage, row: WorkspaceRow): boolean {
  return row.journal !== null || stagingPaths(storage, row).some(isTaken);
}

function needsSettling(storage: Storage, row: WorkspaceRow): boolean {
  return wasInterrupted(storage, row) || (wasRebooted(row) && !row.pause) || driverOf(row).isDetached(storage, row);
}

/** Whether a half-swapped tree holds anything that is neither where the swap began nor where it was going. */
async function holdsNewWork(draft: Draft, found: Roots, from: Roots, to: Roots): Promise<boolean> {
  async function* changed(other: Tree, tree: Tree): AsyncGenerator<Path> {
    for await (const difference of diffTrees(draft, other, tree)) {
      const { path, before, after } = difference;
      // A name's hard-link marker changes by itself, as the swap takes the group's other names away.
      if (after && kindOf({ ...difference, before: before && { ...before, link: after.link } })) yield path;
    }
  }
  for (const area of AREAS) {
    const sinceStart = new Set<Path>();
    for await (const path of changed(from[area], found[area])) sinceStart.add(path);
    for await (const path of changed(to[area], found[area])) if (sinceStart.has(path)) return true;
  }
  return false;
}

function restoreModes(storage: Storage, row: WorkspaceRow, modes: readonly [string, number][]): void {
  const place = modes.length > 0 ? findPlace(storage.context, row.path) : undefined;
  if (!place) return;
  using(new Cursor(storage.context, place), (cursor) => {
    for (const [path, mode] of modes) {
      try {
        const directory = cursor.at(parsePath(path));
        if (directory.stat().mode === (mode | 0o200)) directory.chmod(mode);
      } catch (error) {
        if (!isGone(error)) throw error;
      }
    }
  });
}

async function finishRevert(
  storage: Storage,
  row: WorkspaceRow,
  journal: Journal & { kind: "revert" },
): Promise<void> {
  restoreModes(storage, row, journal.modes);
  const ring = storage.catalog.workspaces.undoPoints(row.key);
  const start = ring.find(({ id }) => id === journal.undoPoint);
  const from = rootsOf(start?.saved ?? activeOf(storage, row));
  const at = new Date().toISOString();
  await restore(
    storage,
    row,
    {
      to: journal.to,
      ignored: journal.ignored,
      undoing: ring.find(({ id }) => id === journal.undoing),
      keep: (draft, found) => holdsNewWork(draft, found, from, rootsOf(journal.to.saved)),
      also: (undoPoint) => ({ patch: { recovery: { kind: "revert-finished", at, undoPoint, suspect: [] } } }),
    },
    {},
  );
}

/** A checkout's files are not synced, so after a reboot their stat may have survived and their bytes not. */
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
      if (!before || bothDirectories(difference) || live?.[area].uncovered.has(path)) continue;
      const isTorn = !after || (sameMtime(before, after) && !sameContent(before, after));
      if (isTorn && suspect.length < MAX_SUSPECTS) suspect.push({ path: toText(path), area });
    }
  }
  const recovery: Recovery = { kind: "reboot-checked", at: new Date().toISOString(), undoPoint: null, suspect };
  // No older record may outlive this. If the files could not be read, the next call that needs them will say why.
  const directories = AREAS.map((area) => ({
    workspace: row.key,
    area,
    uncache: [ROOT],
    cache: live?.[area].update.cache,
  }));
  await commit(storage, { id: row.id, patch: { checkoutBoot: null, recovery }, directories });
}

/**
 * Returns the workspace as it then is; undefined if it is no more. A caller that is about to revert or destroy may say
 * `toleratesFailure`, so that a revert that can never be finished, or a mount that fails, does not block the way out.
 */
export async function settle(
  storage: Storage,
  id: string,
  toleratesFailure = false,
): Promise<WorkspaceRow | undefined> {
  const current = (): WorkspaceRow | undefined => storage.catalog.workspaces.get(id);
  let row = current();
  if (!row || !needsSettling(storage, row)) return row;
  const { journal } = row;
  if (journal?.kind === "create") await abandonCreation(storage, row);
  if (journal?.kind === "destroy") await finishDestroy(storage, row);
  if (journal?.kind === "land") await land(storage, row);
  row = current();
  if (!row) return undefined;
  try {
    await driverOf(row).attach(storage, row);
  } catch (error) {
    if (toleratesFailure) return row;
    throw error;
  }
  for (const path of stagingPaths(storage, row)) await clearStaging(storage, path);
  if (wasRebooted(row) && !row.pause) await checkAfterReboot(storage, row);
  if (journal?.kind === "revert") {
    await finishRevert(storage, current() as WorkspaceRow, journal).catch((error) => {
      if (!toleratesFailure) throw error;
    });
  }
  const settled = current();
  // A new report is not shown to the caller, or a snapshot or revert would clear it before the host could read it.
  return settled && settled.recovery?.at !== row.recovery?.at ? { ...settled, recovery: null } : settled;
}

/** Settles a workspace for a caller that only reads, and so neither waits for a turn nor needs the writer lease. */
export async function settleIfIdle(
  storage: Storage,
  row: WorkspaceRow,
  toleratesFailure = false,
): Promise<boolean> {
  return (
    !storage.options.readOnly &&
    needsSettling(storage, row) &&
    ifIdle(storage, row.id, () => settle(storage, row.id, toleratesFailure))
  );
}

/** For a caller that reads the files without a turn. It waits only while another call has them unmounted. */
export async function settleForLook(storage: Storage, row: WorkspaceRow, toleratesFailure = false): Promise<void> {
  const { readOnly, lockTimeoutMs } = storage.options;
  const isReady = async (): Promise<true | undefined> =>
    (await settleIfIdle(storage, row, toleratesFailure)) ||
    readOnly ||
    !driverOf(row).isDetached(storage, row) ||
    undefined;
  await poll(isReady, lockTimeoutMs);
}

/** Clears away the workspaces that were being made or destroyed by processes that have died, and frees their names. */
export async function settleAbandoned(storage: Storage): Promise<void> {
  for (const row of storage.catalog.workspaces.withJournal()) {
    // One that cannot be cleared must not keep others from being made.
    if (!isVisible(row)) await settleIfIdle(storage, row).catch(() => {});
  }
}

/** A workspace that was being destroyed has no next use, and the files that are to stay must not wait for a gc. */
export async function finishCopyingOut(storage: Storage): Promise<void> {
  for (const row of storage.catalog.workspaces.withJournal()) {
    if (row.journal?.kind === "destroy" && row.journal.copy !== null)
      await storage.change(() => settleIfIdle(storage, row));
  }
}
