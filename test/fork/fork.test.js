import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { ACL, MiB, manyFiles, nextTick } from "../capture/specimens.js";
import { inChild, killedAt } from "../store/child.js";
import { noise } from "../support/bytes.js";
import { readDisk, readInodes, readSnapshot, setXattr, texts } from "../support/disk.js";
import { mountImage, mountTmpfs } from "../support/mounts.js";
import { DRIVER, directoryOnly, refusal, sandbox, summary, write } from "../support/sandbox.js";

const SETTINGS = { exclude: [".env"], maxFileSize: 1000, config: { image: "base" } };

describe("a workspace from a snapshot", () => {
  test("has its files, state, config and excludes, and is independent", async () => {
    const { store, ws } = await sandbox(
      { a: "saved", ".env": "key", rules: "*.log" },
      { ...SETTINGS, ignoreFile: "rules" },
    );
    write(ws.statePath, { memory: "saved" });
    const { id } = await ws.snapshot();
    await store.templates.set("golden", id);
    const [one, two] = [
      await store.workspaces.create({ from: "golden" }),
      await store.workspaces.create({ from: id }),
    ];
    expect(await one.info()).toMatchObject({
      ...SETTINGS,
      exclude: ["*.log", ".env"],
      active: id,
      origin: id,
      default: null,
    });

    write(one.path, { a: "one" });
    write(one.statePath, { memory: "one" });
    expect((await one.snapshot()).parent).toBe(id);
    expect(texts(readDisk(two.path))).toEqual({ a: "saved", rules: "*.log" });
    expect(readDisk(two.statePath)).toEqual(readDisk(ws.statePath));
    expect(await summary(ws.changes())).toEqual([]);
  });

  test("gets state only if its compat fits", async () => {
    const { store, ws } = await sandbox({ a: "saved" }, { compat: { golden: "1" } });
    write(ws.statePath, { memory: "saved" });
    const from = (await ws.snapshot()).id;
    await refusal(store.workspaces.create({ from }), "SNAPSHOT_NOT_RESTORABLE");
    const bare = await store.workspaces.create({ from, state: false });
    expect([readDisk(bare.path), readDisk(bare.statePath)]).toEqual([readDisk(ws.path), {}]);
    const whole = await store.workspaces.create({ from, compat: { golden: "1" } });
    expect(readDisk(whole.statePath)).toEqual(readDisk(ws.statePath));
  });
});

describe("a copy of a workspace", () => {
  test("keeps the other names of a file linked when its first name is deleted during the copy", async (context) => {
    directoryOnly(context);
    const { ws } = await sandbox({ a: "shared" });
    for (const name of ["b", "c"]) fs.linkSync(join(ws.path, "a"), join(ws.path, name));
    await nextTick(dirname(ws.path));
    const fork = await ws.fork({
      onProgress: ({ phase }) => phase === "scan" && fs.rmSync(join(ws.path, "a"), { force: true }),
    });
    expect(texts(readDisk(fork.path))).toEqual({ b: "shared", c: "shared" });
    expect(fs.statSync(join(fork.path, "b")).ino).toBe(fs.statSync(join(fork.path, "c")).ino);
  });

  test("has all files as they are now, but no state, no default and no new snapshot", async () => {
    const { store, ws } = await sandbox({ a: "saved", "d/b": "saved" }, SETTINGS);
    const { id } = await ws.snapshot();
    await ws.setDefault(id);
    write(ws.path, { a: "unsaved", ".env": "key", large: noise(2000, 1) });
    write(ws.statePath, { memory: "unsaved" });
    await ws.start();
    const look = async () => [readInodes(ws.path), await ws.info(), await store.snapshots.list()];
    const before = await look();

    const copy = await ws.fork({ name: "copy", labels: { role: "worker" } });
    expect([readDisk(copy.path), readDisk(copy.statePath)]).toEqual([readDisk(ws.path), {}]);
    expect(await copy.info()).toMatchObject({
      ...SETTINGS,
      active: id,
      origin: id,
      default: null,
      status: "stopped",
    });
    expect(await summary(copy.changes())).toEqual(["modified a"]);
    write(copy.path, { "d/b": "the copy's" });
    expect(await look()).toEqual(before);
  });

  test("is read between freeze and thaw", async () => {
    const { ws } = await sandbox();
    const hook = (a) => () => write(ws.path, { a });
    const copy = await ws.fork({ freeze: hook("frozen"), thaw: hook("thawed") });
    expect([texts(readDisk(copy.path)), texts(readDisk(ws.path))]).toEqual([{ a: "frozen" }, { a: "thawed" }]);
  });

  test.for([
    ["a file came and went", (d) => write(d, { temporary: "text" }), (d) => fs.rmSync(join(d, "temporary"))],
    ["a directory went and came", (d) => fs.rmdirSync(join(d, "empty")), (d) => fs.mkdirSync(join(d, "empty"))],
    ["a file was rewritten", () => {}, (d) => write(d, { a: "later" })],
  ])("knows what it holds, although meanwhile %s in the source", async ([, before, during]) => {
    const { root, store, ws } = await sandbox({ "d/a": "saved", "d/empty/": "" });
    await nextTick(root);
    await ws.snapshot();
    before(join(ws.path, "d"));
    let calls = 0;
    const onProgress = ({ phase }) => phase === "write" && calls++ === 0 && during(join(ws.path, "d"));
    const copy = await ws.fork({ onProgress });
    expect(await readSnapshot(store, (await copy.snapshot()).id)).toEqual(readDisk(copy.path));
  });

  test("shares blocks with its source on XFS, and not writes", async (context) => {
    const mount = mountImage(context, "xfs", ["-m", "reflink=1"]);
    const files = { ...manyFiles(10), large: noise(16 * MiB + 1, 1) };
    const { ws } = await sandbox(files, { path: join(mount, "ws") });
    const original = readDisk(ws.path);
    const freeBytes = () => fs.statfsSync(mount).bfree * fs.statfsSync(mount).bsize;
    const before = freeBytes();

    const copy = await ws.fork({ path: join(mount, "copy") });
    expect(before - freeBytes()).toBeLessThan(4 * MiB);
    expect([readDisk(copy.path), readDisk((await ws.fork()).path)]).toEqual([original, original]);
    fs.writeFileSync(join(copy.path, "large"), "edited", { flag: "r+" });
    expect(readDisk(ws.path)).toEqual(original);
  });
});

describe.for([
  ["from a snapshot", (store, _, path) => store.workspaces.create({ from: "saved", path })],
  ["as a copy", (_, ws, path) => ws.fork({ path })],
])("a fork %s", ([, fork]) => {
  async function source() {
    const box = await sandbox({ a: "saved", "d/b": "saved" });
    await box.ws.snapshot({ name: "saved" });
    return box;
  }

  test("fills an empty directory in place, without inheriting its ACL or group", async () => {
    const { root, store, ws } = await source();
    const path = join(root, "target");
    fs.mkdirSync(path);
    fs.chmodSync(path, 0o2750);
    setXattr(path, "system.posix_acl_default", ACL);
    const { ino, mode } = fs.statSync(path);
    await fork(store, ws, path);
    expect(readDisk(path)).toEqual(readDisk(ws.path));
    expect(fs.statSync(path)).toMatchObject(DRIVER === "directory" ? { ino, mode } : { mode });
  });

  test("fills a mount point", async (context) => {
    const { store, ws } = await source();
    expect(readDisk((await fork(store, ws, mountTmpfs(context))).path)).toEqual(readDisk(ws.path));
  });

  test.for([
    ["taken", "not-empty"],
    ["taken/file", "not-a-directory"],
    ["taken/file/below", "not-a-directory"],
    ["main/inner", "nested-workspace"],
    ["store/inner", "inside-store"],
  ])("to %s is refused, and changes nothing", async ([path, reason]) => {
    const { root, store, ws } = await source();
    write(root, { "taken/file": "theirs" });
    const before = Object.keys(readInodes(root));
    expect((await refusal(fork(store, ws, join(root, path)), "INVALID_ARGUMENT")).details.reason).toBe(reason);
    expect(Object.keys(readInodes(root))).toEqual(before);
    expect(await store.workspaces.list()).toHaveLength(1);
  });
});

describe("a fork that is killed", () => {
  test.for(['store.workspaces.create({ from: "saved", ...options })', "ws.fork(options)"])(
    "in the middle of %s has not happened, and its name and path are free",
    async (call) => {
      const { root, store, ws } = await sandbox({ a: "saved" });
      await ws.snapshot({ name: "saved" });
      const target = { name: "worker", path: join(root, "worker") };
      const body = `
        const options = { ...${JSON.stringify(target)}, onProgress: ({ phase }) => phase === "write" && die() };
        await ${call};`;
      expect(await inChild(store, body)).toBe("killed");
      expect(fs.existsSync(target.path)).toBe(false);
      await refusal(store.workspaces.get("worker"), "WORKSPACE_NOT_FOUND");

      expect(readDisk((await ws.fork(target)).path)).toEqual(readDisk(ws.path));
      expect(fs.readdirSync(root).sort()).toEqual(["main", "store", "worker"]);
      expect(fs.readdirSync(join(store.path, "workspaces"))).toHaveLength(2);
    },
  );

  test("while it moves in is finished by its next use, and keeps what was written since", async (context) => {
    directoryOnly(context);
    const { root, store, ws } = await sandbox({ a: "saved", b: "saved", "c/d": "saved" });
    await ws.snapshot();
    const path = join(root, "worker");
    fs.mkdirSync(path);
    const body = `await ws.fork(${JSON.stringify({ name: "worker", path })});`;
    expect(await killedAt(context, ["renameat2", 2], store, body)).toBe("killed");
    write(path, { a: "since", b: "since", fresh: "since" });

    const worker = await store.workspaces.get("worker");
    expect(await summary(worker.changes())).toEqual(["modified a", "modified b", "added fresh"]);
    expect(texts(readDisk(path))).toEqual({ a: "since", b: "since", "c/d": "saved", fresh: "since" });
  });
});
