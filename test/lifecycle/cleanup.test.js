import { describe, expect, test } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { idleProcess } from "../support/processes.js";
import { refusal, write } from "../support/sandbox.js";
import { draw, grow } from "../tree/drawing.js";

const namesIn = (ws) => Object.keys(readDisk(ws.path)).join(" ");

/** a(b), with `a` as the default and `b` active, under unsaved work. */
async function dirty(settings) {
  const grown = await grow("a(b)", settings);
  await grown.ws.setDefault("a");
  await grown.ws.revert("b");
  write(grown.ws.path, { work: "unsaved" });
  return grown;
}

async function killedRun(ws) {
  const guest = idleProcess();
  await ws.start({ pid: guest.pid });
  await guest.kill();
}

describe("cleanup", () => {
  test.for([
    [undefined, "a", "a"],
    ["active", "b", "a b"],
  ])("to %s, it makes %s active, keeps every snapshot and can be undone", async ([to, active, names]) => {
    const { store, ws, ids } = await dirty();
    expect(await ws.cleanup({ to })).toMatchObject({ active: ids[active], removed: [], retained: [] });
    expect([namesIn(ws), await draw(store), (await ws.info()).default]).toEqual([names, "a(b)", ids.a]);
    await ws.undo();
    expect(namesIn(ws)).toBe("a b work");
  });

  test("without a default it empties the workspace, and selects none", async () => {
    const { ws } = await dirty();
    await ws.setDefault(null);
    await ws.cleanup();
    expect(namesIn(ws)).toBe("");
    expect(await ws.info()).toMatchObject({ active: null, default: null });
  });

  test("deleteSnapshots removes those it took, and reports the ones that others need", async () => {
    const { store, ws, ids } = await grow("a(b(c d) e f)");
    await ws.setDefault("a");
    await store.templates.set("base", "e");
    await store.workspaces.create({ from: "f" });
    await (await store.workspaces.create({ from: "c" })).snapshot({ name: "theirs" });
    const { removed, retained } = await ws.cleanup({ deleteSnapshots: true });
    expect(removed).toEqual([ids.d, ids.c, ids.b]);
    expect(retained).toMatchObject([ids.f, ids.e, ids.a].map((id) => ({ id, code: "SNAPSHOT_IN_USE" })));
    expect(await draw(store)).toBe("a(e f theirs)");
  });
});

describe("autoDelete", () => {
  test.for([
    ["default", "a"],
    ["active", "a b"],
    [null, "a b work"],
  ])("%s leaves %s once the last run stops", async ([autoDelete, names]) => {
    const { store, ws } = await dirty({ autoDelete });
    const [first, last] = [await ws.start(), await ws.start()];
    await first.stop();
    expect(namesIn(ws)).toBe("a b work");
    await last.stop();
    expect([namesIn(ws), await draw(store)]).toEqual([names, "a(b)"]);
  });

  test("after a kill it is applied before the next run starts, and only once", async () => {
    const { ws } = await dirty({ autoDelete: "default" });
    await killedRun(ws);
    const run = await ws.start();
    expect(namesIn(ws)).toBe("a");
    await run.stop();
    write(ws.path, { seed: "for the next run" });
    await ws.start();
    expect(namesIn(ws)).toBe("a seed");
  });

  test("a cleanup after a kill stands for it, so that what is prepared for the next run stays", async () => {
    const { ws } = await dirty({ autoDelete: "default" });
    await killedRun(ws);
    await ws.cleanup();
    write(ws.path, { seed: "for the next run" });
    await ws.start();
    expect(namesIn(ws)).toBe("a seed");
  });

  test("a cleanup to the other selection does not stand for it", async () => {
    const { ws } = await dirty({ autoDelete: "default" });
    await killedRun(ws);
    await ws.cleanup({ to: "active" });
    await ws.start();
    expect(namesIn(ws)).toBe("a");
  });

  test("it does not reach back to a run that was killed before it was set", async () => {
    const { ws } = await dirty();
    await killedRun(ws);
    await ws.update({ autoDelete: "default" });
    await ws.start();
    expect(namesIn(ws)).toBe("a b work");
  });

  test.for([
    ["stopped during it", (ws, run) => ws.pause().then(() => run.stop())],
    ["killed during it", (ws, _run, guest) => ws.pause().then(guest.kill)],
    ["stopped by its freeze hook", (ws, run) => ws.pause({ freeze: () => run.stop() })],
  ])("a pause never brings it on, though the run is %s", async ([, pauseAndEnd]) => {
    const { ws } = await dirty({ autoDelete: "default" });
    const guest = idleProcess();
    await pauseAndEnd(ws, await ws.start({ pid: guest.pid }), guest);
    expect((await ws.resume()).status).toBe("stopped");
    await ws.start();
    expect(texts(readDisk(ws.path)).work).toBe("unsaved");
  });

  test("a run that a snapshot's hook stops is saved first, and cleaned up before the next", async () => {
    const { ws } = await dirty({ autoDelete: "default" });
    const run = await ws.start();
    expect((await ws.snapshot({ freeze: () => run.stop() })).stats.added).toBe(1);
    await ws.start();
    expect(namesIn(ws)).toBe("a");
  });

  test("it uses the lease that started the run, and waits for anyone else's", async () => {
    const { ws } = await dirty({ autoDelete: "default" });
    const writer = await ws.acquireWriter();
    await (await ws.start({ writer })).stop();
    expect(namesIn(ws)).toBe("a");

    const run = await ws.start();
    write(ws.path, { work: "unsaved" });
    await refusal(run.stop(), "WRITER_CONFLICT");
    expect([namesIn(ws), (await ws.info()).status]).toEqual(["a work", "stopped"]);
    await writer.release();
    await ws.start();
    expect(namesIn(ws)).toBe("a");
  });
});
