import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { open, refusal } from "../support/sandbox.js";
import { cachedLayers, forked, realRootOnly, sh, unmount } from "./support.js";

const TREE = "mkdir -p src docs; echo one > src/a; echo two > src/b; echo doc > docs/c";

test("a directory on another filesystem with the upper directory's inode number is not the mount", async (context) => {
  const { root } = await forked(context, TREE);
  sh(root, "mkdir one two; mount -t tmpfs none one; mount -t tmpfs none two");
  const small = await open(join(root, "one/store"));
  // Each tmpfs counts its inodes from 1.
  sh(root, "mkdir $(seq -f two/%g 200)");
  const worker = await small.workspaces.create({ driver: "overlay", path: join(root, "two/first") });
  sh(worker.path, TREE);
  await worker.snapshot();
  const { ino } = fs.statSync(worker.path);
  const twin = fs
    .readdirSync(join(root, "two"))
    .find((n) => n !== "first" && fs.statSync(join(root, "two", n)).ino === ino);
  unmount(worker);
  sh(root, `rmdir two/first; mv two/${twin} two/first`);
  const saved = await worker.snapshot();
  expect(Object.keys(await readSnapshot(small, saved.id))).toContain("src/a");
});

test.for(["directory", "overlay"])(
  "a revert leaves the privileges of a file that does not differ: %s",
  async (driver, context) => {
    const { root, store, base } = await forked(context, `${TREE}; echo su > su; chmod 4755 su`);
    await exportImage(store, base.id, join(root, "image"));
    const other = await open(join(root, "other"));
    await importImage(other, join(root, "image"));
    const ws = await other.workspaces.create({ from: base.id, driver });
    sh(ws.path, "echo mine > mine; chmod 4755 mine");
    const saved = await ws.snapshot();
    sh(ws.path, "echo x > x");
    const { unapplied } = await ws.revert(saved.id);
    expect([unapplied, readDisk(ws.path).mine.mode]).toEqual([[], 0o4755]);
  },
);

test("an xattr of overlayfs that a program set through the mount outlasts a revert", async (context) => {
  realRootOnly(context);
  const { ws } = await forked(context, TREE);
  setXattr(join(ws.path, "src"), "trusted.overlay.opaque", "y");
  const saved = await ws.snapshot();
  const shown = readDisk(ws.path);
  sh(ws.path, "echo x > x");
  const { unapplied } = await ws.revert(saved.id);
  expect([unapplied, readDisk(ws.path).src.xattrs]).toEqual([[], shown.src.xattrs]);
});

test.for(["directory", "overlay"])(
  "one whose parent directory is gone can be destroyed: %s",
  async (driver, context) => {
    const { root, store, base, fork } = await forked(context, TREE);
    const ws = await fork(base.id, { driver, path: join(root, "tmp/job/ws") });
    if (driver === "overlay") unmount(ws);
    sh(root, "rm -r tmp");
    await store.workspaces.destroy(ws.id, { discard: true });
  },
);

test.for(["directory", "overlay"])("a directory that stays keeps its own xattrs: %s", async (driver, context) => {
  const { store, ws } = await forked(context, TREE, { driver });
  setXattr(ws.path, "user.note", "mine");
  await store.workspaces.destroy(ws.id);
  expect(Object.keys(readDisk(join(ws.path, "..")).overlay.xattrs)).toEqual(["user.note"]);
});

test("rescan looks at everything, and so sees a damaged cache", async (context) => {
  const { store, ws } = await forked(context, TREE);
  const [{ key }] = cachedLayers(store);
  sh(store.path, `echo bad > layers/${key}/files/src/a`);
  const saved = await ws.snapshot({ rescan: true });
  expect(texts(await readSnapshot(store, saved.id))["src/a"]).toBe("bad\n");
});

test("a thorough gc takes a removed secret from under the layers that rest on it", async (context) => {
  const { store, plain, base, ws, fork } = await forked(context, `${TREE}; echo hunter2 > secret`);
  sh(ws.path, "rm secret");
  const clean = await ws.snapshot();
  for (const { id } of [await fork(clean.id), ws, plain]) await store.workspaces.destroy(id, { deleteFiles: true });
  await store.snapshots.remove(base.id);
  expect((await store.gc()).layersEvicted).toBe(0);
  await store.gc({ thorough: true });
  expect(cachedLayers(store)).toEqual([]);
});

test.for(["mknod d/gone c 0 0", "setfattr -n trusted.overlay.opaque -v y d"])(
  "a directory is not adopted after %s",
  async (script, context) => {
    const { root, store } = await forked(context, "");
    const path = join(root, "old");
    sh(root, `mkdir -p old/d; cd old; ${script}`);
    const before = readDisk(path);
    const error = await refusal(store.workspaces.create({ driver: "overlay", path }), "UNSUPPORTED");
    expect(error.details.reason).toBe("cannot-adopt");
    expect(readDisk(path)).toEqual(before);
  },
);

test("a cache on a filesystem of its own is refused", async (context) => {
  const { root } = await forked(context, "");
  const store = await open(join(root, "second"));
  sh(store.path, "mkdir layers; mount -t tmpfs none layers");
  expect((await refusal(store.workspaces.create({ driver: "overlay" }), "UNSUPPORTED")).details.reason).toBe(
    "filesystem",
  );
});

test.for([255, 256])("renamesDirectories says whether a path of %i bytes can be moved", async (length, context) => {
  const path = `a/${"d".repeat(length - 2)}`;
  const { ws } = await forked(context, `mkdir -p ${path} b`);
  const moved = await fs.promises.rename(join(ws.path, path), join(ws.path, "b/moved")).then(
    () => true,
    ({ code }) => code !== "EXDEV",
  );
  expect((await ws.info()).capabilities.renamesDirectories).toBe(moved);
});
