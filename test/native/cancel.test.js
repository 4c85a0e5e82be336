import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { refusal, sandbox } from "../support/sandbox.js";
import { MiB, onJob, openIn, smallFiles } from "./support.js";

const FILES = { ...smallFiles(), large: noise(4 * MiB + 1) };

function abortedAt(job) {
  const controller = new AbortController();
  onJob(job, () => controller.abort());
  return controller.signal;
}

describe.for([0, 2])("with %i threads", (threads) => {
  test("a snapshot that is cancelled in any job saves nothing, and leaves nothing open", async () => {
    const { store, ws } = await sandbox(FILES, { store: { threads } });
    for (const job of ["scan", "readFiles", "readSegment", "packChunks"]) {
      await refusal(ws.snapshot({ signal: abortedAt(job) }), "ABORTED");
      expect(await store.snapshots.list(), job).toEqual([]);
      expect(openIn(ws.path), job).toEqual([]);
    }
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  });

  test("a fork that is cancelled in any job leaves no files, and nothing open", async () => {
    const { root, store, ws } = await sandbox(FILES, { store: { threads } });
    const { id } = await ws.snapshot();
    const path = join(root, "fork");
    let [left, controller] = [0, undefined];
    onJob("materialize", () => --left === 0 && controller.abort());
    const forks = [
      (signal) => store.workspaces.create({ from: id, path, signal }),
      (signal) => ws.fork({ path, signal }),
    ];
    for (const fork of forks) {
      // They make directories, fill them, and set their metadata.
      for (const job of [1, 2, 3]) {
        [left, controller] = [job, new AbortController()];
        await refusal(fork(controller.signal), "ABORTED");
        expect(fs.readdirSync(root).sort()).toEqual(["main", "store"]);
        expect(openIn(root).filter((open) => !open.startsWith(join(root, "store")))).toEqual([]);
      }
    }
  });
});
