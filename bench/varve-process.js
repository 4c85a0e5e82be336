/** The process in which varve is measured. It opens a store, then runs and times the operations that it is sent. */
import { createHash, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage, openImage, openStore } from "varve";
import { counter, footprint, watchingLoop } from "./probes.js";

const store = await openStore(process.argv[2]);
const workspace = (name = "main") => store.workspaces.get(name);

async function hashOf(snapshots, id, path) {
  const view = await snapshots.view(id);
  const bytes = await view.readFile(path).finally(() => view.close());
  return { hash: createHash("sha256").update(bytes).digest("hex") };
}

const OPERATIONS = {
  async create(options) {
    await store.workspaces.create(options);
  },
  destroy: ({ name, deleteFiles, discard }) => store.workspaces.destroy(name, { deleteFiles, discard }),
  snapshot: async ({ name }) => (await workspace(name)).snapshot(),
  async copy({ path }) {
    await (await workspace()).fork({ path });
  },
  revert: async ({ id, name }) => (await workspace(name)).revert(id),
  tree: async () => ({ nodes: (await store.snapshots.tree()).length }),
  prune: async (policy) => ({ removed: (await store.prune(policy)).removed.length }),
  read: ({ id, path }) => hashOf(store.snapshots, id, path),
  remove: ({ id }) => store.snapshots.remove(id),
  gc: () => store.gc(),
  verify: () => store.verify({ full: true }),
  async export({ id, file, ...options }) {
    await exportImage(store, [id], file, options);
  },
  import: ({ file }) => importImage(store, file),
  async cat({ file, id, path }) {
    const image = await openImage(file);
    return hashOf(image.snapshots, id, path).finally(() => image.close());
  },
  /** A chain of snapshots, each of which rewrites one file. Its workspace is gone afterwards. */
  async history({ from, length, path }) {
    const ws = await store.workspaces.create({ from, path });
    let id;
    for (let i = 0; i < length; i++) {
      writeFileSync(join(ws.path, "counter"), `${ws.id} ${String(i).padStart(9)}`);
      ({ id } = await ws.snapshot());
    }
    await store.workspaces.destroy(ws.id);
    return { id };
  },
  async snapshotAll({ names }) {
    const saved = await Promise.all(names.map(async (name) => (await workspace(name)).snapshot()));
    return { ids: saved.map(({ id }) => id) };
  },
  /** Each cycle leaves the store with the snapshots and workspaces that it had. */
  async cycles({ count }) {
    const ws = await workspace();
    for (let i = 0; i < count; i++) {
      writeFileSync(join(ws.path, "counter"), randomUUID());
      const { id } = await ws.snapshot();
      await store.workspaces.destroy((await store.workspaces.create({ from: id })).id);
      await store.snapshots.remove(id);
    }
  },
  footprint,
  /** An operation that a scenario's own module exports. */
  from: async ({ module, name, ...input }) => (await import(module))[name](store, input),
  /** Another operation, with the delays of the event loop meanwhile. */
  watch: ({ operation, input = {} }) => watchingLoop(() => OPERATIONS[operation](input)),
};

process.on("message", async ({ operation, input }) => {
  try {
    const readBefore = counter("io", "rchar");
    const started = performance.now();
    const output = await OPERATIONS[operation](input);
    const seconds = (performance.now() - started) / 1000;
    const readBytes = counter("io", "rchar") - readBefore;
    // Unlike getrusage, VmHWM does not start from the parent's peak.
    process.send({ ...output, seconds, readBytes, peakBytes: counter("status", "VmHWM") * 1024 });
  } catch (error) {
    process.send({ error: error.stack });
  }
});
process.on("disconnect", () => store.close());
process.send({});
