import { renameSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { buildAddon } from "../scripts/build-native.js";
import { Numbered } from "./peers.js";
import { shell } from "./shell.js";

const beside = (path) => fileURLToPath(new URL(path, import.meta.url));
const ADDON = beside("../node_modules/.cache/varve-floors.node");

let built;

async function build() {
  // Another benchmark may have the old file loaded.
  await buildAddon(`${ADDON}.${process.pid}`, { sources: [beside("floors/floors.cc")] });
  renameSync(`${ADDON}.${process.pid}`, ADDON);
}

/** Runs one of the floors in `floors/`, in a new process that keeps its own time. */
export async function floor(name, ...paths) {
  built ??= build();
  await built;
  const { output } = await shell('"$@"', [process.execPath, beside("floors/main.js"), ADDON, name, ...paths]);
  return { seconds: Number(output) };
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
