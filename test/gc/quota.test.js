import { rmSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { project } from "../cli/run.js";
import { noise } from "../support/bytes.js";
import { readDisk } from "../support/disk.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";
import { packBytes } from "./packs.js";

const MB = 1_000_000;
const about = (bytes) => expect.closeTo(bytes, -5);

async function limited() {
  const made = await sandbox({ small: noise(200_000, "small") }, { store: { quotaBytes: MB } });
  await made.ws.snapshot({ name: "base" });
  write(made.ws.path, { big: noise(5 * MB, "big") });
  return made;
}

test("the store remembers its quota, for every process, until it is changed or cleared", async () => {
  const { store, ws } = await limited();
  const other = await open(store.path);
  await refusal((await other.workspaces.get("main")).snapshot(), "QUOTA_EXCEEDED");
  await other.repair({ rebuild: true });
  expect((await (await open(store.path, { readOnly: true })).usage()).quotaBytes).toBe(MB);
  await other.setQuota("6MB");
  await ws.snapshot();
  await open(store.path, { quotaBytes: null });
  expect((await store.usage()).quotaBytes).toBeNull();
  await refusal(other.setQuota(), "INVALID_ARGUMENT");
});

test("a refusal says what is used and needed, and the quota that it suggests is enough", async () => {
  const { store, ws } = await limited();
  write(ws.path, { larger: noise(20 * MB, "larger") });
  const before = packBytes(store);
  const { details, message } = await refusal(ws.snapshot(), "QUOTA_EXCEEDED");
  expect(details).toMatchObject({ quotaBytes: MB, usedBytes: before, neededBytes: about(25 * MB) });
  expect(details).toMatchObject({ snapshotBytes: about(200_000), pauseBytes: 0, garbageBytes: 0, undoBytes: 0 });
  expect(packBytes(store)).toBe(before);
  await store.setQuota(Number(/quotaBytes to (\d+)/.exec(message)[1]));
  await ws.snapshot();
});

test("a revert over the quota says so, loses nothing, and leaves room for snapshots and imports", async () => {
  const { root, store, ws } = await limited();
  const files = readDisk(ws.path);
  expect((await ws.revert("base")).overQuota).toEqual({ quotaBytes: MB, packBytes: about(5.2 * MB) });
  write(ws.path, { byte: "1" });
  await ws.snapshot();
  const source = await sandbox({ other: "text" });
  await exportImage(source.store, (await source.ws.snapshot()).id, join(root, "image"));
  await importImage(store, join(root, "image"));
  expect((await store.usage()).quotaUsedBytes).toEqual(about(200_000));
  await ws.undo();
  expect(readDisk(ws.path)).toEqual(files);
});

test.for([0, 1])("an undo point is no way to get a snapshot past the quota (%i bytes changed)", async (changed) => {
  const { store, ws } = await limited();
  await ws.revert("base");
  await ws.undo();
  if (changed) write(ws.path, { big: Buffer.concat([noise(5 * MB, "big"), Buffer.from("1")]) });
  const { details } = await refusal(ws.snapshot(), "QUOTA_EXCEEDED");
  expect(details.neededBytes).toBeGreaterThan(5 * MB);
  expect(await store.snapshots.list()).toHaveLength(1);
});

test("a pause that would pass the quota is refused, and changes nothing", async () => {
  const { ws } = await limited();
  expect((await refusal(ws.pause(), "QUOTA_EXCEEDED")).details.neededBytes).toEqual(about(5 * MB));
  rmSync(join(ws.path, "big"));
  await ws.snapshot();
});

test("a refusal names pauses and garbage, and ending the one and collecting the other makes room", async () => {
  const { store, ws } = await limited();
  write(ws.path, { big: noise(600_000, "big") });
  await ws.pause();
  const other = await store.workspaces.create();
  write(other.path, { file: noise(400_000, "file") });
  const paused = await refusal(other.snapshot(), "QUOTA_EXCEEDED");
  expect([paused.details.pauseBytes, paused.message]).toEqual([about(600_000), expect.stringContaining('"main"')]);
  await ws.resume();
  expect((await refusal(other.snapshot(), "QUOTA_EXCEEDED")).details.garbageBytes).toEqual(about(600_000));
  await store.gc();
  await other.snapshot();
});

test("the command line stores, changes and clears the quota, and warns of a revert that passes it", async () => {
  const { ws, varve } = await project();
  varve.ok("du", "--quota", "1MB");
  write(ws.path, { big: noise(2 * MB, "big") });
  expect(varve.fails(1, "snapshot")).toContain("--quota");
  expect(varve.run("revert", "base").stderr).toContain("over its quota");
  varve.ok("undo");
  varve.ok("snapshot", "--quota", "none");
  expect(varve.json("du").quotaBytes).toBeNull();
  varve.fails(1, "du", "--read-only", "--quota", "1MB");
});
