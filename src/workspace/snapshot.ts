import { isDeepStrictEqual } from "node:util";
import type { LongCall } from "../api/common.js";
import type { SnapshotStats } from "../api/snapshots.js";
import type { SavedSnapshot, SnapshotOptions } from "../api/workspaces.js";
import { invalid, quote, throwIfAborted, VarveError } from "../errors.js";
import { inUsePolicy } from "../files/in-use/recopy.js";
import { measure } from "../layers/diff.js";
import { EMPTY_ROOTS, sameRoots } from "../layers/entry.js";
import { digestOf, rootsOf } from "../layers/entry-codec.js";
import { newId } from "../platform/ids.js";
import type { DirectoryUpdate } from "../store/catalog/directories.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import { Draft } from "../store/packs/draft.js";
import { WriteSession } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import { mayRemove } from "../store/workspaces/retention.js";
import { checkStatus } from "../store/workspaces/status.js";
import { hasChanges } from "../tree/comparison.js";
import { describeSnapshot } from "../tree/graph.js";
import { describeStored } from "../tree/stats.js";
import { nextVector } from "../tree/vectors.js";
import type { Live } from "./capture.js";
import { captureLive } from "./capture.js";
import type { Commit } from "./commit.js";
import { commit } from "./commit.js";
import { activeOf, withoutRecovery } from "./directories.js";

type Content = Pick<Live, "saved" | "unstable" | "updates">;

/** The caller holds the workspace lock. */
export async function takeSnapshot(
  storage: Storage,
  row: WorkspaceRow,
  options: SnapshotOptions,
): Promise<SavedSnapshot> {
  if (!options.fromPause) checkStatus(storage.context, row, "take a snapshot");
  return WriteSession.run(storage, { enforcesQuota: true }, async (session) => {
    const draft = new Draft(storage, session);
    const parent = activeOf(storage, row);
    const base = rootsOf(parent);
    const capture = { ...options, inUse: inUsePolicy(options), isNextBase: true, watcher: "use" } as const;
    const live = options.fromPause ? undefined : await captureLive(storage, draft, row, base, capture);
    const content = live ?? contentOfPause(row);
    const roots = rootsOf(content.saved);
    if (parent && mayRepeat(row, parent, options) && !(await hasChanges(draft, base, roots))) {
      await commit(storage, { id: row.id, directories: content.updates });
      await live?.watched?.report(draft, live, parent);
      return { ...(await describeStored(storage, parent)), storedBytes: 0, unchanged: true };
    }
    if (row.active === null && sameRoots(roots, EMPTY_ROOTS) && !options.allowEmpty) throw nothingToSave(row);

    const snapshot = newRecord(storage, row, content, await measure(draft, base, roots), options);
    await commitSnapshot(storage, draft, row, snapshot, content.updates, options);
    await live?.watched?.report(draft, live, snapshot);
    storage.onSnapshot?.(row);
    return { ...describeSnapshot(snapshot), storedBytes: session.storedBytes };
  });
}

/** Whether the active snapshot serves in place of a new one, provided that the files are the same. */
function mayRepeat(
  { settings: { retention } }: WorkspaceRow,
  active: SnapshotRecord,
  options: SnapshotOptions,
): boolean {
  const { ifChanged = false, skipDuplicate = false, name = null, description = null, labels = {} } = options;
  if (mayRemove(retention, active) && !mayRemove(retention, { name, labels })) return false;
  const isSame = (): boolean =>
    active.name === name && active.description === description && isDeepStrictEqual(active.labels, { ...labels });
  return ifChanged || (skipDuplicate && isSame());
}

function contentOfPause({ name, pause }: WorkspaceRow): Content {
  if (!pause)
    throw invalid(`The workspace ${quote(name)} is not paused. Leave out fromPause.`, { argument: "fromPause" });
  const { boot, unstable, ...saved } = pause;
  return { saved, unstable, updates: [] };
}

function nothingToSave({ id, name, path }: WorkspaceRow): VarveError {
  const message = `The workspace ${quote(name)} has nothing to save. Add files, check its excludes, or pass allowEmpty: true.`;
  return new VarveError("EMPTY_WORKSPACE", message, { workspace: id, path });
}

function newRecord(
  { catalog, context }: Storage,
  row: WorkspaceRow,
  { saved, unstable }: Content,
  stats: SnapshotStats,
  options: SnapshotOptions,
): SnapshotRecord {
  const [id, createdAt] = [newId(), Date.now()];
  return {
    id,
    parent: row.active,
    digest: digestOf(rootsOf(saved), context.codec),
    name: options.name ?? null,
    description: options.description ?? null,
    labels: { ...options.labels },
    createdAt,
    workspace: row.id,
    config: row.settings.config,
    stats,
    unstable,
    vector: nextVector(catalog, row, id, createdAt),
    ...saved,
  };
}

/** Syncs the packs, then in one transaction registers the last of them, adds the snapshot and makes it active. */
async function commitSnapshot(
  storage: Storage,
  draft: Draft,
  row: WorkspaceRow,
  snapshot: SnapshotRecord,
  directories: DirectoryUpdate[],
  { signal }: LongCall,
): Promise<void> {
  const session = draft.session as WriteSession;
  // A copy of the record goes in a pack, so that a lost catalog can be rebuilt, including the workspace.
  const takenIn = { name: row.name, path: row.path, settings: { ...row.settings, config: null } };
  const hashes = draft.putSharingRecord({ ...snapshot, takenIn });
  await draft.flush();
  const [newest] = storage.catalog.workspaces.undoPoints(row.key);
  throwIfAborted(signal);
  const { id, vector } = snapshot;
  const change: Commit = {
    id: row.id,
    snapshot: { ...snapshot, ...hashes },
    quotaBytes: await session.packLimit([rootsOf(snapshot)]),
    patch: { active: id, vector, lastTaken: id, spared: undefined, ...withoutRecovery(row) },
    directories,
    undoPoints: { save: newest && !newest.superseded ? [{ ...newest, superseded: true }] : [] },
  };
  await storage.failpoint("snapshot:commit");
  await commit(storage, change, session);
}
