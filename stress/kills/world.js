import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "varve";
import { noise } from "../../test/support/bytes.js";
import { expectOneOf, liveContent, savedContent } from "../audit.js";
import { edit } from "../edits.js";

const MAX_SNAPSHOTS = 5;
const MAX_WORKSPACES = 2;
/** Such a file is read and written in several jobs. */
const LARGE_BYTES = 4.5 * 1024 * 1024;

/** A store that goes through one kill after another. Snapshots and workspaces are known by their unique names. */
export class World {
  /** What the directories held when each snapshot was taken. */
  contents = new Map();
  /** Open only while no victim is at work, so that each open after a kill finds nobody else. */
  store;
  /** The calls so far, and the times of the recoveries that have been reported. */
  history = [];
  recoveries = new Set();
  #names = 0;
  #views = new Map();

  constructor(root, driver, random) {
    Object.assign(this, { root, driver, random, storePath: join(root, "store") });
    mkdirSync(root);
  }

  /** It waits for no lock, so one that outlived its process is an error. */
  async open() {
    this.store = await openStore(this.storePath, { lockTimeout: 0, threads: 0 });
  }

  async close() {
    await this.store?.close();
    this.store = undefined;
  }

  async populate() {
    const ws = await this.store.workspaces.create(this.newWorkspace());
    edit(ws, this.random, 60);
    if (this.random.chance(0.1)) writeFileSync(join(ws.path, "large"), noise(LARGE_BYTES));
    await this.snapshots(ws, 2);
  }

  newName(prefix) {
    return `${prefix}-${++this.#names}`;
  }

  /** The options for a workspace in the store, in a directory that is missing, or in one that is empty. */
  newWorkspace(where = this.random.pick(["store", "missing", "empty"])) {
    const name = this.newName("workspace");
    if (where === "empty") mkdirSync(join(this.root, name));
    return { name, driver: this.driver, ...(where !== "store" && { path: join(this.root, name) }) };
  }

  edit(ws) {
    edit(ws, this.random, this.random.pick([2, 20, 40]));
    return ws;
  }

  /** Takes snapshots with edits before each, and returns their names, oldest first. */
  async snapshots(ws, count, labels) {
    const names = Array.from({ length: count }, () => this.newName("snapshot"));
    for (const name of names) {
      this.contents.set(name, liveContent(this.edit(ws)));
      await ws.snapshot({ name, labels });
    }
    return names;
  }

  async anySnapshot() {
    return this.random.pick(await this.store.snapshots.list());
  }

  async anyWorkspace() {
    return this.store.workspaces.get(this.random.pick(await this.store.workspaces.list()).id);
  }

  /** Leaves a few snapshots, and a few workspaces that hold none of them against removal. */
  async tidy() {
    const { workspaces, snapshots } = this.store;
    for (const { id } of (await workspaces.list()).slice(0, -MAX_WORKSPACES))
      await workspaces.destroy(id, { deleteFiles: true, discard: true });
    for (const { id, status, default: selected } of await workspaces.list()) {
      if (status === "paused") await (await workspaces.get(id)).resume();
      if (selected) await (await workspaces.get(id)).setDefault(null);
    }
    const nodes = await snapshots.tree();
    for (const { id } of nodes.filter(({ activeIn }) => activeIn.length === 0).slice(0, -MAX_SNAPSHOTS + 1))
      await snapshots.remove(id, { reparent: true });
    if (nodes.length < 2) await this.snapshots(await this.anyWorkspace(), 2);
  }

  /** All that a user can see, as plain data. Unless `afresh`, a snapshot is read only if its digest is new. */
  async observe({ afresh = false } = {}) {
    const { store } = this;
    const state = { snapshots: {}, workspaces: {} };
    const infos = [];
    for (const { id } of await store.workspaces.list()) infos.push(await (await store.workspaces.get(id)).info());
    const snapshots = await store.snapshots.list();
    const nameOf = (id) => snapshots.find((snapshot) => snapshot.id === id)?.name ?? id;
    for (const { id, name, parent, digest } of snapshots) {
      if (afresh || !this.#views.has(digest)) this.#views.set(digest, await savedContent(store, id));
      const content = this.#views.get(digest);
      expectOneOf(content, [this.contents.get(name)], `The ${name} is not what its workspace held`);
      state.snapshots[name] = { parent: nameOf(parent), content };
    }
    for (const info of infos) {
      const { name, status, active, recovery } = info;
      if (recovery?.kind === "revert-finished") this.recoveries.add(recovery.at);
      state.workspaces[name] = { status, active: nameOf(active), content: liveContent(info) };
    }
    return state;
  }
}
