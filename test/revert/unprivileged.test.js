import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { openStore } from "varve";
import { describe, expect, onTestFinished, test } from "vitest";
import { readDisk, readSnapshot, setXattr, texts, without } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { refusal, scratch, summary, write } from "../support/sandbox.js";
import { asUser, USER, userSandbox } from "../support/user.js";

test("read-only directories are entered, moved and left read-only", () =>
  asUser(async () => {
    const store = await openStore(scratch(), { threads: 0 });
    onTestFinished(() => store.close());
    const ws = await store.workspaces.create();
    const read = (path) => without(readDisk(path), "mtimeNs");
    const chmod = (mode, ...paths) => paths.map((path) => fs.chmodSync(join(ws.path, path), mode));
    write(ws.path, { "cache/kept": "1", "cache/v1/sub/f": "1", "cache/both": "1" });
    chmod(0o555, "cache/v1/sub", "cache/v1", "cache");
    const first = [read(ws.path), await ws.snapshot()];
    chmod(0o755, "cache");
    fs.renameSync(join(ws.path, "cache/v1"), join(ws.path, "cache/v2"));
    fs.rmSync(join(ws.path, "cache/both"));
    write(ws.path, { "cache/both/f": "2" });
    chmod(0o500, "cache/both", "cache");
    const second = [read(ws.path), await ws.snapshot()];

    for (const [reading, { id }] of [first, second]) {
      await ws.revert(id);
      for (const each of [ws, await ws.fork(), await store.workspaces.create({ from: id })]) {
        expect(read(each.path)).toEqual(reading);
      }
    }
  }));

test("a directory that may not be changed, met halfway, leaves all as it was", async (context) => {
  needsRoot(context);
  const { ws } = await userSandbox({ a: "saved", "m/f": "saved", z: "saved" });
  const saved = await asUser(() => ws.snapshot());
  write(ws.path, { a: "edited", "m/f": "edited", z: "edited", added: "" });
  fs.chownSync(join(ws.path, "m"), 0, 0);
  const active = (await asUser(() => ws.snapshot())).id;
  const before = readDisk(ws.path);

  expect((await asUser(() => refusal(ws.revert(saved.id), "IO"))).details).toMatchObject({
    path: "m/f",
    errno: "EACCES",
  });
  expect(readDisk(ws.path)).toEqual(before);
  expect([(await ws.info()).active, await ws.undoPoints()]).toEqual([active, []]);
  fs.chownSync(join(ws.path, "m"), USER.uid, USER.gid);
  await asUser(() => ws.revert(saved.id));
  expect(texts(readDisk(ws.path))).toEqual({ a: "saved", "m/f": "saved", z: "saved" });
});

describe("what only root can apply", () => {
  /** A snapshot of root's files, checked out by the user. */
  async function checkedOut(context) {
    needsRoot(context);
    const { store, ws: source } = await userSandbox();
    write(source.path, { "d/tool": "text" });
    setXattr(join(source.path, "d/tool"), "security.note", "root's");
    fs.chmodSync(join(source.path, "d/tool"), 0o4755);
    execFileSync("mknod", [join(source.path, "d/device"), "c", "60", "1"]);
    const [original, saved] = [readDisk(source.path), await asUser(() => source.snapshot())];
    const ws = await asUser(() => store.workspaces.create());
    return { store, source, ws, original, saved, result: await asUser(() => ws.revert(saved.id)) };
  }

  test("is reported and carried forward, through forks too", async (context) => {
    const { store, ws, saved, result } = await checkedOut(context);
    const unapplied = [
      { path: "d", area: "files", fields: ["owner"] },
      { path: "d/device", area: "files", fields: ["entry"] },
      { path: "d/tool", area: "files", fields: ["owner", "mode", "xattrs"] },
    ];
    expect(result.unapplied.toSorted((a, b) => (a.path < b.path ? -1 : 1))).toEqual(unapplied);
    await asUser(async () => {
      for (const each of [ws, await ws.fork(), await store.workspaces.create({ from: saved.id })]) {
        expect(readDisk(each.path)["d/tool"]).toMatchObject({ ...USER, mode: 0o755 });
        expect(await each.unapplied()).toEqual(unapplied);
        expect(await summary(each.changes())).toEqual([]);
        expect((await each.snapshot({ rescan: true })).digest).toBe(saved.digest);
      }
    });
  });

  test("is carried forward by the user's copy of root's files", async (context) => {
    const { source, saved } = await checkedOut(context);
    await asUser(async () =>
      expect((await (await source.fork()).snapshot({ rescan: true })).digest).toBe(saved.digest),
    );
  });

  test("stays with an edited file as far as its owner, but not its privileges", async (context) => {
    const { store, ws, original } = await checkedOut(context);
    await asUser(async () => {
      write(ws.path, { "d/tool": "edited", "d/new": "" });
      const saved = await readSnapshot(store, (await ws.snapshot()).id);
      expect(saved["d/tool"]).toMatchObject({ uid: 0, gid: 0, mode: 0o755, content: "edited" });
      expect(saved["d/tool"].xattrs).toEqual({});
      expect(saved["d/new"]).toMatchObject(USER);
      expect(saved["d/device"]).toEqual(original["d/device"]);
    });
  });

  test.for([true, false])("is forgotten with its directory (undo: %s)", async (undo, context) => {
    const { store, ws } = await checkedOut(context);
    await asUser(async () => {
      const other = await store.workspaces.create();
      write(other.path, { "d/other": "text" });
      const plain = await other.snapshot();
      fs.rmSync(join(ws.path, "d"), { recursive: true });
      await ws.revert(plain.id, { undo });
      expect(await ws.unapplied()).toEqual([]);
      expect((await ws.snapshot({ rescan: true })).digest).toBe(plain.digest);
    });
  });
});
