import { PassThrough } from "node:stream";
import { exportImage, type Store, VarveError } from "../index.js";
import { type Backend, notZipped } from "./backend.js";

export function storeBackend(store: Store): Backend {
  const { snapshots } = store;
  return {
    about: async () => ({ base: null, damage: null }),
    get: (ref) => snapshots.get(ref),
    tree: () => snapshots.tree(),
    async files(snapshot, area) {
      const view = await snapshots.view(snapshot);
      const files = area === "state" ? view.state : view;
      return {
        readdir: (path) => files.readdir(path),
        read: (path, range) => files.createReadStream(path, range),
        close: () => view.close(),
      };
    },
    diff: (a, b, { area, paths }, { signal }) => snapshots.diff(a, b, { area, paths, signal }),
    lastChange: async ({ snapshot, area, path }, { signal }) =>
      (await snapshots.log(snapshot, { area, paths: [path], limit: 1, signal }))[0],
    async *zip({ snapshot, area, path }, { signal, onProgress, onGap }) {
      const pipe = new PassThrough();
      const exported = exportImage(store, snapshot, pipe, {
        format: "zip",
        area,
        subtree: path,
        signal,
        onProgress,
      });
      // A failure destroys the pipe, and is thrown below.
      exported.catch(() => {});
      try {
        yield* pipe;
      } finally {
        for (const omitted of (await exported).omitted) onGap(notZipped(omitted));
      }
    },
    verify: async ({ signal, onProgress }) => (await store.verify({ full: true, signal, onProgress })).problems,
    explain: (error) => (error instanceof VarveError ? error : new VarveError("IO", String(error))),
  };
}
