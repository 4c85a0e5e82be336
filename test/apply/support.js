import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sandbox, write } from "../support/sandbox.js";

/** Nine lines, with some replaced: `lines({ 1: "first" })`. */
export const lines = (edits = {}) => Array.from({ length: 9 }, (_, i) => `${edits[i + 1] ?? i + 1}\n`).join("");

export const textIn = ({ path }, file) => readFileSync(join(path, file), "latin1");

export function save(ws, files, name) {
  write(ws.path, files);
  return ws.snapshot({ name });
}

/** A workspace with the snapshot "base", and a fork of that. */
export async function forked(files = { text: lines() }, settings = {}, make = sandbox) {
  const made = await make(files, settings);
  const base = await made.ws.snapshot({ name: "base" });
  const forkOf = ({ id }, name, more) =>
    made.store.workspaces.create({ from: id, name, path: join(made.root, name), ...more });
  return { ...made, base, forkOf, fork: await forkOf(base, "fork") };
}
