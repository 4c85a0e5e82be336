import { describe, expect, test } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { host, idleProcess } from "../support/processes.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";

const statusOf = async (ws) => (await ws.info()).status;

describe("what each status allows", () => {
  const CALLS = {
    snapshot: (ws) => ws.snapshot(),
    revert: (ws) => ws.revert(null),
    undo: (ws) => ws.undo(),
    fork: (ws) => ws.fork(),
    cleanup: (ws) => ws.cleanup(),
    destroy: (ws, store) => store.workspaces.destroy(ws.id, { discard: true }),
  };
  const [BUSY, PAUSED] = ["WORKSPACE_BUSY", "NOT_RUNNING"];
  const COLUMNS = ["stopped", "stopped, strict", "running", "running, strict", "paused", "running, paused"];
  const TABLE = {
    snapshot: ["yes", "yes", "yes", BUSY, PAUSED, PAUSED],
    revert: ["yes", "yes", "yes", BUSY, PAUSED, PAUSED],
    undo: ["yes", "yes", "yes", BUSY, PAUSED, PAUSED],
    fork: ["yes", "yes", "yes", BUSY, PAUSED, PAUSED],
    cleanup: ["yes", "yes", BUSY, BUSY, PAUSED, PAUSED],
    destroy: ["yes", "yes", BUSY, BUSY, "yes", "yes"],
  };
  const cells = Object.entries(TABLE).flatMap(([call, row]) => row.map((answer, i) => [call, COLUMNS[i], answer]));

  test.for(cells)("%s when %s: %s", async ([call, status, answer]) => {
    const { store, ws } = await sandbox({ old: "1" }, { requireStopped: status.includes("strict") });
    await ws.revert(null);
    write(ws.path, { f: "1" });
    if (status.includes("running")) await ws.start();
    if (status.includes("paused")) await ws.pause();
    const observe = async () => [await store.workspaces.list(), await store.snapshots.list(), readDisk(ws.path)];
    const before = await observe();
    if (answer === "yes") {
      await CALLS[call](ws, store);
      expect(await observe()).not.toEqual(before);
    } else {
      expect((await refusal(CALLS[call](ws, store), answer)).message).toMatch(/"main".*(Stop|Resume)/);
      expect(await observe()).toEqual(before);
    }
  });
});

describe("runs", () => {
  test("a workspace is running until its last run stops, and stopping twice is harmless", async () => {
    const { ws } = await sandbox();
    const [first, second] = [await ws.start(), await ws.start()];
    await first.stop();
    await first.stop();
    expect(await statusOf(ws)).toBe("running");
    expect(await ws.runs()).toMatchObject([{ id: second.id, pid: process.pid }]);
    await second.stop();
    expect(await statusOf(ws)).toBe("stopped");
  });

  test("a run lasts while its process is suspended, and ends when that is killed", async () => {
    const { store, ws } = await sandbox();
    const other = await host(store.path);
    await other.run(async ({ store }) => void (await (await store.workspaces.get("main")).start()));
    await other.halt();
    expect(await ws.runs()).toMatchObject([{ pid: other.pid }]);
    await other.kill();
    expect(await statusOf(ws)).toBe("stopped");
  });

  test("closing the store ends the runs that have no pid of their own", async () => {
    const { store, ws } = await sandbox();
    await ws.start();
    const tied = await ws.start({ pid: idleProcess().pid });
    await store.close();
    const again = await (await open(store.path)).workspaces.get("main");
    expect((await again.runs()).map(({ id }) => id)).toEqual([tied.id]);
  });

  test("a run tied to a sandbox outlives the daemon: still guarded, not cleaned up, and found again", async () => {
    const { store, ws } = await sandbox({ f: "saved" }, { autoDelete: "active" });
    const { id } = await ws.snapshot();
    const [daemon, guest] = [await host(store.path), idleProcess()];
    await daemon.run(
      async ({ store }, pid) => void (await (await store.workspaces.get("main")).start({ pid })),
      guest.pid,
    );
    write(ws.path, { f: "in use" });
    await daemon.kill();

    await store.gc();
    await (await ws.start()).stop();
    expect(await statusOf(ws)).toBe("running");
    await refusal(store.snapshots.remove(id), "SNAPSHOT_IN_USE");
    expect(texts(readDisk(ws.path))).toEqual({ f: "in use" });

    const [run] = await ws.runs();
    expect(run.pid).toBe(guest.pid);
    await run.stop();
    expect(texts(readDisk(ws.path))).toEqual({ f: "saved" });
  });

  test("a run ends with the process it is tied to, even one that has exited before the run begins", async () => {
    const { ws } = await sandbox();
    const guest = idleProcess();
    await ws.start({ pid: guest.pid });
    await guest.kill();
    expect(await statusOf(ws)).toBe("stopped");
    await ws.update({ autoDelete: "active" });
    write(ws.path, { left: "by the command" });
    const run = await ws.start({ pid: guest.pid });
    expect([run.pid, await statusOf(ws), await ws.runs()]).toEqual([guest.pid, "stopped", []]);
    await run.stop();
    expect(texts(readDisk(ws.path))).toEqual({});
  });
});
