/** A mount's life: from its making, through reboots and moves, to its end; and where there can be none. */
import { spawnSync } from "node:child_process";
import {
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine, MAIN } from "../cli/run.js";
import { inChild, killedAt } from "../store/child.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { mountCaseFolding, mountImage, mountTmpfs, remount } from "../support/mounts.js";
import { mountsIn, open, refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";
import { faithfulSnapshot, forked, needsOverlay, realRootOnly, sh, unmount } from "./support.js";

const TREE = "mkdir d; echo one > d/a; echo two > b; ln b d/link";
const WORK = "echo edited >> b; rm d/a; mv d e; echo new > c";

test("a mount outlives the process that made it", async (context) => {
  const { store, plain } = await forked(context, TREE);
  const path = await inChild(
    store,
    'return (await store.workspaces.create({ from: "base", driver: "overlay" })).path',
  );
  expect(readDisk(path)).toEqual(readDisk(plain.path));
});

test.for([
  ["get", ({ store, ws }) => store.workspaces.get(ws.id)],
  ["find", ({ store, ws }) => store.workspaces.find(ws.path)],
  ["changes", ({ ws }) => summary(ws.changes())],
  ["snapshot", ({ store, ws }) => faithfulSnapshot(store, ws)],
  ["start", ({ ws }) => ws.start()],
  ["pause", ({ ws }) => ws.pause()],
  ["fork", ({ ws }) => ws.fork()],
])("after a reboot, %s mounts it again with its live layer", async ([, use], context) => {
  const made = await forked(context, TREE);
  sh(made.ws.path, WORK);
  const shown = readDisk(made.ws.path);
  unmount(made.ws);
  expect((await made.store.workspaces.list()).at(-1).mounted).toBe(false);
  await use(made);
  expect(readDisk(made.ws.path)).toEqual(shown);
});

test("an unmounted directory is never taken for the workspace, and what was written in it is not hidden", async (context) => {
  const { store, base, ws } = await forked(context, TREE);
  unmount(ws);
  const reader = await (await open(store.path, { readOnly: true })).workspaces.get(ws.id);
  expect((await refusal(summary(reader.changes()), "WORKSPACE_BUSY")).details.reason).toBe("not-mounted");

  write(ws.path, { stray: "written too early" });
  const calls = [
    () => ws.snapshot(),
    () => ws.revert(base.id),
    () => summary(ws.changes()),
    () => store.workspaces.destroy(ws.id),
  ];
  for (const call of calls) expect((await refusal(call(), "INVALID_ARGUMENT")).message).toContain('"stray"');
  expect((await ws.info()).mounted).toBe(false);
  rmSync(join(ws.path, "stray"));
  expect((await ws.snapshot()).digest).toBe(base.digest);
});

test("a lost upper directory is an error, and a revert is the way out", async (context) => {
  const { store, base, ws } = await forked(context, TREE);
  unmount(ws);
  rmSync(join(store.path, "workspaces", ws.id, "mounts"), { recursive: true });
  expect((await refusal(ws.snapshot(), "IO")).details.reason).toBe("missing-directory");
  await ws.revert(base.id);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
});

test("paths with commas, colons, spaces and backslashes mount, however long", async (context) => {
  needsOverlay(context);
  const root = join(scratch(), "a,b:c d\\e=é", "long".repeat(60), "long".repeat(30));
  const store = await open(join(root, "st,o:re"));
  const ws = await store.workspaces.create({ path: join(root, "w s,upperdir=:"), driver: "overlay" });
  write(ws.path, { kept: "0" });
  for (let depth = 1; depth <= 10; depth++) {
    write(ws.path, { file: `${depth}` });
    const { id } = await ws.snapshot();
    write(ws.path, { file: "unsaved" });
    await ws.revert(id);
  }
  expect(texts(readDisk(ws.path))).toEqual({ file: "10", kept: "0" });
  await store.workspaces.destroy(ws.id, { deleteFiles: true });
  expect(mountsIn(root)).toEqual([]);
});

test("destroy unmounts, and leaves a named directory with its files as a plain one", async (context) => {
  const { root, store, base, ws, fork } = await forked(context, TREE, { exclude: ["c"] });
  sh(ws.path, `${WORK}; chmod 710 .`);
  const shown = readDisk(ws.path);
  await store.workspaces.destroy((await fork(base.id)).id);
  await store.workspaces.destroy((await fork(base.id, { path: join(root, "gone") })).id, { deleteFiles: true });
  await store.workspaces.destroy(ws.id);
  await store.gc({ cacheBytes: 0 });
  expect(mountsIn(root)).toEqual([]);
  expect(readDisk(ws.path)).toEqual(shown);
  expect(statSync(ws.path).mode & 0o777).toBe(0o710);
  expect(readdirSync(root)).toEqual(["main", "overlay", "store"]);
  expect(readdirSync(join(store.path, "workspaces"))).toHaveLength(1);
});

test.for([
  ["pwrite64", 1],
  ["renameat2", 2],
])("a destroy that is killed at %s number %i loses no file", async (moment, context) => {
  const { store, ws } = await forked(context, TREE);
  sh(ws.path, WORK);
  const shown = readDisk(ws.path);
  expect(await killedAt(context, moment, store, 'await store.workspaces.destroy("main")')).toBe("killed");
  await (await open(store.path)).workspaces.find(ws.path);
  expect(readDisk(ws.path)).toEqual(shown);
});

test("a busy mount refuses destroy, and stays as it is", async (context) => {
  const { store, ws } = await forked(context, TREE);
  const descriptor = openSync(join(ws.path, "b"), "r");
  for (const options of [{}, { deleteFiles: true, discard: true }]) {
    const error = await refusal(store.workspaces.destroy(ws.id, options), "WORKSPACE_BUSY");
    expect(error).toMatchObject({ retryable: true, details: { reason: "mount-busy", path: ws.path } });
  }
  closeSync(descriptor);
  await faithfulSnapshot(store, ws);
  await store.workspaces.destroy(ws.id, { deleteFiles: true });
});

test("it follows a directory above it that is renamed, and moves to another path", async (context) => {
  const { root, store, base, fork } = await forked(context, TREE);
  const ws = await fork(base.id, { path: join(root, "old/ws") });
  sh(ws.path, WORK);
  const shown = readDisk(ws.path);
  renameSync(join(root, "old"), join(root, "new"));
  await refusal(ws.snapshot(), "IO");
  await ws.update({ path: join(root, "new/ws") });
  write(root, { "taken/file": "" });
  await refusal(ws.update({ path: join(root, "taken") }), "INVALID_ARGUMENT");
  mkdirSync(join(root, "third"));
  await ws.update({ path: join(root, "third") });
  expect(readDisk(join(root, "third"))).toEqual(shown);
  expect(mountsIn(join(root, "new"))).toEqual([]);
  await faithfulSnapshot(store, ws);
});

test("a directory with files is adopted as the live layer, even across a kill", async (context) => {
  const { root, store } = await forked(context, "");
  for (const name of ["whole", "killed"]) {
    const path = join(root, name);
    mkdirSync(path);
    sh(path, TREE);
    const shown = readDisk(path);
    const options = { name, path, driver: "overlay" };
    if (name === "whole") await store.workspaces.create(options);
    else
      expect(
        await killedAt(
          context,
          ["renameat2", 2],
          store,
          `await store.workspaces.create(${JSON.stringify(options)})`,
        ),
      ).toBe("killed");
    await faithfulSnapshot(store, await store.workspaces.get(name));
    expect(readDisk(path)).toEqual(shown);
    expect(mountsIn(path)).toEqual([path]);
  }
});

test("an adoption that fails gives the files back", async (context) => {
  const { root, store } = await forked(context, "");
  const path = join(root, "project");
  mkdirSync(path);
  sh(path, TREE);
  const shown = readDisk(path);
  const setup = `hooks["create:finish"] = () => Promise.reject(new Error());`;
  const body = `return store.workspaces.create({ path: ${JSON.stringify(path)}, driver: "overlay" }).catch(({ code }) => code)`;
  expect(await inChild(store, body, { setup })).toBe("IO");
  expect(mountsIn(path)).toEqual([]);
  expect(readDisk(path)).toEqual(shown);

  const apart = mountTmpfs(context);
  write(apart, { file: "text" });
  const error = await refusal(store.workspaces.create({ path: apart, driver: "overlay" }), "UNSUPPORTED");
  expect(error.details.reason).toBe("cannot-adopt");
  expect(texts(readDisk(apart))).toEqual({ file: "text" });
});

test("the mount is as nosuid, nodev and noexec as the filesystem that it is on", async (context) => {
  const { base, fork } = await forked(context, TREE);
  const guarded = mountTmpfs(context);
  remount(guarded, "nosuid,nodev,noexec");
  const made = await fork(base.id, { path: join(guarded, "made") });
  const moved = await fork(base.id);
  mkdirSync(join(guarded, "moved"));
  await moved.update({ path: join(guarded, "moved") });
  const table = readFileSync("/proc/self/mountinfo", "utf8");
  for (const { path } of [made, moved]) expect(table).toContain(` ${path} rw,nosuid,nodev,noexec`);
});

test("a workspace is never mounted twice, and follows a revert made in another namespace", async (context) => {
  const { root, store, base, ws } = await forked(context, TREE);
  const elsewhere = (script) =>
    spawnSync(
      "unshare",
      [
        "-m",
        "sh",
        "-c",
        `${script} "$1" "$2" --store "$3" -w main revert base`,
        ws.path,
        process.execPath,
        MAIN,
        store.path,
      ],
      { cwd: root, encoding: "utf8" },
    );
  sh(ws.path, WORK);
  expect(elsewhere('umount "$0" &&')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("mounted elsewhere"),
  });
  expect(elsewhere("")).toMatchObject({ status: 0 });
  expect((await faithfulSnapshot(store, ws)).digest).toBe(base.digest);
  expect(mountsIn(ws.path)).toEqual([ws.path]);
});

test("without the right to mount it is unsupported, and nothing is made", async () => {
  const { root, store } = await userSandbox();
  const error = await asUser(() =>
    refusal(store.workspaces.create({ path: join(root, "ws"), driver: "overlay" }), "UNSUPPORTED"),
  );
  expect(error.details.reason).toBe(process.platform === "linux" ? "not-permitted" : "platform");
  expect(existsSync(join(root, "ws"))).toBe(false);
});

test.for(["an overlay", "exFAT"])("a store on %s is unsupported, and no mount is left", async (kind, context) => {
  realRootOnly(context);
  const below = kind === "exFAT" ? mountCaseFolding(context) : (await forked(context, "")).ws.path;
  const store = await open(join(below, "store"));
  const error = await refusal(store.workspaces.create({ driver: "overlay" }), "UNSUPPORTED");
  expect(error.details.reason).toBe("filesystem");
  expect(mountsIn(store.path)).toEqual([]);
  expect(await store.workspaces.list()).toEqual([]);
  await store.close();
});

test.for(["ext4", "xfs"])(
  "on %s, a full disk fails a fork and a mount cleanly, and a revert makes room",
  async (type, context) => {
    realRootOnly(context);
    const disk = mountImage(context, type, type === "ext4" ? ["-m", "0"] : []);
    const { ws: plain } = await sandbox();
    const store = await open(join(disk, "store"));
    const ws = await store.workspaces.create({ path: join(plain.path, "ws"), driver: "overlay" });
    sh(ws.path, "head -c 3000000 /dev/zero | tr '\\0' x > large");
    const { id } = await ws.snapshot();
    sh(ws.path, "echo unsaved > file; echo more >> large");
    const shown = readDisk(ws.path);
    const fill = (spare) =>
      sh(disk, `fallocate -l ${spare} spare; cat /dev/zero > filler 2> /dev/null || sync -f .; rm spare`);

    fill("1M");
    expect((await refusal(store.workspaces.create({ from: id, driver: "overlay" }), "IO")).message).toContain(
      "no space",
    );
    expect(mountsIn(store.path)).toEqual([]);
    expect(readDisk(ws.path)).toEqual(shown);

    await ws.revert(id);
    expect(readDisk(ws.path)).toEqual(await readSnapshot(store, id));
    sh(disk, "rm filler");
    await ws.undo();
    expect(readDisk(ws.path)).toEqual(shown);
    await ws.revert(id);
    await store.workspaces.destroy(ws.id, { deleteFiles: true });
    await store.close();
  },
);

test("the command line makes, shows and collects overlays", async (context) => {
  const { root, store, ws } = await forked(context, TREE);
  const varve = commandLine(root);
  expect(varve.json("fork", "base", "--to", "worker", "--driver", "overlay")).toMatchObject({ mounted: true });
  expect(varve.ok("workspace", "show", "worker")).toMatch(/Driver:? +overlay/);
  expect(varve.ok("du", "-s")).toMatch(/Cached layers:? +12(\.0)? KiB/);
  expect(varve.fails(2, "-w", "worker", "fork", "--to", "copy", "--driver", "directory")).toContain("needs a REF");

  write(root, { "project/file": "text" });
  const made = varve.in(join(root, "project")).run("init", "--driver", "overlay");
  expect(made).toMatchObject({ status: 0, stderr: expect.stringContaining("A mount now covers this directory") });
  expect(varve.in(join(root, "project")).ok("status")).toContain("file");

  for (const name of ["worker", "project", ws.id]) await store.workspaces.destroy(name);
  expect(varve.ok("gc", "--cache-bytes", "0")).toContain("1 cached layer evicted");
});
