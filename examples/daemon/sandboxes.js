// A sandbox is the workspace that has its id as a name. On the remote, a tag names its last snapshot.
import { signalAll } from "./commands.js";
import { refusal } from "./http.js";

const isId = (name) => /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(name);
const tagOf = (id) => `sandboxes/${id}`;

export class Sandboxes {
  #store;
  #remote;
  #turns = new Map();

  constructor(store, remote) {
    this.#store = store;
    this.#remote = remote;
  }

  /** Those that this host has. */
  async list() {
    return (await this.#store.workspaces.list()).filter(({ name }) => isId(name));
  }

  /**
   * Lends a sandbox to one caller at a time. The library orders its own calls, but knows nothing of uploads, nor of a
   * command that starts while the others are frozen.
   */
  use(id, work) {
    const result = Promise.resolve(this.#turns.get(id)).then(async () => work(await this.#open(id)));
    const release = () => this.#turns.get(id) === turn && this.#turns.delete(id);
    const turn = result.then(release, release);
    this.#turns.set(id, turn);
    return result;
  }

  /** Like `use`, for work on the directory itself, which a pause has closed. */
  useFiles(id, work) {
    return this.use(id, async (ws) => {
      if ((await ws.info()).status === "paused")
        throw refusal("NOT_RUNNING", "The sandbox is paused. Resume it first.");
      return work(ws);
    });
  }

  /** One that another host has left on the remote is fetched when it is first asked for. */
  async #open(id) {
    const missing = refusal("WORKSPACE_NOT_FOUND", `There is no sandbox ${JSON.stringify(id)}.`);
    if (!isId(id)) throw missing;
    try {
      return await this.#store.workspaces.get(id);
    } catch (error) {
      if (error.code !== "WORKSPACE_NOT_FOUND") throw error;
    }
    const tag = await this.#remote?.tags.get(tagOf(id));
    if (!tag) throw missing;
    const { snapshot } = await this.#remote.pull(this.#store, tag.snapshot);
    return this.#store.workspaces.create({ name: id, from: snapshot.id, labels: snapshot.labels });
  }

  /** What the sandbox's tag names, if this copy took that or started from it. Null if another host has gone on since. */
  async #knownTip({ id, name, origin }) {
    const tag = await this.#remote.tags.get(tagOf(name));
    if (!tag) return null;
    const isKnown = tag.snapshot === origin || (await this.#remote.snapshots.get(tag.snapshot)).workspace === id;
    return isKnown ? tag.snapshot : null;
  }

  delete(id, { discard }) {
    return this.use(id, async (ws) => {
      const [info, runs] = [await ws.info(), await ws.runs()];
      const expect = this.#remote && (await this.#knownTip(info));
      await this.#store.workspaces.destroy(ws.id, { discard });
      // Those that a pause had stopped.
      signalAll(runs, "SIGKILL");
      if (expect) await this.#remote.tags.remove(tagOf(id), { expect });
    });
  }

  /** Saves the sandbox, and pushes it. The snapshot stays in the store if the push fails. */
  saveLast(id) {
    return this.use(id, async (ws) => {
      signalAll(await ws.runs(), "SIGKILL");
      const info = await ws.info();
      const snapshot = await ws.snapshot({
        labels: info.labels,
        allowEmpty: true,
        fromPause: info.status === "paused",
      });
      await this.#remote?.push(this.#store, snapshot.id, { tag: tagOf(id), expect: await this.#knownTip(info) });
      return snapshot;
    });
  }
}
