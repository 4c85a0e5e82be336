/** What the scenarios of remote.js run, and time, in varve's process. */
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { openRemote } from "varve/s3";

let remote;

export async function open(_store, { url, options }) {
  await remote?.close();
  remote = await openRemote(url, options);
}

export async function publish(store) {
  const { id } = await (await store.workspaces.get("main")).snapshot();
  return remote.push(store, id);
}

export async function publishMany(store, { count, file }) {
  let last;
  for (let i = 0; i < count; i++) {
    writeFileSync(file, `${count} ${i}`);
    last = await publish(store);
  }
  return last;
}

export async function snapshotMany(store, { count, file }) {
  const ws = await store.workspaces.get("main");
  let last;
  for (let i = 0; i < count; i++) {
    writeFileSync(file, `${count} ${i}`);
    last = await ws.snapshot();
  }
  return last;
}

export function push(store, { id, history }) {
  return remote.push(store, id, { history });
}

export function pull(store, { id, history, to }) {
  return remote.pull(store, id, { history, to });
}

/** A view has caches of its own, so each call starts cold. */
export async function cat(_store, { id, path }) {
  const view = await remote.view(id);
  const bytes = await view.readFile(path).finally(() => view.close());
  return { hash: createHash("sha256").update(bytes).digest("hex") };
}
