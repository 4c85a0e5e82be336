import { fork } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { shell } from "./shell.js";
import { bytesIn } from "./trees.js";

const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const PACKAGE = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
export const PACKAGE_FILES = join(ROOT, "dist");

export const COMMAND = [process.execPath, join(ROOT, PACKAGE.bin.varve)];

const running = new Set();

/** Throws unless a snapshot saw every edited file. */
export function checkEdits({ stats }, edited) {
  if (stats.modified !== edited.length) throw new Error(`varve saw ${stats.modified} of ${edited.length} edits.`);
}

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

  /** Runs the CLI in the tree. Resolves to what it prints, with the `seconds` of its whole process. */
  async command(...args) {
    const argv = [...COMMAND, ...args, "--json"];
    const { seconds, output } = await shell('"$@"', argv, { cwd: this.tree, env: { VARVE_STORE: this.path } });
    return { ...JSON.parse(output), seconds };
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

  /** All of the closed store: packs, catalog, caches and reserve. */
  async bytes() {
    await this.stop();
    return bytesIn(this.path);
  }

  /** What it has set aside for the day that the disk is full. */
  reserveBytes() {
    return bytesIn(join(this.path, "reserve"));
  }
}
