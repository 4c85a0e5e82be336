import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { readDisk, texts } from "../support/disk.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";

const DAY = 86_400_000;

/** S1 and S2, in which `f` is "1" and "2". */
async function history(settings) {
  const { store, ws } = await sandbox({ f: "1" }, settings);
  const s1 = (await ws.snapshot()).id;
  write(ws.path, { f: "2" });
  const s2 = (await ws.snapshot()).id;
  return { store, ws, s1, s2, files: () => texts(readDisk(ws.path)) };
}

function letPass(milliseconds) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + milliseconds });
  onTestFinished(() => void vi.useRealTimers());
}

test("undo reaches unsaved work after two reverts and a gc, and it is no snapshot", async () => {
  const { store, ws, s1, s2 } = await history();
  write(ws.path, { f: "work", "d/g": "work" });
  const work = readDisk(ws.path);
  const { undoPoint } = await ws.revert(s1);
  await ws.revert(s2);
  await store.gc({ thorough: true });
  expect(await ws.undoPoints()).toMatchObject([{ id: undoPoint, active: s2, unsaved: true, restored: false }]);
  expect(await store.snapshots.list()).toHaveLength(2);

  expect((await (await (await open(store.path)).workspaces.get("main")).undo()).active).toBe(s2);
  expect(readDisk(ws.path)).toEqual(work);
  await refusal(ws.undo(), "NOTHING_TO_UNDO");
});

test("undo steps back revert by revert, and any point can be named", async () => {
  const { ws, s1, files } = await history();
  const points = [];
  for (const f of ["first", "second", "third"]) {
    write(ws.path, { f });
    points.push((await ws.revert(s1)).undoPoint);
  }
  await ws.undo({ dryRun: true });
  for (const f of ["third", "second", "first"]) {
    await ws.undo();
    expect(files()).toEqual({ f });
  }
  await ws.undo({ id: points[1].slice(0, 12) });
  expect(files()).toEqual({ f: "second" });
  await refusal(ws.undo({ id: "unknown" }), "NOTHING_TO_UNDO");
});

test("work that an undo discards is kept in its turn", async () => {
  const { ws, s1, files } = await history();
  await ws.revert(s1);
  write(ws.path, { f: "later" });
  const { undoPoint } = await ws.undo();
  expect(files()).toEqual({ f: "2" });
  await ws.undo({ id: undoPoint });
  expect(files()).toEqual({ f: "later" });
});

test("work that an undo discards is kept although a partial revert's point has it too", async () => {
  const { ws, s1, files } = await history();
  const full = await ws.revert(s1);
  write(ws.path, { f: "work", g: "work" });
  await ws.revert(s1, { paths: ["f"] });
  await ws.undo();
  const { undoPoint } = await ws.undo({ id: full.undoPoint });
  expect(files()).toEqual({ f: "2" });
  expect(undoPoint).not.toBeNull();
  await ws.undo({ id: undoPoint });
  expect(files()).toEqual({ f: "work", g: "work" });
});

test("work that an undo discards is kept although an expired point has it too", async () => {
  const { ws, s1, s2, files } = await history();
  write(ws.path, { f: "work" });
  const old = await ws.revert(s1);
  letPass(6 * DAY);
  await ws.snapshot();
  const recent = await ws.revert(s2);
  await ws.undo({ id: old.undoPoint });
  letPass(2 * DAY);
  await ws.undo({ id: recent.undoPoint });
  await ws.undo();
  expect(files()).toEqual({ f: "work" });
});

test("no point is made if that is asked, or if nothing changes", async () => {
  const { ws, s1 } = await history();
  write(ws.path, { f: "work" });
  expect((await ws.revert(s1, { undo: false })).undoPoint).toBeNull();
  expect((await ws.revert(s1)).undoPoint).toBeNull();
  await refusal(ws.undo(), "NOTHING_TO_UNDO");
});

test("the ring holds the last ten points for seven days", async () => {
  const { ws, s1 } = await history();
  const points = [];
  for (let i = 0; i < 12; i++) {
    write(ws.path, { f: `work ${i}` });
    points.unshift((await ws.revert(s1)).undoPoint);
  }
  letPass(6 * DAY);
  expect((await ws.undoPoints()).map(({ id }) => id)).toEqual(points.slice(0, 10));
  letPass(2 * DAY);
  await refusal(ws.undo(), "NOTHING_TO_UNDO");
});

test("an empty live layer never displaces unsaved work", async () => {
  const { ws, s1, s2, files } = await history({ undoLimit: 2 });
  write(ws.path, { f: "work" });
  const { undoPoint } = await ws.revert(s1);
  for (const target of [s2, s1, s2, s1]) {
    await ws.snapshot();
    await ws.revert(target);
  }
  expect(await ws.undoPoints()).toHaveLength(2);
  await ws.undo({ id: undoPoint });
  expect(files()).toEqual({ f: "work" });
});

test("an undo goes on although the snapshot under its point is removed at that moment", async () => {
  const { store, ws } = await sandbox({ a: "1" });
  const first = await ws.snapshot();
  const second = await ws.snapshot();
  write(ws.path, { a: "work" });
  await ws.revert(first.id);
  // What a removal that has passed its guards commits.
  const remove = () => {
    const catalog = new Database(join(store.path, "catalog.db"));
    catalog.prepare("UPDATE undo_points SET active = ? WHERE active = ?").run(first.id, second.id);
    catalog.prepare("DELETE FROM snapshots WHERE id = ?").run(second.id);
    catalog.close();
  };
  expect((await ws.undo({ freeze: remove })).active).toBe(first.id);
  expect(texts(readDisk(ws.path))).toEqual({ a: "work" });
});
