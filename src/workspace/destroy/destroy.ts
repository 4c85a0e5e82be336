import { rename } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Area } from "../../api/common.js";
import type { DestroyOptions, DestroyResult } from "../../api/workspaces.js";
import { quote, throwIfAborted, VarveError } from "../../errors.js";
import type { Captured } from "../../files/capture/capture.js";
import { moveEntries } from "../../files/checkout/staging.js";
import { findDirectory, handleOf } from "../../files/directory.js";
import { erase } from "../../files/erase.js";
import { hasDotGit } from "../../files/git/names.js";
import { attempt } from "../../files/set-metadata.js";
import { kindOf } from "../../layers/describe.js";
import { type Difference, diffTrees } from "../../layers/diff.js";
import { nameOf, type Path, toText } from "../../layers/encoding/paths.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { using } from "../../platform/files.js";
import { mountsBelow } from "../../platform/mounts.js";
import { openDirectory } from "../../platform/native-files.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { workspaceDirectoryOf } from "../../store/layout.js";
import { Draft } from "../../store/packs/draft.js";
import { withReserve } from "../../store/reserve.js";
import type { Storage } from "../../store/storage.js";
import { liveRuns, workspaceBusy } from "../../store/workspaces/status.js";
import { removeTakenBy } from "../../tree/remove.js";
import { captureLive } from "../capture.js";
import { commit, forgetWorkspace } from "../commit.js";
import { activeOf } from "../directories.js";
import { driverOf } from "../drivers/index.js";
import { gitFilesOf } from "../repositories.js";
import { closeWatchers } from "../watch/client.js";
import { readCopied } from "./baseline.js";
import { checkDeletable, checkRemovable } from "./deletable.js";
import { findOnlyCopy } from "./only-copy.js";

function unsaved(
  { id, name }: WorkspaceRow,
  what: string,
  details: object,
  advice = "Take a snapshot first, or",
): VarveError {
  const message = `Destroying the workspace ${quote(name)} would lose ${what}. ${advice} pass discard: true.`;
  return new VarveError("UNSAVED_CHANGES", message, { workspace: id, name, ...details });
}

/** Git's index does not count as unsaved work, since even `git status` rewrites it. */
function isGitIndex(path: Path): boolean {
  return nameOf(path) === "index" && hasDotGit(path);
}

async function checkNoOnlyCopy(
  storage: Storage,
  row: WorkspaceRow,
  { leftOut }: Captured,
  signal: AbortSignal | undefined,
): Promise<void> {
  if (leftOut.size === 0) return;
  const copied = await readCopied(storage, row);
  const found = await findOnlyCopy(storage, gitFilesOf(storage, row), leftOut, copied, signal);
  if (!found) return;
  const path = toText(found.path);
  const details = { area: "files", path, excluded: true };
  throw found.isRepository
    ? unsaved(row, `commits in ${quote(path)}, which no snapshot holds`, details, "Fetch those that you need, then")
    : unsaved(row, `files that no snapshot holds, such as ${quote(path)}`, details, "Move them out first, or");
}

async function checkNothingIsLost(
  storage: Storage,
  row: WorkspaceRow,
  areas: readonly Area[],
  options: DestroyOptions,
): Promise<void> {
  if (row.pause) throw unsaved(row, "its pause", { paused: true });
  if (areas.includes("files")) await driverOf(row).mount?.attach(storage, row);
  const draft = new Draft(storage);
  const base = rootsOf(activeOf(storage, row));
  const { signal, onProgress } = options;
  const live = await captureLive(storage, draft, row, base, {
    signal,
    onProgress,
    areas,
    missingIsEmpty: true,
  });
  const { roots } = live;
  // An empty directory, such as the state of a fork made without it, has nothing to lose.
  for (const area of areas.filter((each) => roots[each].entries > 0)) {
    // A path that has become excluded does not count as deleted. `checkNoOnlyCopy` handles it.
    const isCovered = ({ path }: Difference): boolean => !live[area].leftOut.has(path);
    for await (const difference of diffTrees(draft, base[area], roots[area], { descend: isCovered })) {
      const path = toText(difference.path);
      if (kindOf(difference) && isCovered(difference) && !isGitIndex(difference.path))
        throw unsaved(row, `unsaved changes to its ${area}, such as ${quote(path)}`, { area, path });
    }
  }
  await checkNoOnlyCopy(storage, row, live.files, signal);
}

/** Deletes only paths that varve created: the workspace's own path may have been reused since a crash. */
export async function finishDestroy(storage: Storage, row: WorkspaceRow): Promise<void> {
  const { trash = null, copy = null } = row.journal?.kind === "destroy" ? row.journal : {};
  if (trash !== null) await erase(storage, trash);
  const copied = copy === null ? undefined : findDirectory(copy);
  if (copied) {
    // An entry whose name has been taken in the meantime stays in the copy.
    if ((await moveEntries(storage, copied, handleOf(row.path))) === 0) await erase(storage, copied.path);
    await storage.options.disk.syncDirectory(row.path);
  }
  await erase(storage, workspaceDirectoryOf(storage.layout, row.id));
  await storage.failpoint("destroy:forget");
  await withReserve(storage, () => storage.transact(forgetWorkspace, row.key));
}

/**
 * Renames the directory to `trash` if possible. A directory that contains a mount or the store is emptied in place.
 */
async function discardDirectory(storage: Storage, { path }: WorkspaceRow, trash: string): Promise<void> {
  if (!findDirectory(path)) return;
  // `erase` makes only the directories below this one writable.
  using(openDirectory(path), (root) => attempt(() => root.chmod(root.stat().mode | 0o700)));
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
  await checkDeletable(storage, workspaceDirectoryOf(storage.layout, id), options.signal);
  if (deletedFiles && !managed) {
    checkRemovable(path);
    // An overlay's files are in its directory in the store, which was checked above.
    if (!driverOf(row).mount) await checkDeletable(storage, path, options.signal);
  }
  throwIfAborted(options.signal);

  const trash = deletedFiles && !managed ? join(dirname(path), `.varve-trash-${id}`) : null;
  const { mount } = driverOf(row);
  const forget = async (): Promise<WorkspaceRow> => {
    const copy = (await mount?.release(storage, row, !deletedFiles, options)) ?? null;
    const journal = { kind: "destroy", trash, copy } as const;
    const patch = { journal, active: null, default: null, origin: null, pause: null };
    await storage.failpoint("destroy:journal");
    return withReserve(storage, () => commit(storage, { id, patch }));
  };
  const journaled = await forget().catch(async (error) => {
    if (!storage.catalog.workspaces.get(id)?.journal) await mount?.attach(storage, row).catch(() => {});
    throw error;
  });
  await storage.failpoint("destroy:delete");
  for (const run of runs) storage.leases.release("run", run.id);
  storage.leases.release("writer", id);
  await closeWatchers(storage, id);
  if (trash !== null) await discardDirectory(storage, row, trash);
  await finishDestroy(storage, journaled);
  const removal = options.deleteSnapshots ? await removeTakenBy(storage, id, {}) : { removed: [], retained: [] };
  return { id, name, path, deletedFiles, ...removal };
}
