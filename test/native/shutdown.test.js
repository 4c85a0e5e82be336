import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { MessageChannel, Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { sandbox } from "../support/sandbox.js";
import { MiB, openIn, smallFiles } from "./support.js";

const HOST = fileURLToPath(new URL("host.js", import.meta.url));
const FILES = { ...smallFiles(), large: noise(4 * MiB + 1) };

async function inProcess(settings) {
  const child = spawn(process.execPath, [HOST, JSON.stringify(settings)], { stdio: "inherit" });
  const [status, signal] = await once(child, "exit");
  return signal ?? status;
}

async function inWorker(workerData) {
  const [status] = await once(new Worker(HOST, { workerData }), "exit");
  return status;
}

async function inTerminatedWorker(settings) {
  const { port1, port2: stops } = new MessageChannel();
  const worker = new Worker(HOST, { workerData: { ...settings, stops }, transferList: [stops] });
  const isReady = await Promise.race([
    once(port1, "message").then(() => true),
    once(worker, "exit").then(() => false),
  ]);
  await worker.terminate();
  return isReady;
}

async function expectSound({ store, ws }) {
  expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  expect(await store.verify()).toMatchObject({ ok: true });
}

test.for([
  ["process", inProcess],
  ["Worker", inWorker],
])("a %s that never closes its store ends by itself", async ([, run]) => {
  const { root, store } = await sandbox(smallFiles());
  expect(await run({ storePath: join(root, "store") })).toBe(0);
  expect(await store.verify()).toMatchObject({ ok: true });
});

test.for([
  ["a process may exit", inProcess, 7],
  ["a Worker may be terminated", inTerminatedWorker, true],
])("%s during any job", async ([, run, outcome]) => {
  const place = await sandbox(FILES);
  for (const job of ["scan", "readFiles", "readSegment", "packChunks", "updateIndex", "materialize", "erase"])
    expect(await run({ storePath: join(place.root, "store"), job }), job).toBe(outcome);
  await expectSound(place);
});

test("a Worker that ends during a scan leaves no directory below the root open", async () => {
  // The third job lists the lower level, and is still at work when the Worker ends.
  const directories = Array.from({ length: 1000 }, (_, i) => [`${i % 20}/${i}/`, ""]);
  const { root, ws } = await sandbox(Object.fromEntries(directories));
  expect(await inWorker({ storePath: join(root, "store"), job: "scan", count: 3 })).toBe(7);
  expect(openIn(ws.path).filter((path) => path !== ws.path)).toEqual([]);
});
