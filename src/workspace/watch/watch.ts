/** `Workspace.watch`. The handles of one workspace share a watcher, which ends with the last of them. */
import { Storage } from "../../store/storage.js";
import type { WatchOptions } from "../../api/workspaces.js";
import type { Watcher } from "../../api/workspaces.js";
import type { Workspace } from "../../api/workspaces.js";
import { WorkspaceWatcher } from "./watcher.js";
import * as check from "../../api/check.js";
import { localWatchers } from "./client.js";
import { parseAge } from "../../layers/encoding/units.js";
import { snapshotWhenQuiet } from "./quiet.js";

export const WATCH_OPTIONS = {
  snapshotWhenQuiet: check.rule("a duration above zero", (value) => parseAge(value as string) > 0),
  labels: check.pairs,
  onSnapshot: check.callback,
  onError: check.callback,
};

const HANDLES = new WeakMap<object, Set<Watcher>>();

export async function watch(storage: Storage, workspace: Workspace, options: WatchOptions): Promise<Watcher> {
  const [{ id }, watchers] = [workspace, localWatchers(storage)];
  const shared = (watchers.get(id) as WorkspaceWatcher | undefined) ?? new WorkspaceWatcher(storage, id);
  const handles = HANDLES.get(shared) ?? new Set();
  const isFirst = handles.size === 0;
  watchers.set(id, shared);
  HANDLES.set(shared, handles);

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
  if (options.snapshotWhenQuiet !== undefined) quiet = snapshotWhenQuiet(storage, workspace, options, stopped.signal);
  return handle;
}

/** Ends this process's watchers of a workspace that has been destroyed. */
export async function closeWatchers(storage: Storage, id: string): Promise<void> {
  const shared = localWatchers(storage).get(id);
  await Promise.all([...((shared && HANDLES.get(shared)) ?? [])].map((handle) => handle.close()));
}
