import { expect, onTestFinished, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { MiB } from "../capture/specimens.js";
import { plainDisk } from "../store/plain-disk.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot } from "../support/disk.js";
import { until } from "../support/processes.js";
import { collect, open, scratch, write } from "../support/sandbox.js";

async function workspaces(store, count, filesOf) {
  const all = [];
  for (let i = 0; i < count; i++) {
    all.push(await store.workspaces.create());
    write(all[i].path, filesOf(i));
  }
  return all;
}

test("snapshots wait for a slow disk instead of all reading ahead of it", async () => {
  const disk = plainDisk();
  const store = await openStoreOver({ disk }, scratch(), { threads: 1 });
  onTestFinished(() => store.close());
  const all = await workspaces(store, 6, (i) => ({ large: noise(5 * MiB, i + 1) }));
  const idle = await store.workspaces.create();
  let [stalled, release] = [0, undefined];
  const released = new Promise((resolve) => (release = resolve));
  onTestFinished(() => release());
  disk.create = async (path) => {
    stalled++;
    await released;
    return plainDisk().create(path);
  };

  const scanned = new Set();
  const saving = Promise.all(all.map((ws) => ws.snapshot({ onProgress: () => scanned.add(ws) })));
  await until(() => scanned.size === all.length && stalled > 0);
  // The one thread takes its jobs in order, so after these scans every read that could start has ended.
  for (let scan = 0; scan < 20; scan++) await collect(idle.changes());
  expect(stalled).toBeLessThan(all.length);
  release();
  for (const [i, { id }] of (await saving).entries())
    expect(await readSnapshot(store, id)).toEqual(readDisk(all[i].path));
});

test("snapshots that find many files do not all read at the same time", async () => {
  const store = await open(scratch(), { threads: 1 });
  const many = (i) => Object.fromEntries(Array.from({ length: 1100 }, (_, n) => [`f${n}`, `${i} ${n}`]));
  const all = await workspaces(store, 5, many);
  const reading = new Set();
  let most = 0;
  const snapshot = (ws) =>
    ws.snapshot({
      onProgress({ phase, done, total }) {
        if (phase === "read") reading[done < total ? "add" : "delete"](ws);
        most = Math.max(most, reading.size);
      },
    });

  const saved = await Promise.all(all.map(snapshot));
  expect(saved.map(({ stats }) => stats.files)).toEqual(Array(5).fill(1100));
  expect(most).toBeGreaterThan(0);
  expect(most).toBeLessThan(all.length);
});
