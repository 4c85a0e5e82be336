import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { forked } from "../overlay/support.js";
import { noise } from "../support/bytes.js";
import { sandbox, write } from "../support/sandbox.js";

/** In units of 100 kB, which hide the blocks of directories and indexes. */
const rough = ({ id, ...fields }) =>
  Object.fromEntries(
    Object.entries(fields).map(([key, value]) => [key, key.endsWith("Bytes") ? Math.round(value / 1e5) : value]),
  );

test("usage counts each workspace's snapshots, undo points, and live files in the store", async () => {
  const { store, ws } = await sandbox({ saved: noise(200_000, "saved") });
  const { id } = await ws.snapshot();
  write(ws.path, { unsaved: noise(300_000, "unsaved") });
  await ws.revert(id);
  const inStore = await store.workspaces.create({ name: "in store" });
  write(inStore.path, { "a/live": noise(400_000), hole: "" });
  write(inStore.statePath, { memory: noise(100_000) });
  fs.linkSync(join(inStore.path, "a/live"), join(inStore.path, "link"));
  fs.truncateSync(join(inStore.path, "hole"), 2 ** 30);
  fs.symlinkSync(ws.path, join(inStore.path, "outside"));

  const usage = await store.usage();
  expect(usage.workspaces.map(rough)).toEqual([
    { name: "main", snapshots: 1, snapshotBytes: 2, undoPoints: 1, undoBytes: 3, liveBytes: 0, upperBytes: 0 },
    { name: "in store", snapshots: 0, snapshotBytes: 0, undoPoints: 0, undoBytes: 0, liveBytes: 5, upperBytes: 0 },
  ]);
  expect(usage.liveBytes).toBe(usage.workspaces[0].liveBytes + usage.workspaces[1].liveBytes);
});

test("an overlay counts with its upper directory, and not with what its mount shows", async (context) => {
  const { store, base, fork } = await forked(context, "head -c 900000 /dev/urandom > lower");
  const ws = await fork(base.id);
  write(ws.path, { upper: noise(1_000_000) });
  const own = (await store.usage()).workspaces.find(({ id }) => id === ws.id);
  expect([own.liveBytes, own.upperBytes].map((bytes) => Math.floor(bytes / 1e5))).toEqual([10, 10]);
});
