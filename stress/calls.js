/** The calls that a stress test can have another process make. Arguments and results are JSON. */
import { exportImage, importImage } from "varve";

const onWorkspace =
  (method) =>
  async (store, name, ...args) =>
    (await store.workspaces.get(name))[method](...args);

export const CALLS = {
  open: () => {},
  snapshot: onWorkspace("snapshot"),
  /** Closing the store ends the watcher. */
  async watchedSnapshot(store, name, options) {
    const ws = await store.workspaces.get(name);
    await ws.watch();
    return ws.snapshot(options);
  },
  revert: onWorkspace("revert"),
  apply: onWorkspace("apply"),
  undo: onWorkspace("undo"),
  fork: onWorkspace("fork"),
  pause: onWorkspace("pause"),
  resume: onWorkspace("resume"),
  cleanup: onWorkspace("cleanup"),
  setDefault: onWorkspace("setDefault"),
  create: (store, options) => store.workspaces.create(options),
  destroy: (store, name, options) => store.workspaces.destroy(name, options),
  remove: (store, ref, options) => store.snapshots.remove(ref, options),
  list: (store, filter) => store.snapshots.list(filter),
  prune: (store, policy) => store.prune(policy),
  export: exportImage,
  import: importImage,
  gc: (store, options) => store.gc(options),
  repair: (store, options) => store.repair(options),
  read: async (store, ref) => (await import("./audit.js")).savedContent(store, ref),
  /** What a host does when it starts. */
  async recover(store) {
    for (const { id } of await store.workspaces.list()) await (await store.workspaces.get(id)).info();
  },
};
