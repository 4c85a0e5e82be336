import { existsSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { host } from "../support/processes.js";
import { directoryOnly, lose, open, refusal, sandbox, summary, write } from "../support/sandbox.js";
import { draw, grow } from "../tree/drawing.js";

describe("settings", () => {
  test("an update replaces the settings it gives, lasts, and shapes the next snapshot", async () => {
    const { store, ws } = await sandbox(
      { kept: "1", "x.log": "1", large: "x".repeat(2000) },
      { labels: { a: "1" } },
    );
    const before = await ws.info();
    const settings = { name: "new", exclude: ["*.log"], config: { cpus: [1] }, compat: { k: "v" }, undoLimit: 2 };
    await ws.update({ ...settings, maxFileSize: "1kB", undoMaxAge: "1h" });
    const again = await (await open(store.path)).workspaces.get("new");
    expect(await again.info()).toEqual({ ...before, ...settings, maxFileSize: 1000, undoMaxAge: 3_600_000 });
    const snapshot = await ws.snapshot();
    expect(snapshot).toMatchObject({ config: settings.config, compat: settings.compat, exclude: ["*.log"] });
    expect(texts(await readSnapshot(store, snapshot.id))).toEqual({ kept: "1" });
    expect(await ws.update({ maxFileSize: null, config: null })).toMatchObject({ maxFileSize: null, config: null });
  });

  test("a refused update changes nothing", async () => {
    const { root, store, ws } = await sandbox();
    const other = await store.workspaces.create({ name: "other", path: join(root, "other") });
    write(other.path, { "inner/": "" });
    const before = await ws.info();
    for (const [settings, code] of [
      [{ name: "other" }, "WORKSPACE_EXISTS"],
      [{ path: other.path }, "WORKSPACE_EXISTS"],
      [{ path: join(other.path, "inner") }, "INVALID_ARGUMENT"],
      [{ path: join(store.path, "packs") }, "INVALID_ARGUMENT"],
      [{ path: join(root, "missing") }, "IO"],
      [{ autoDelete: true }, "INVALID_ARGUMENT"],
      [{ maxFileSize: "1,5MB" }, "INVALID_ARGUMENT"],
      [{ active: null }, "INVALID_ARGUMENT"],
    ])
      await refusal(ws.update({ labels: { k: "v" }, ...settings }), code);
    expect(await ws.info()).toEqual(before);
  });

  test.for(["caller", "store"])(
    "a directory that the %s chose is followed after a move",
    async (chooser, context) => {
      directoryOnly(context);
      const { root, store, ws: named } = await sandbox();
      const ws = chooser === "store" ? await store.workspaces.create() : named;
      write(ws.path, { f: "1" });
      await ws.snapshot();
      const path = join(root, "moved");
      renameSync(ws.path, path);
      await refusal(ws.snapshot(), "IO");
      await ws.update({ path });
      expect(await summary(ws.changes())).toEqual([]);
      expect((await store.workspaces.find(join(path, "f"))).id).toBe(ws.id);
      expect((await store.workspaces.destroy(ws.id)).deletedFiles).toBe(false);
      expect(texts(readDisk(path))).toEqual({ f: "1" });
    },
  );
});

describe("destroy", () => {
  test("it keeps the snapshots and a directory that the caller named, and frees the name and the path", async () => {
    const { store, ws } = await grow("a");
    await ws.setDefault("a");
    write(ws.path, { unsaved: "work" });
    expect(await store.workspaces.destroy("main")).toMatchObject({ id: ws.id, deletedFiles: false, removed: [] });
    expect([texts(readDisk(ws.path)), existsSync(ws.statePath)]).toEqual([{ unsaved: "work" }, false]);
    await refusal(ws.info(), "WORKSPACE_NOT_FOUND");
    await refusal(store.workspaces.destroy("main"), "WORKSPACE_NOT_FOUND");
    expect((await store.workspaces.create({ name: "main", path: ws.path })).id).not.toBe(ws.id);
    expect((await store.snapshots.remove("a")).outcome).toBe("deleted");
  });

  const WORK = {
    "nothing unsaved": () => {},
    "a new file": (ws) => write(ws.path, { fresh: "1" }),
    "an edit": (ws) => write(ws.path, { a: "edited" }),
    "unsaved state": (ws) => write(ws.statePath, { memory: "1" }),
    "a pause": (ws) => ws.pause(),
  };
  const cases = ["store", "caller"].flatMap((chooser) => Object.keys(WORK).map((work) => [chooser, work]));

  test.for(cases)(
    "deleting a directory that the %s chose, with %s, needs discard if work is lost",
    async ([chooser, work]) => {
      const { root, store } = await grow("a");
      const deleteFiles = chooser === "caller";
      const ws = await store.workspaces.create({ from: "a", path: deleteFiles ? join(root, "fork") : undefined });
      await WORK[work](ws);
      const discard = work !== "nothing unsaved";
      if (discard) {
        const before = [await ws.info(), readDisk(ws.path)];
        await refusal(store.workspaces.destroy(ws.id, { deleteFiles }), "UNSAVED_CHANGES");
        expect([await ws.info(), readDisk(ws.path)]).toEqual(before);
      }
      expect((await store.workspaces.destroy(ws.id, { deleteFiles, discard })).deletedFiles).toBe(true);
      expect([existsSync(ws.path), readdirSync(root)]).toEqual([false, ["main", "store"]]);
    },
  );

  test("unsaved state needs discard even where the files stay", async () => {
    const { store, ws } = await sandbox();
    write(ws.statePath, { memory: "1" });
    expect((await refusal(store.workspaces.destroy("main"), "UNSAVED_CHANGES")).details.area).toBe("state");
  });

  test("a workspace whose directory is gone can be destroyed", async () => {
    const { store, ws } = await sandbox({ f: "1" });
    await ws.snapshot();
    lose(ws);
    await store.workspaces.destroy("main", { deleteFiles: true });
    expect(await store.workspaces.list()).toEqual([]);
  });

  test("deleteSnapshots takes its own selections too, but not what others need", async () => {
    const { store, ws, ids } = await grow("a(b c)");
    await ws.revert("b");
    await ws.setDefault("a");
    await store.workspaces.create({ from: "c" });
    const result = await store.workspaces.destroy("main", { deleteSnapshots: true });
    expect(result).toMatchObject({ removed: [ids.b, ids.a], retained: [{ id: ids.c, code: "SNAPSHOT_IN_USE" }] });
    expect(await draw(store)).toBe("c");
  });

  test.for(["destroy:delete", "destroy:forget"])("one that is killed at %s is finished by gc", async (moment) => {
    const { store } = await grow("a");
    const ws = await store.workspaces.create({ name: "fork", from: "a" });
    const other = await host(store.path);
    await other.run(({ at, die }, moment) => at(moment, die), moment);
    await expect(other.run(({ store }) => store.workspaces.destroy("fork"))).rejects.toThrow("died");
    await refusal(store.workspaces.get("fork"), "WORKSPACE_NOT_FOUND");
    await store.gc();
    expect(existsSync(ws.path)).toBe(false);
    expect((await store.workspaces.create({ name: "fork" })).name).toBe("fork");
  });
});
