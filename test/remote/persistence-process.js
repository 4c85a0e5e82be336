/** The writer and the readers of the persistence matrix. Each role is a process of its own. */
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "../../dist/index.js";
import { openRemote } from "../../dist/s3.js";
import { markerBytes, markerName, reading } from "./markers.js";

const { role, root, url, run, markers } = JSON.parse(process.argv[2]);
const store = await openStore(join(root, "store"));
const tell = (message) => new Promise((sent) => process.send(message, sent));

function readWorkspace({ path, statePath }) {
  const read = (from) =>
    Object.fromEntries(readdirSync(from).map((name) => [name, reading(readFileSync(join(from, name)))]));
  return { files: read(path), state: read(statePath) };
}

async function readSnapshot(snapshots, id) {
  const view = await snapshots.view(id);
  const read = async (tree) => {
    const found = {};
    for (const { name } of await tree.readdir()) found[name] = reading(await tree.readFile(name));
    return found;
  };
  const seen = { files: await read(view), state: await read(view.state) };
  await view.close();
  return seen;
}

/** Every snapshot that shows, acknowledged or not. */
async function readAll(snapshots) {
  const all = {};
  for (const { id, name } of await snapshots.list()) all[name] = await readSnapshot(snapshots, id);
  return all;
}

const ROLES = {
  /** Adds a marker to the files and the state, saves and pushes, so many times. It stops at SIGTERM. */
  async writer() {
    const stop = new AbortController();
    const stopped = new Promise((resolve) => process.on("SIGTERM", () => resolve(stop.abort())));
    process.on("message", () => {});
    const { signal } = stop;
    const remote = await openRemote(url, { signal });
    const ws = await store.workspaces.create({ name: "main", path: join(root, "main") });
    try {
      for (let number = 0; number < markers; number++) {
        for (const to of [ws.path, ws.statePath])
          writeFileSync(join(to, markerName(number)), markerBytes(run, number));
        const { id } = await ws.snapshot({ name: String(number), signal });
        await tell({ saved: number, seen: await readSnapshot(store.snapshots, id) });
        await remote.push(store, id, { tag: "latest" });
        await tell({ pushed: number });
      }
    } catch (error) {
      if (error.code !== "ABORTED") throw error;
    }
    await stopped;
    await remote.close();
  },

  /** On the writer's host if its store is still there, and else on one that has pulled. */
  async restarted() {
    const snapshots = await readAll(store.snapshots);
    const from = (await store.snapshots.list()).at(-1).id;
    const ws = await store.workspaces.create({ from });
    const forked = readWorkspace(ws);
    const resumed = [];
    for (let cycle = 0; cycle < 5; cycle++) {
      await ws.pause();
      for (const path of [ws.path, ws.statePath]) rmSync(path, { recursive: true });
      await ws.resume();
      resumed.push(readWorkspace(ws));
    }
    await tell({ snapshots, forked, resumed, verified: await store.verify({ full: true }) });
  },

  async elsewhere() {
    const remote = await openRemote(url);
    const { snapshot } = await remote.pull(store, "latest");
    const forked = readWorkspace(await store.workspaces.create({ from: snapshot.id }));
    await tell({
      latest: snapshot.name,
      forked,
      snapshots: await readAll(remote.snapshots),
      verified: await remote.verify({ full: true }),
    });
    await remote.close();
  },
};

await ROLES[role]();
await store.close();
process.disconnect();
