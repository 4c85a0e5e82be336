import type { SavedSnapshot, SnapshotOptions } from "../api/workspaces.js";
import { inUsePolicy } from "../capture/in-use/amend.js";
import type { SnapshotRecord } from "../catalog/snapshots.js";
import type { WorkspaceRow } from "../catalog/workspaces.js";
import { toHex } from "../encoding/bytes.js";
import { invalid, quote, throwIfAborted, VarveError } from "../errors.js";
import { measure } from "../layers/diff.js";
import { EMPTY_ROOTS, sameRoots } from "../layers/entry.js";
import { digestOf, rootsOf } from "../layers/entry-codec.js";
import { newId } from "../platform/ids.js";
import { Draft } from "../storage/draft.js";
import type { Storage } from "../storage/storage.js";
import { WriteSession } from "../storage/write-session.js";
import { hasChanges } from "../tree/comparison.js";
import { describeStored } from "../tree/figures.js";
import { describeSnapshot } from "../tree/forest.js";
import { checkStatus } from "../tree/status.js";
import { nextVector } from "../tree/vectors.js";
import { commit } from "./commit.js";
import { activeOf, captureLive, type Live, withoutRecovery } from "./live.js";

function heldByPause({ name, pause }: WorkspaceRow): Pick<Live, "saved" | "unstable" | "updates"> {
  if (!pause)
    throw invalid(`The workspace ${quote(name)} is not paused. Leave out fromPause.`, { argument: "fromPause" });
  const { boot, unstable, ...saved } = pause;
  return { saved, unstable, updates: [] };
}

export async function takeSnapshot(
  storage: Storage,
  row: WorkspaceRow,
  options: SnapshotOptions,
): Promise<SavedSnapshot> {
  if (!options.fromPause) checkStatus(storage.context, row, "take a snapshot");
  return WriteSession.run(storage, { underQuota: true }, async (session) => {
    const draft = new Draft(storage, session);
    const active = activeOf(storage, row);
    const base = rootsOf(active);
    const { saved, unstable, updates } = options.fromPause
      ? heldByPause(row)
      : await captureLive(storage, draft, row, base, { ...options, inUse: inUsePolicy(options), isNextBase: true });
    const roots = rootsOf(saved);
    if (options.ifChanged && active && !(await hasChanges(draft, base, roots))) {
      await commit(storage, { id: row.id, directories: updates });
      return { ...(await describeStored(storage, active)), storedBytes: 0, unchanged: true };
    }
    if (row.active === null && sameRoots(roots, EMPTY_ROOTS) && !options.allowEmpty) {
      const message = `The workspace ${quote(row.name)} has nothing to save. Add files, check its excludes, or allow an empty snapshot.`;
      throw new VarveError("EMPTY_WORKSPACE", message, { workspace: row.id, path: row.path });
    }
    const [id, createdAt] = [newId(), Date.now()];
    const vector = nextVector(storage.catalog, row, id, createdAt);
    const snapshot: SnapshotRecord = {
      id,
      parent: row.active,
      digest: digestOf(roots, storage.context.codec),
      name: options.name ?? null,
      description: options.description ?? null,
      labels: { ...options.labels },
      createdAt,
      workspace: row.id,
      config: row.settings.config,
      stats: await measure(draft, base, roots),
      unstable,
      vector,
      ...saved,
    };
    // So that a catalog rebuilt from the packs has the workspace too.
    const takenIn = { name: row.name, path: row.path, settings: { ...row.settings, config: null } };
    const record = toHex(draft.putRecord({ ...snapshot, takenIn }));
    await draft.flush();
    const [newest] = storage.catalog.workspaces.undoPoints(row.key);
    throwIfAborted(options.signal);
    const change = {
      id: row.id,
      snapshot: { ...snapshot, record },
      quotaBytes: await session.packLimit([roots]),
      patch: { active: id, vector, lastTaken: id, spared: undefined, ...withoutRecovery(row) },
      directories: updates,
      undoPoints: { save: newest && !newest.superseded ? [{ ...newest, superseded: true }] : [] },
    };
    await commit(storage, change, session);
    return { ...describeSnapshot(snapshot), storedBytes: session.storedBytes };
  });
}
