import * as fs from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { openStore } from "varve";
import { describe, expect, test } from "vitest";
import { isOutdated, migrate } from "../../src/store/catalog/schema.ts";
import { MiB } from "../capture/specimens.js";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { mountTmpfs, remount } from "../support/mounts.js";
import { open, refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { inChild } from "./child.js";

test("a deleted file is still deleted in a new process", async () => {
  const { store, ws } = await sandbox({ deleted: "", kept: "" });
  await ws.snapshot();
  fs.rmSync(join(ws.path, "deleted"));
  await ws.snapshot({ name: "after" });
  await store.close();
  const body = `
    const fork = await store.workspaces.create({ from: "after" });
    await ws.revert("after");
    return [fork.path, ws.path].map((path) => fs.readdirSync(path));`;
  expect(await inChild(store, body)).toEqual([["kept"], ["kept"]]);
});

test("many may create one store at once", async () => {
  const path = join(scratch(), "deep/store");
  const stores = await Promise.all([1, 2, 3, 4].map(() => open(path)));
  for (const store of stores) await store.workspaces.create();
  expect(await stores[0].workspaces.list()).toHaveLength(4);
  expect(fs.statSync(path).mode & 0o777).toBe(0o700);
});

describe("bad input changes nothing:", () => {
  test.for([
    ["a file", { store: "text" }],
    ["a directory of other files", { "store/notes": "text" }],
    ["a directory with names like a store's", { "store/catalog.db": "theirs", "store/packs/": "" }],
    ["a directory with another varve.json", { "store/varve.json": "{}" }],
  ])("%s is not a store", async ([, files]) => {
    const root = scratch();
    write(root, files);
    const before = readDisk(root);
    for (const readOnly of [false, true]) {
      const { details } = await refusal(openStore(join(root, "store"), { readOnly }), "INVALID_ARGUMENT");
      expect(details.reason).toBe("not-a-store");
    }
    expect(readDisk(root)).toEqual(before);
  });

  test.for([
    ["is from a newer version", (path) => write(path, { "varve.json": '{"format":"varve-store","version":99}' })],
    [
      "has a newer catalog",
      (path) => new Database(join(path, "catalog.db")).exec("PRAGMA user_version = 99").close(),
    ],
  ])("a store that %s", async ([, edit]) => {
    const { store, ws } = await sandbox({ a: "text" });
    await ws.snapshot();
    await store.close();
    edit(store.path);
    const before = readDisk(store.path);
    for (const readOnly of [false, true]) {
      const { message } = await refusal(openStore(store.path, { readOnly }), "UNSUPPORTED");
      expect(message).toMatch(/version 99.*Upgrade varve/);
    }
    expect(readDisk(store.path)).toEqual(before);
  });

  test("an unknown or ambiguous ref", async () => {
    const { store, ws } = await sandbox({ a: "saved" });
    const twins = [await ws.snapshot({ name: "twin" }), await ws.snapshot({ name: "twin" })];
    write(ws.path, { a: "unsaved" });
    for (const use of [
      (ref) => ws.revert(ref),
      (from) => store.workspaces.create({ from }),
      (ref) => store.snapshots.view(ref),
    ]) {
      expect((await refusal(use("unknown"), "SNAPSHOT_NOT_FOUND")).message).toContain('"unknown"');
      const { details } = await refusal(use("twin"), "AMBIGUOUS_REF");
      expect(details.matches.map(({ id }) => id).sort()).toEqual(twins.map(({ id }) => id).sort());
    }
    for (const ref of [undefined, 1]) await refusal(ws.revert(ref), "INVALID_ARGUMENT");
    await refusal(ws.revert(null, { dryrun: true }), "INVALID_ARGUMENT");
    expect([texts(readDisk(ws.path)), (await store.workspaces.list()).length]).toEqual([{ a: "unsaved" }, 1]);
  });

  test("a workspace in, around or on another, even by way of a symlink", async () => {
    const { root, store } = await sandbox();
    fs.symlinkSync("main", join(root, "link"));
    for (const path of ["main/inner", "link/inner", ""]) {
      const { details } = await refusal(store.workspaces.create({ path: join(root, path) }), "INVALID_ARGUMENT");
      expect(details).toMatchObject({ reason: "nested-workspace", name: "main" });
    }
    await refusal(store.workspaces.create({ path: join(root, "link") }), "WORKSPACE_EXISTS");
    await refusal(store.workspaces.create({ name: "main" }), "WORKSPACE_EXISTS");
    await store.workspaces.create({ path: join(root, "main-2") });
    expect([fs.readdirSync(join(root, "main")), (await store.workspaces.list()).length]).toEqual([[], 2]);
  });
});

describe("the migration runner", () => {
  const steps = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD b DEFAULT 2"];

  test("applies each missing step once", () => {
    const db = new Database(":memory:");
    migrate(db, steps.slice(0, 1));
    expect(isOutdated(db, steps)).toBe(true);
    migrate(db, steps);
    migrate(db, steps);
    expect([isOutdated(db, steps), db.prepare("SELECT * FROM t").all()]).toEqual([false, [{ a: 1, b: 2 }]]);
  });

  test("leaves the catalog as it was if a step fails", () => {
    const db = new Database(":memory:");
    migrate(db, steps.slice(0, 1));
    expect(() => migrate(db, [...steps, "DROP TABLE missing"])).toThrow(/missing/);
    expect([db.pragma("user_version", { simple: true }), db.prepare("SELECT * FROM t").all()]).toEqual([
      1,
      [{ a: 1 }],
    ]);
  });
});

describe("a read-only store", () => {
  test("reads all, refuses every change, and writes nothing", async () => {
    const { root, store: writer, ws: source } = await sandbox({ a: "saved" });
    const { id } = await source.snapshot();
    await writer.close();
    write(source.path, { a: "edited" });
    const before = readDisk(root);

    const store = await open(writer.path, { readOnly: true });
    const ws = await store.workspaces.get("main");
    expect(texts(await readSnapshot(store, id))).toEqual({ a: "saved" });
    expect(await summary(ws.changes())).toEqual(["modified a"]);
    for (const change of [
      () => ws.snapshot(),
      () => ws.revert(id),
      () => ws.fork(),
      () => store.workspaces.create(),
      () => store.gc(),
    ]) {
      expect((await refusal(change(), "UNSUPPORTED")).details.reason).toBe("read-only");
    }
    await store.close();
    expect(readDisk(root)).toEqual(before);
  });

  test("on read-only media sees the commits that a killed process left in the log", async (context) => {
    const mount = mountTmpfs(context);
    const writer = await open(mount);
    write((await writer.workspaces.create({ name: "main" })).path, { a: "saved" });
    await writer.close();
    expect(await inChild(writer, 'await ws.snapshot({ name: "last" }); die();')).toBe("killed");
    remount(mount, "ro");
    expect(texts(await readSnapshot(await open(mount, { readOnly: true }), "last"))).toEqual({ a: "saved" });
  });
});

describe("a good guest", () => {
  test("close() frees every descriptor and thread", async () => {
    const { store } = await sandbox({ large: noise(5 * MiB, 1) });
    const body = `
      const count = () => ["fd", "task"].map((what) => fs.readdirSync("/proc/self/" + what).length);
      async function use(store) {
        const ws = await store.workspaces.get("main");
        const { id } = await ws.snapshot({ rescan: true });
        await ws.revert(null);
        await ws.undo();
        await ws.fork();
        await Promise.all([store.snapshots.view(id), ws.start()]);
        await ws.acquireWriter();
        const busy = count();
        await store.close();
        return { busy, closed: count() };
      }
      // Node keeps a few descriptors and threads of its own from their first use on.
      return [await use(store), await use(await open())];`;
    const [first, second] = await inChild(store, body, { threads: 2 });
    expect(second.closed).toEqual(first.closed);
    expect(second.closed[1]).toBe(second.busy[1] - 2);
  });

  test("an idle store lets the process end", async () => {
    const { store } = await sandbox({ large: noise(5 * MiB, 1) });
    const body = `
      await store.snapshots.view((await ws.snapshot()).id);
      await ws.start();
      const threads = fs.readdirSync("/proc/self/task").length;
      // It ends with its workers still there, rather than after they have timed out.
      await new Promise((resolve) => process.once("beforeExit", resolve));
      return threads - fs.readdirSync("/proc/self/task").length;`;
    expect(await inChild(store, body, { threads: 2 })).toBe(0);
  });

  test("close() waits for a call in flight, and refuses later ones", async () => {
    const { store, ws } = await sandbox({ a: "text" });
    const [saved] = await Promise.all([ws.snapshot(), store.close(), store.close()]);
    await refusal(ws.snapshot(), "INVALID_ARGUMENT");
    expect(texts(await readSnapshot(await open(store.path), saved.id))).toEqual({ a: "text" });
  });
});
