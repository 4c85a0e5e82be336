/** `Workspace.watch`. The handles of one workspace share a watcher, which ends with the last of them. */

import * as check from "../../api/check.js";
import type { Watcher, WatchOptions, Workspace } from "../../api/workspaces.js";
import { parseAge } from "../../layers/encoding/units.js";
import type { Storage } from "../../store/storage.js";
import { localWatchers } from "./client.js";
import { snapshotWhenQuiet } from "./quiet.js";
import { WorkspaceWatcher } from "./watcher.js";

export const WATCH_OPTIONS = {
  snapshotWhenQuiet: check.rule("a duration above zero", (value) => parseAge(value as string) > 0),
  labels: check.pairs,
  onSnapshot: check.callback,
  onError: check.callback,
};

export async function watch(storage: Storage, workspace: Workspace, options: WatchOptions): Promise<Watcher> {
  const [{ id }, watchers] = [workspace, localWatchers(storage)];
  const shared = (watchers.get(id) as WorkspaceWatcher | undefined) ?? new WorkspaceWatcher(storage, id);
  const { handles } = shared;
  const isFirst = handles.size === 0;
  watchers.set(id, shared);

  const stopped = new AbortController();
  let quiet: Promise<void> | undefined;
  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    stopped.abort();
    await quiet;
    handles.delete(handle);
    if (handles.size === 0) {
      watchers.delete(id);
      await shared.close();
    }
    storage.background.delete(handle);
  };
  const handle: Watcher = {
    get state() {
      return closed ? "closed" : shared.state;
    },
    close: () => (closed ??= close()),
    [Symbol.asyncDispose]: () => handle.close(),
  };
  handles.add(handle);
  storage.background.add(handle);
  await (isFirst ? shared.refresh() : shared.settled());
  if (options.snapshotWhenQuiet !== undefined)
    quiet = snapshotWhenQuiet(storage, workspace, options, stopped.signal);
  return handle;
}
