import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { shell } from "./shell.js";
import { bytesIn } from "./trees.js";

const MAIN = fileURLToPath(new URL("floors/main.js", import.meta.url));

/** Runs one of the floors in `floors/`, in a new process that keeps its own time. */
export async function floor(name, ...paths) {
  return { seconds: Number((await shell('"$@"', [process.execPath, MAIN, name, ...paths])).output) };
}

/** The floors of a first snapshot and of a fork, with the same methods as a peer. */
export class Floor {
  #count = 0;

  constructor(path, tree) {
    this.path = path;
    this.tree = tree;
  }

  init() {
    return shell('mkdir "$1"', [this.path]);
  }

  async snapshot() {
    const id = String(this.#count++);
    return { ...(await floor("save", this.tree, join(this.path, id))), id };
  }

  fork(id, to) {
    return floor("restore", join(this.path, id), to);
  }

  bytes() {
    return bytesIn(this.path);
  }
}
