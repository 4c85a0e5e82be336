import { rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { readDisk, readInodes, readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { lose, refusal, sandbox, write } from "../support/sandbox.js";

async function withState(settings) {
  const made = await sandbox({ "d/f": "file" }, settings);
  write(made.ws.statePath, { memory: "image" });
  return { ...made, files: readDisk(made.ws.path), state: readDisk(made.ws.statePath) };
}

describe("pause", () => {
  test("a pause makes no snapshot, and resuming intact directories touches nothing", async () => {
    const { store, ws } = await withState();
    const inodes = readInodes(ws.path);
    await ws.start();
    expect(await ws.pause()).toMatchObject({ status: "paused", active: null });
    await refusal(ws.start(), "NOT_RUNNING");
    expect(await store.snapshots.list()).toEqual([]);
    expect((await ws.resume()).status).toBe("running");
    expect(readInodes(ws.path)).toEqual(inodes);
  });

  test.for([[["path"]], [["statePath"]], [["path", "statePath"]]])(
    "a pause outlives its process and gc, and resume rebuilds a lost %j",
    async ([lost]) => {
      const { store, ws, files, state } = await withState();
      const other = await host(store.path);
      await other.run(async ({ store }) => (await store.workspaces.get("main")).pause());
      await other.kill();
      for (const key of lost) lose(ws, key);
      await store.gc({ thorough: true });
      expect((await ws.pause()).status).toBe("paused");
      expect((await ws.resume()).status).toBe("stopped");
      expect([readDisk(ws.path), readDisk(ws.statePath)]).toEqual([files, state]);
    },
  );

  test("fromPause saves what the pause holds, whatever has become of the directory", async () => {
    const { store, ws, files, state } = await withState();
    await refusal(ws.snapshot({ fromPause: true }), "INVALID_ARGUMENT");
    await ws.pause();
    lose(ws);
    const { id } = await ws.snapshot({ fromPause: true });
    expect(await ws.info()).toMatchObject({ status: "paused", active: id });
    const moved = await store.workspaces.create({ from: id });
    expect([readDisk(moved.path), readDisk(moved.statePath)]).toEqual([files, state]);
  });
});

describe("state and compat", () => {
  const compat = { golden: "abc", memMb: "2048" };

  test("state is saved and restored with the files, unless state is false", async () => {
    const { store, ws, state } = await withState();
    const { id } = await ws.snapshot();
    expect(await readSnapshot(store, id, "state")).toEqual(state);
    write(ws.statePath, { memory: "later" });
    await ws.revert(id, { state: false });
    expect(texts(readDisk(ws.statePath))).toEqual({ memory: "later" });
    await ws.revert(id);
    expect(readDisk(ws.statePath)).toEqual(state);
    expect(readDisk((await ws.fork()).statePath)).toEqual({});
  });

  test("a fork needs every recorded pair, inherits none, and leaves nothing behind when refused", async () => {
    const { root, store, ws, files, state } = await withState({ compat });
    const from = (await ws.snapshot()).id;
    const before = Object.keys(readDisk(root));
    const error = await refusal(
      store.workspaces.create({ from, path: `${root}/fork`, compat: { memMb: "4096" } }),
      "SNAPSHOT_NOT_RESTORABLE",
    );
    expect(error.retryable).toBe(false);
    expect(error.details.mismatches).toEqual([
      { key: "golden", recorded: "abc", current: null },
      { key: "memMb", recorded: "2048", current: "4096" },
    ]);
    expect(Object.keys(readDisk(root))).toEqual(before);

    const bare = await store.workspaces.create({ from, state: false });
    expect([readDisk(bare.path), readDisk(bare.statePath), (await bare.info()).compat]).toEqual([files, {}, {}]);
    const fitting = await store.workspaces.create({ from, compat: { ...compat, extra: "1" } });
    expect(readDisk(fitting.statePath)).toEqual(state);
  });

  test.for([
    ["revert", (ws) => ws.snapshot(), (ws, options) => ws.revert("@", options)],
    ["cleanup", (ws) => ws.snapshot(), (ws, options) => ws.cleanup({ to: "active", ...options })],
    ["undo", (ws) => ws.revert(null), (ws, options) => ws.undo(options)],
    ["resume", (ws) => ws.pause(), (ws, options) => ws.resume(options)],
  ])("%s refuses state that no longer fits before it writes anything", async ([, save, restore]) => {
    const { ws, files } = await withState({ compat });
    await save(ws);
    await ws.update({ compat: { ...compat, golden: "new" } });
    for (const path of [ws.path, ws.statePath])
      rmSync(`${path}/${path === ws.path ? "d" : "memory"}`, { recursive: true, force: true });
    const info = await ws.info();
    expect((await refusal(restore(ws), "SNAPSHOT_NOT_RESTORABLE")).message).toMatch(/"abc".*"new"/);
    expect([readDisk(ws.path), await ws.info()]).toEqual([{}, info]);
    await restore(ws, { state: false });
    expect([readDisk(ws.path), readDisk(ws.statePath)]).toEqual([files, {}]);
  });

  test("a snapshot without state fits anywhere", async () => {
    const { store, ws } = await sandbox({ f: "1" }, { compat });
    const snapshot = await ws.snapshot();
    expect(snapshot.compat).toEqual(compat);
    expect(texts(readDisk((await store.workspaces.create({ from: snapshot.id })).path))).toEqual({ f: "1" });
  });
});
