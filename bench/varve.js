import { fork } from "node:child_process";
import { once } from "node:events";
import { bytesIn } from "./trees.js";

const running = new Set();

/** A store, with the same methods as a peer. Its process starts at the first call, outside that call's time. */
export class Varve {
  #child;
  #exit;

  constructor(path, tree) {
    this.path = path;
    this.tree = tree;
  }

  static async stopAll() {
    for (const varve of running) await varve.stop();
  }

  /** Resolves to the operation's result, with `seconds`, `readBytes` and the process's `peakBytes`. */
  async call(operation, input = {}) {
    if (!this.#child) await this.#start();
    this.#child.send({ operation, input });
    return this.#reply();
  }

  #start() {
    this.#child = fork(new URL("varve-process.js", import.meta.url), [this.path], { execArgv: ["--expose-gc"] });
    this.#exit = once(this.#child, "exit");
    running.add(this);
    return this.#reply();
  }

  async #reply() {
    const death = this.#exit.then(([status, signal]) => [{ error: `Its process ended (${signal ?? status}).` }]);
    const [reply] = await Promise.race([once(this.#child, "message"), death]);
    if (reply.error) throw new Error(`varve failed: ${reply.error}`);
    return reply;
  }

  async stop() {
    if (this.#child?.connected) this.#child.disconnect();
    await this.#exit;
    this.#child = undefined;
    running.delete(this);
  }

  init(from) {
    return this.call("create", { name: "main", path: this.tree, from });
  }

  snapshot() {
    return this.call("snapshot");
  }

  revert(id) {
    return this.call("revert", { id });
  }

  fork(id, to) {
    return this.call("create", { from: id, path: to });
  }

  async forget(ids) {
    for (const id of ids) await this.call("remove", { id });
  }

  gc() {
    return this.call("gc");
  }

  check() {
    return this.call("verify");
  }

  /** All of the closed store: packs, catalog and caches. */
  async bytes() {
    await this.stop();
    return bytesIn(this.path);
  }
}
