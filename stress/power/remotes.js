/** The story's remotes. They are on a real server, which keeps its power and its disk. */
import * as fs from "node:fs";
import { join } from "node:path";
import { generateKey, openStore } from "varve";
import { openRemote } from "varve/s3";
import { edit } from "./files.js";

export const REMOTE_KINDS = ["plain", "encrypted"];

/** Lends `work` the remote of one kind that has this name. */
export async function onRemote({ inputs }, kind, name, work) {
  const { url, options, key } = settingsIn(inputs);
  const own = { ...options, attempts: 1, ...(kind === "encrypted" && { key }) };
  const remote = await openRemote(`${url}/${kind}-${name}`, own);
  return work(remote).finally(() => remote.close());
}

const settings = new Map();

/** Call it before a fault begins, since it reads a file. */
export function settingsIn(inputs) {
  if (!settings.has(inputs)) settings.set(inputs, JSON.parse(fs.readFileSync(join(inputs, "remote.json"))));
  return settings.get(inputs);
}

/** Pushes the histories that the story pulls. */
export async function makeRemotes(inputs, seed, server) {
  const made = { url: server.url(), options: server.options, key: generateKey() };
  fs.writeFileSync(join(inputs, "remote.json"), JSON.stringify(made));
  const store = await openStore(join(inputs, "store"));
  for (const kind of REMOTE_KINDS) {
    const ws = await store.workspaces.create();
    for (const name of [`${kind}-parent`, kind]) {
      edit(ws, { seed }, name);
      await ws.snapshot({ name });
    }
    await ws.setDefault(`${kind}-parent`);
    await onRemote({ inputs }, kind, "input", (remote) => remote.push(store, kind, { history: true, tag: "tip" }));
  }
  await store.close();
}
