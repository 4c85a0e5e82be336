/** Takes a snapshot whenever a workspace has changed, and then stayed the same for a while. */

import { setTimeout as sleep } from "node:timers/promises";
import type { CodedError } from "../../api/errors.js";
import type { WatchOptions, Workspace } from "../../api/workspaces.js";
import { failure } from "../../errors.js";
import type { FileBatch } from "../../files/scan/file-batches.js";
import { filesInBatch } from "../../files/scan/file-batches.js";
import { parseAge } from "../../layers/encoding/units.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import { holding } from "../../tree/holds.js";
import { resolveWorkspace } from "../../tree/refs.js";
import { captureLive } from "../capture.js";
import { activeOf } from "../directories.js";

/** The time between two looks is at least this multiple of the time that one takes, in case it has to scan. */
const REST = 10;

/**
 * Returns a hash of the names, sizes and times of the changed files, or undefined if none has changed. No file is
 * read, since one that is still growing may be large.
 */
function look(storage: Storage, id: string, signal: AbortSignal): Promise<string | undefined> {
  const row = (): WorkspaceRow => resolveWorkspace(storage.catalog, id);
  const skipContentOf = () => async (batch: FileBatch) => new Set(filesInBatch(batch).map(({ name }) => name));
  return holding(
    storage,
    "read",
    () => activeOf(storage, row()),
    async (active, base) => {
      const options = { signal, areas: ["files"], skipContentOf, watcher: "use" } as const;
      const { files } = await captureLive(
        storage,
        new Draft(storage),
        { ...row(), active: active?.id ?? null },
        base,
        options,
      );
      return files.tree.hash === base.files.hash ? undefined : files.tree.hash;
    },
  );
}

/** Runs until `signal` is aborted. */
export async function snapshotWhenQuiet(
  storage: Storage,
  workspace: Workspace,
  { snapshotWhenQuiet: quiet = 0, labels, onSnapshot, onError }: WatchOptions,
  signal: AbortSignal,
): Promise<void> {
  let [seen, saved, lookMs]: [string | undefined, string | undefined, number] = [undefined, undefined, 0];
  for (;;) {
    await sleep(Math.max(parseAge(quiet), REST * lookMs), undefined, { signal }).catch(() => {});
    if (signal.aborted) return;
    try {
      const before: string | undefined = seen;
      const started = performance.now();
      seen = await storage.gate.call(() => look(storage, workspace.id, signal));
      lookMs = performance.now() - started;
      if (seen === undefined) saved = undefined;
      if (seen === undefined || seen !== before || seen === saved) continue;
      const snapshot = await workspace.snapshot({
        ifChanged: true,
        labels: { automatic: "true", ...labels },
        signal,
      });
      saved = seen;
      if (!snapshot.unchanged) onSnapshot?.(snapshot);
    } catch (thrown) {
      const error = failure(thrown) as CodedError;
      if (signal.aborted || error.details.reason === "closed") return;
      if (onError) onError(error);
      else process.emitWarning(error);
      if (error.code === "WORKSPACE_NOT_FOUND") return;
    }
  }
}
