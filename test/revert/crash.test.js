import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { nextTick } from "../capture/specimens.js";
import { inChild, killedAt } from "../store/child.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { DRIVER, open, refusal, sandbox, summary, write } from "../support/sandbox.js";

const REVERT = 'await ws.revert("target");';
const both = (ws) => [readDisk(ws.path), readDisk(ws.statePath)];

/** Unsaved work, five renames away from the snapshot "target": the last of them is in the state. */
async function beforeRevert() {
  const { store, ws } = await sandbox({ a: "saved", "d/b": "saved", "gone/c": "saved" });
  write(ws.statePath, { memory: "saved" });
  const [target, { id }] = [both(ws), await ws.snapshot({ name: "target" })];
  const active = (await ws.snapshot()).id;
  fs.rmSync(join(ws.path, "gone"), { recursive: true });
  write(ws.path, { a: "work", "d/b": "work", "new/e": "work" });
  write(ws.statePath, { memory: "work" });
  // These tests are of renames, by which an overlay is reverted only while it runs.
  if (DRIVER === "overlay") await ws.start();
  return { store, ws, target, id, active, work: both(ws) };
}

describe("a revert that is killed", () => {
  test.for([
    ["while it stages", 'await ws.revert("target", { onProgress: ({ phase }) => phase === "write" && die() });'],
    ["when all is staged", 'await ws.revert("target", { freeze: die });'],
  ])("%s has not happened", async ([, body]) => {
    const { store, ws, active, work } = await beforeRevert();
    expect(await inChild(store, body)).toBe("killed");
    expect(await ws.info()).toMatchObject({ active, recovery: null });
    expect(both(ws)).toEqual(work);
  });

  test("after its commit has happened", async () => {
    const { store, ws, id, target } = await beforeRevert();
    expect(await inChild(store, 'await ws.revert("target", { thaw: die });')).toBe("killed");
    expect(await ws.info()).toMatchObject({ active: id, recovery: null });
    expect(both(ws)).toEqual(target);
  });

  test.for([1, 2, 3, 4, 5])("at rename %i is finished by the next use, and can be undone", async (nth, context) => {
    const { store, ws, id, active, target, work } = await beforeRevert();
    expect(await killedAt(context, ["renameat2", nth], store, REVERT)).toBe("killed");
    expect(await ws.info()).toMatchObject({ active: id, recovery: { kind: "revert-finished", undoPoint: null } });
    expect(both(ws)).toEqual(target);
    await store.gc({ thorough: true });
    expect((await ws.undo()).active).toBe(active);
    expect(both(ws)).toEqual(work);
  });

  test("is finished although its recovery is killed too, between the last rename and the commit", async (context) => {
    const { store, ws, id, target, work } = await beforeRevert();
    expect(await killedAt(context, ["renameat2", 2], store, REVERT)).toBe("killed");
    const isSwapped = `fs.readFileSync(${JSON.stringify(join(ws.statePath, "memory"))}, "utf8") === "saved"`;
    const setup = `disk.commit = (_, run) => (${isSwapped} ? die() : run());`;
    expect(await inChild(store, "await ws.info();", { setup })).toBe("killed");
    expect(await ws.info()).toMatchObject({ active: id, recovery: { kind: "revert-finished" } });
    expect(both(ws)).toEqual(target);
    await ws.undo();
    expect(both(ws)).toEqual(work);
  });

  test.for([true, false])("leaves in place what was written since (undo: %s)", async (undo, context) => {
    const { store, ws, target } = await beforeRevert();
    expect(await killedAt(context, ["renameat2", 3], store, `await ws.revert("target", { undo: ${undo} });`)).toBe(
      "killed",
    );
    const since = { a: "since", "new/fresh": "since" };
    write(ws.path, since);
    expect((await ws.info()).recovery).toMatchObject({ kind: "revert-finished" });
    expect(texts(readDisk(ws.path))).toEqual({ ...texts(target[0]), ...since });
    expect(readDisk(ws.statePath)).toEqual(target[1]);
  });

  test.for([1, 2, 3, 4, 5, 6])(
    "takes one undo although its recovery is killed at rename %i",
    async (nth, context) => {
      const { store, ws, work } = await beforeRevert();
      expect(await killedAt(context, ["renameat2", 1], store, 'await ws.revert("target", { touch: true });')).toBe(
        "killed",
      );
      expect(await killedAt(context, ["renameat2", nth], store, "await ws.info();")).toBe("killed");
      expect([await summary(ws.changes()), await ws.undoPoints()]).toMatchObject([[], [{ unsaved: true }]]);
      await ws.undo();
      expect(both(ws)).toEqual(work);
    },
  );

  test("blocks no snapshot if it can never be finished", async (context) => {
    const { store, ws, work } = await beforeRevert();
    const packs = fs.readdirSync(join(store.path, "packs")).map((name) => join(store.path, "packs", name));
    expect(await killedAt(context, ["renameat2", 1], store, REVERT)).toBe("killed");
    const bytes = packs.map((pack) => fs.readFileSync(pack));
    // The first frame has the target's chunks.
    for (const [index, pack] of packs.entries())
      fs.writeFileSync(
        pack,
        bytes[index].includes("saved") ? bytes[index].with(bytes[index].indexOf("saved"), 0) : bytes[index],
      );
    let isFrozen = false;
    await (await (await open(store.path)).workspaces.get("main")).snapshot({ freeze: () => (isFrozen = true) });
    expect([isFrozen, both(ws)]).toEqual([true, work]);
    expect((await ws.info()).recovery).toMatchObject({ kind: "revert-abandoned", undoPoint: expect.any(String) });
  });

  test("does not take a hard-link group that it has half replaced for new work", async (context) => {
    const { store, ws } = await beforeRevert();
    fs.rmSync(join(ws.path, "d/b"));
    fs.linkSync(join(ws.path, "a"), join(ws.path, "d/b"));
    const work = both(ws);
    expect(await killedAt(context, ["renameat2", 3], store, REVERT)).toBe("killed");
    expect((await ws.info()).recovery).toMatchObject({ kind: "revert-finished", undoPoint: null });
    await ws.undo();
    expect(both(ws)).toEqual(work);
  });

  test("keeps what was written since even where no undo points are kept", async (context) => {
    const { store, ws } = await beforeRevert();
    await ws.update({ undoLimit: 0 });
    await killedAt(context, ["renameat2", 3], store, REVERT);
    write(ws.path, { fresh: "since" });
    await store.gc();
    expect(texts(readDisk(ws.path))).toMatchObject({ fresh: "since" });
  });

  test.for([
    ["snapshot", (ws) => ws.snapshot()],
    ["revert", (ws) => ws.revert("target")],
  ])("is reported although the next use is a %s", async ([, use], context) => {
    const { store, ws } = await beforeRevert();
    await killedAt(context, ["renameat2", 2], store, REVERT);
    await use(ws);
    expect((await ws.info()).recovery).toMatchObject({ kind: "revert-finished" });
    await use(ws);
    expect((await ws.info()).recovery).toBeNull();
  });

  test("after it has removed the ignore file still spares what that excluded", async (context) => {
    const { store, ws } = await sandbox({ a: "saved", "data/x": "saved" }, { ignoreFile: "rules" });
    await ws.snapshot({ name: "target" });
    write(ws.path, { a: "edited", rules: "data/", "data/x": "precious", "data/y": "precious" });
    await ws.start();
    expect(await killedAt(context, ["renameat2", 2], store, REVERT)).toBe("killed");
    await ws.info();
    expect(texts(readDisk(ws.path))).toEqual({ a: "saved", "data/x": "precious", "data/y": "precious" });
  });
});

test("an undo that is killed is finished, and counts as done", async (context) => {
  const { store, ws, work } = await beforeRevert();
  await ws.revert("target");
  expect(await killedAt(context, ["renameat2", 2], store, "await ws.undo();")).toBe("killed");
  await refusal(ws.undo(), "NOTHING_TO_UNDO");
  expect(both(ws)).toEqual(work);
});

describe("after a reboot", () => {
  /** A checkout, of which a power cut has cost one file its bytes and another its name. */
  async function torn() {
    const {
      root,
      store,
      ws: source,
    } = await sandbox({ torn: "saved", lost: "saved", edited: "saved", whole: "saved" });
    fs.utimesSync(join(source.path, "torn"), 1, 1);
    const saved = await source.snapshot();
    const ws = await store.workspaces.create({ from: saved.id });
    write(ws.path, { torn: Buffer.alloc(5), edited: "on purpose" });
    fs.utimesSync(join(ws.path, "torn"), 1, 1);
    fs.rmSync(join(ws.path, "lost"));
    await nextTick(root);
    const catalog = new Database(join(store.path, "catalog.db"));
    catalog
      .prepare("UPDATE workspaces SET body = json_set(body, '$.checkoutBoot', 'earlier') WHERE id = ?")
      .run(ws.id);
    catalog.close();
    return { store, source, ws, saved };
  }
  const report = { kind: "reboot-checked", suspect: ["lost", "torn"].map((path) => ({ path, area: "files" })) };

  test("the last checkout is checked and reported, and a revert mends it", async () => {
    const { source, ws, saved } = await torn();
    expect((await source.info()).recovery).toBeNull();
    expect((await ws.info()).recovery).toMatchObject(report);
    await ws.revert(saved.id);
    expect(readDisk(ws.path)).toEqual(readDisk(source.path));
    expect((await ws.info()).recovery).toBeNull();
  });

  test("the report outlasts a snapshot that is the first use", async () => {
    const { store, ws } = await torn();
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
    expect((await ws.info()).recovery).toMatchObject(report);
  });
});
