/** A host that works on a store, and ends without closing it: as a process, or as a Worker. */
import { isMainThread, workerData } from "node:worker_threads";
import { openStore } from "../../dist/index.js";
import { addon } from "../support/addon.js";

const { storePath, job, count = 1, stops } = isMainThread ? JSON.parse(process.argv[2]) : workerData;

if (job) {
  const start = addon[job];
  let left = count;
  addon[job] = (...args) => {
    const done = start(...args);
    if (--left > 0) return done;
    if (!stops) process.exit(7);
    // It waits here for its parent to terminate it.
    stops.postMessage("ready");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  };
}

const store = await openStore(storePath, { threads: 2 });
const ws = await store.workspaces.get("main");
await ws.snapshot();
await store.workspaces.destroy((await ws.fork()).id, { deleteFiles: true, discard: true });
