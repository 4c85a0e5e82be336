/** A store beside its oracle. */
import { deepStrictEqual } from "node:assert";
import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Writable } from "node:stream";
import { exportImage, openStore } from "varve";
import { readDisk, readSnapshot } from "../support/disk.js";
import { summary } from "../support/sandbox.js";
import { pick } from "./edits.js";
import { listChanges, statsOf } from "./layers.js";
import { AREAS, Oracle, UNDO_LIMIT } from "./oracle.js";

const idOf = (snapshot) => snapshot?.id ?? null;

/** Workers start for the first heavy job, and from then on take every job. The export of a large snapshot starts them. */
async function startWorkers(store) {
  let started = 0;
  const count = () => started++;
  process.on("worker", count);
  const ws = await store.workspaces.create();
  writeFileSync(join(ws.path, "large"), "");
  truncateSync(join(ws.path, "large"), 64 * 1024 * 1024);
  const { id } = await ws.snapshot();
  await exportImage(store, id, new Writable({ write: (_bytes, _encoding, done) => done() }));
  await store.workspaces.destroy(ws.id, { discard: true });
  await store.snapshots.remove(id);
  process.off("worker", count);
  if (started === 0) throw new Error("No worker has started.");
}

export class World {
  /** What has happened, to show with a failure. */
  log = [];
  #root;
  #variant;
  #paths = 0;

  /** `variant` is `{ store, workspace }`: the options for each. */
  constructor(root, variant) {
    this.#root = root;
    this.#variant = variant;
    this.oracle = new Oracle(root);
  }

  note(text) {
    this.log[this.log.length - 1] += ` -> ${text}`;
  }

  async reopen() {
    await this.store?.close();
    this.store = await openStore(join(this.#root, "store"), this.#variant.store);
    if (this.#variant.store.threads > 0) await startWorkers(this.store);
  }

  newPath(isStoresChoice) {
    return isStoresChoice ? undefined : join(this.#root, `workspace-${this.#paths++}`);
  }

  async addWorkspace(origin, isStoresChoice) {
    const options = { ...this.#variant.workspace, path: this.newPath(isStoresChoice), undoLimit: UNDO_LIMIT };
    const { id } = await this.store.workspaces.create({ ...options, from: origin?.id });
    this.oracle.addWorkspace(id, this.oracle.viewOf(origin), origin);
  }

  /** Holds every view and every workspace against the oracle. `n` chooses the paths to resolve. */
  async check(n) {
    const { store, oracle } = this;
    deepStrictEqual(
      (await store.snapshots.list()).map(({ id, parent, stats }) => ({ id, parent, stats })),
      oracle.snapshots.map(({ id, parent, layers, content }) => ({
        id,
        parent: idOf(parent),
        stats: statsOf(layers.files, content.files.entries, content.state.entries),
      })),
    );
    deepStrictEqual((await store.workspaces.list()).map(idOf), oracle.workspaces.map(idOf));
    for (const snapshot of oracle.snapshots) await this.#checkSnapshot(snapshot, n);
    for (const model of oracle.workspaces) await this.#checkWorkspace(model, n);
  }

  async #checkSnapshot(snapshot, n) {
    const { id, content, layers } = snapshot;
    const { snapshots } = this.store;
    for (const area of AREAS) {
      deepStrictEqual(await readSnapshot(this.store, id, area), content[area].entries);
      deepStrictEqual((await summary(snapshots.layer(id, { area }))).sort(), listChanges(layers[area]));
    }
    const path = pick(Object.keys(content.files.entries), n);
    if (path) deepStrictEqual((await snapshots.resolve(id, path)).from, this.oracle.supplier(snapshot, path));
  }

  async #checkWorkspace(model, n) {
    const ws = await this.store.workspaces.get(model.id);
    deepStrictEqual(readDisk(ws.path), model.content.files.entries);
    deepStrictEqual(readDisk(ws.statePath), model.content.state.entries);
    const info = await ws.info();
    for (const key of ["active", "default", "origin"]) deepStrictEqual([key, info[key]], [key, idOf(model[key])]);
    deepStrictEqual(info.status, (model.paused && "paused") || (model.running ? "running" : "stopped"));
    deepStrictEqual(
      (await ws.undoPoints()).map(({ active, unsaved, restored }) => ({ active, unsaved, restored })),
      model.ring.map(({ active, unsaved, restored }) => ({ active: idOf(active), unsaved, restored })),
    );
    // Not every time, because looking refreshes the stat cache.
    if (n % 3 !== 0) return;
    for (const [area, layer] of Object.entries(this.oracle.liveLayers(model)))
      deepStrictEqual((await summary(ws.changes({ area }))).sort(), listChanges(layer));
  }
}
