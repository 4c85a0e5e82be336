import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { forked, unmount } from "../overlay/support.js";
import { readDisk, texts } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { mountsIn, open, refusal, sandbox, write } from "../support/sandbox.js";

const FILES = { file: "saved" };

function copy(from, to) {
  execFileSync("cp", ["-a", from, to]);
  return to;
}

async function closedStore() {
  const { root, store, ws } = await sandbox(FILES);
  await ws.snapshot({ name: "base" });
  await store.close();
  return { root, first: store.path, second: join(root, "second"), path: ws.path };
}

async function pathIn(place) {
  const store = await open(place);
  const { path } = await store.workspaces.get("main");
  await store.close();
  return path;
}

describe("a copy of a store", () => {
  test.for([
    ["destroy", (store) => store.workspaces.destroy("main", { deleteFiles: true })],
    ["revert", (_, ws) => ws.revert(null)],
    ["cleanup", (_, ws) => ws.cleanup({ to: "active" })],
    ["gc", (store) => store.gc()],
  ])("leaves the original's directory alone in a %s", async ([, act]) => {
    const { first, second, path } = await closedStore();
    write(path, { unsaved: "work" });
    const before = readDisk(path);
    const store = await open(copy(first, second));
    await act(store, await store.workspaces.get("main"));
    expect(readDisk(path)).toEqual(before);
    expect(await store.workspaces.find(path)).toBeUndefined();
    expect(await pathIn(first)).toBe(path);
  });

  test("finishes no destroy that the original has begun", async () => {
    const { root, store, ws } = await sandbox(FILES);
    const trash = join(root, "trash");
    write(trash, FILES);
    await store.close();
    const db = new Database(join(store.path, "catalog.db"));
    db.prepare("UPDATE workspaces SET journal = ?").run(JSON.stringify({ kind: "destroy", trash, copy: trash }));
    db.close();
    await (await open(copy(store.path, join(root, "second")))).gc();
    expect([texts(readDisk(trash)), texts(readDisk(ws.path))]).toEqual([FILES, FILES]);
  });

  test("does not clear away what the original is in the middle of", async () => {
    const { root, store, ws } = await sandbox(FILES);
    const freeze = async () => (await open(copy(store.path, join(root, "second")))).gc();
    const fork = await ws.fork({ path: join(root, "fork"), freeze });
    expect(texts(readDisk(fork.path))).toEqual(FILES);
  });

  test("gets the files back by a revert, in any directory but the original's", async () => {
    const { root, first, second, path } = await closedStore();
    const store = await open(copy(first, second));
    const ws = await store.workspaces.get("main");
    for (const call of [() => ws.update({ path }), () => store.workspaces.create({ path: join(path, "below") })])
      expect((await refusal(call(), "WORKSPACE_EXISTS")).details.store).toBe(first);
    await ws.revert("base");
    expect([ws.path.startsWith(second), texts(readDisk(ws.path))]).toEqual([true, FILES]);
    mkdirSync(join(root, "other"));
    await ws.update({ path: join(root, "other") });
    await ws.revert("base");
    expect(texts(readDisk(join(root, "other")))).toEqual(FILES);
  });

  test("is told from an original that has no record of where it was", async () => {
    const { first, second, path } = await closedStore();
    rmSync(join(first, "location.json"));
    copy(first, second);
    expect([(await pathIn(second)) === path, (await pathIn(first)) === path]).toEqual([false, true]);
  });

  test("can be given the directory once the original has let go of it", async () => {
    const { root, first, second, path } = await closedStore();
    const varve = commandLine(root, root, { VARVE_STORE: copy(first, second) });
    varve.fails(1, "workspace", "edit", "main", "--path", path);
    await (await open(first)).workspaces.destroy("main");
    varve.ok("workspace", "edit", "main", "--path", path);
    varve.in(path).ok("snapshot");
  });

  test.for(["before", "after"])("gains nothing by losing its catalog %s it is first opened", async (when) => {
    const { first, second, path } = await closedStore();
    copy(first, second);
    if (when === "after") await pathIn(second);
    rmSync(join(second, "catalog.db"));
    const store = await open(second);
    await store.repair();
    await store.workspaces.destroy("main", { deleteFiles: true, discard: true });
    expect(texts(readDisk(path))).toEqual(FILES);
  });

  test.for(["mounted", "unmounted"])(
    "mounts its own overlay while the original's is %s",
    async (state, context) => {
      const { root, store, ws } = await forked(context, "echo saved > file");
      write(ws.path, { unsaved: "work" });
      if (state === "unmounted") unmount(ws);
      const [before, mounts] = [readDisk(ws.path), mountsIn(ws.path)];
      const other = await open(copy(store.path, join(root, "second")));
      expect(texts(readDisk((await other.workspaces.get("main")).path))).toEqual({
        file: "saved\n",
        unsaved: "work",
      });
      await other.workspaces.destroy("main", { deleteFiles: true, discard: true });
      expect([readDisk(ws.path), mountsIn(ws.path)]).toEqual([before, mounts]);
    },
  );

  test.for([
    ["the original is renamed", (a, b, c) => [copy(a, b), renameSync(a, c)]],
    ["the original is deleted", (a, b, c) => [copy(a, b), copy(a, c), rmSync(a, { recursive: true })]],
  ])("shares no directory with another where %s", async ([, arrange]) => {
    for (const order of ["bc", "cb"]) {
      const { root, first, path } = await closedStore();
      arrange(first, join(root, "b"), join(root, "c"));
      const owns = [];
      for (const name of order + order) owns.push((await pathIn(join(root, name))) === path);
      expect(owns).toEqual([true, false, true, false]);
    }
  });
});

describe("a moved store", () => {
  test("keeps its directories through renames, and when it is put back from a backup", async () => {
    const { root, first, second, path } = await closedStore();
    renameSync(first, second);
    expect(await pathIn(second)).toBe(path);
    renameSync(second, first);
    expect(await pathIn(first)).toBe(path);
    renameSync(first, join(root, "old"));
    copy(join(root, "old"), first);
    expect(await pathIn(first)).toBe(path);
    expect(await pathIn(join(root, "old"))).not.toBe(path);
  });

  test("keeps them on another filesystem", async (context) => {
    needsRoot(context);
    const { first, second, path } = await closedStore();
    mkdirSync(second);
    execFileSync("mount", ["-t", "tmpfs", "tmpfs", second]);
    execFileSync("mv", [first, second]);
    await (await open(join(second, "store"))).workspaces.destroy("main", { deleteFiles: true });
    expect(existsSync(path)).toBe(false);
  });

  test("is not a copy where a bind mount shows it twice", async (context) => {
    needsRoot(context);
    const { first, second, path } = await closedStore();
    mkdirSync(second);
    execFileSync("mount", ["--bind", first, second]);
    expect([await pathIn(second), await pathIn(first)]).toEqual([path, path]);
  });
});
