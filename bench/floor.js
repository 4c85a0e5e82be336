import { fileURLToPath } from "node:url";
import { Numbered } from "./peers.js";
import { shell } from "./shell.js";

const MAIN = fileURLToPath(new URL("floors/main.js", import.meta.url));

/** Runs one of the floors in `floors/`, in a new process that keeps its own time. */
export async function floor(name, ...paths) {
  return { seconds: Number((await shell('"$@"', [process.execPath, MAIN, name, ...paths])).output) };
}

/** The floors of a first snapshot and of a fork, with the same methods as a peer. */
export class Floor extends Numbered {
  save(id) {
    return floor("save", this.tree, this.pathOf(id));
  }

  fork(id, to) {
    return floor("restore", this.pathOf(id), to);
  }
}
