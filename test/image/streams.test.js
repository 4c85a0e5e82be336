import * as fs from "node:fs";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import { exportImage, importImage } from "varve";
import { expect, test, vi } from "vitest";
import { refusal, sandbox } from "../support/sandbox.js";

test("a stream that fails at once fails the call, and not the process", async () => {
  const { root, store, ws } = await sandbox({ a: "a" });
  const { id } = await ws.snapshot();
  const missing = join(root, "no/such");
  await refusal(importImage(store, fs.createReadStream(missing)), "IO");
  await refusal(exportImage(store, id, fs.createWriteStream(missing)), "IO");
  await refusal(importImage(store, new PassThrough().destroy(new Error("reset"))), "IO");
  await refusal(exportImage(store, id, new PassThrough().destroy(new Error("reset"))), "IO");
});

test.for([
  ["ABORTED", { signal: AbortSignal.abort() }],
  ["INVALID_ARGUMENT", { unknown: true }],
])("an import that ends with %s lets go of its source", async ([code, options]) => {
  const { ws, store } = await sandbox({ input: "text" });
  const [stream, cancel, path] = [new PassThrough(), vi.fn(), join(ws.path, "input")];
  for (const from of [stream, new ReadableStream({ cancel }), path])
    await refusal(importImage(store, from, options), code);
  expect([stream.destroyed, cancel.mock.calls.length]).toEqual([true, 1]);
  // This read queues behind any opening of the file that is still on its way.
  await fs.promises.readFile(path);
  const opens = (fd) => fs.existsSync(`/proc/self/fd/${fd}`) && fs.readlinkSync(`/proc/self/fd/${fd}`) === path;
  await expect.poll(() => fs.readdirSync("/proc/self/fd").filter(opens), { timeout: 10_000 }).toEqual([]);
});

test("reading a large hole gives the event loop its turns", async () => {
  const { store, ws } = await sandbox({ hole: "" });
  fs.truncateSync(join(ws.path, "hole"), 2 ** 34);
  const view = await store.snapshots.view((await ws.snapshot()).id);
  let [read, turns] = [0, 0];
  const count = () => ++turns < 5 && setImmediate(count);
  for await (const block of view.createReadStream("hole")) {
    if (read === 0) count();
    read += block.length;
    if (turns === 5) break;
  }
  expect(turns).toBe(5);
  await view.close();
});
