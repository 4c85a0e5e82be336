/** Overlays beside other writers, mounts and collectors. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { openStoreOver } from "../../dist/store.js";
import { plainDisk } from "../store/plain-disk.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { open, refusal } from "../support/sandbox.js";
import { forked, sh, unmount } from "./support.js";

const TREE = "mkdir -p src docs; echo one > src/a; echo two > src/b; echo doc > docs/c";

test("gc spares the base of a layer that it has evicted and a fork has built again", async (context) => {
  const { store, plain, base, ws, fork } = await forked(context, TREE);
  const use = async (ref) => store.workspaces.destroy((await fork(ref)).id);
  sh(plain.path, "echo new > src/new");
  const child = await plain.snapshot();
  await use(child.id);
  sh(plain.path, "rm -r src docs; echo other > other");
  await use((await plain.snapshot()).id);
  await use(base.id);
  await store.workspaces.destroy(ws.id, { deleteFiles: true });

  // In the order of use: child, other, base. The fork comes while gc is at the second.
  const disk = plainDisk();
  const { rename } = disk;
  let evictions = 0;
  let late;
  disk.rename = async (from, to) => {
    if (to.includes("/layers/") && ++evictions === 2) late = await fork(child.id);
    return rename(from, to);
  };
  const collector = await openStoreOver({ disk }, store.path, {});
  onTestFinished(() => collector.close());
  await collector.gc({ cacheBytes: 0 });
  expect(texts(readDisk(late.path))).toEqual(texts(await readSnapshot(store, child.id)));
});

test.for(["directory", "overlay"])(
  "what is written while a revert stages is not lost: %s",
  async (driver, context) => {
    const { plain, ws } = await forked(context, TREE, { driver, exclude: [".env"] });
    sh(plain.path, "echo changed > src/a");
    const target = await plain.snapshot();
    let written = false;
    await ws.revert(target.id, {
      onProgress({ phase }) {
        if (written || phase !== "write") return;
        written = true;
        sh(ws.path, "echo precious > notes; echo secret > .env");
      },
    });
    expect(written).toBe(true);
    const after = texts(readDisk(ws.path));
    await ws.undo();
    expect({ ...after, ...texts(readDisk(ws.path)) }).toMatchObject({ notes: "precious\n", ".env": "secret\n" });
  },
);

test("a file that the mount hides plays no part in a swap", async (context) => {
  const { root, store, base, fork } = await forked(context, TREE);
  sh(root, "mkdir here");
  const cwd = fs.openSync(join(root, "here"), "r");
  const ws = await fork(base.id, { path: join(root, "here") });
  fs.writeFileSync(`/proc/self/fd/${cwd}/docs`, "hidden");
  fs.closeSync(cwd);
  sh(ws.path, "echo edited > src/a");
  await ws.revert(base.id);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
  unmount(ws);
  expect(texts(readDisk(ws.path))).toEqual({ docs: "hidden" });
});

test("a bind mount of the workspace sees a revert, and what is written there is kept", async (context) => {
  const { root, base, ws } = await forked(context, TREE);
  sh(root, "mkdir jail; mount --bind overlay jail; echo edited > jail/src/a");
  await ws.revert(base.id);
  sh(root, "echo later > jail/later");
  expect(texts(readDisk(ws.path))).toMatchObject({ later: "later\n" });
});

test("an unrelated mount namespace does not cost a workspace its mount", async (context) => {
  const { root, ws } = await forked(context, TREE);
  const other = spawn("unshare", ["-m", "sh", "-c", "echo; exec cat"], { cwd: "/" });
  onTestFinished(async () => {
    other.kill();
    await once(other, "close");
  });
  await once(other.stdout, "data");
  sh(root, "mkdir moved");
  await ws.update({ path: join(root, "moved") });
  expect(await ws.info()).toMatchObject({ mounted: true });
});

test("every get() after a reboot resolves to a workspace that is mounted", async (context) => {
  const { store, ws } = await forked(context, TREE);
  unmount(ws);
  const other = await open(store.path);
  const names = (each) => each.workspaces.get("main").then(({ path }) => fs.readdirSync(path).sort());
  expect(await Promise.all([store, store, other].map(names))).toEqual(Array(3).fill(["docs", "src"]));
});

test("destroy does not delete, unasked, what a shell wrote under the mount", async (context) => {
  const { root, store, base, fork } = await forked(context, TREE);
  sh(root, "mkdir here");
  // As a shell does that stands in the directory.
  const cwd = fs.openSync(join(root, "here"), "r");
  const ws = await fork(base.id, { path: join(root, "here") });
  fs.writeFileSync(`/proc/self/fd/${cwd}/work`, "unsaved");
  fs.closeSync(cwd);
  const error = await refusal(store.workspaces.destroy(ws.id, { deleteFiles: true }), "INVALID_ARGUMENT");
  expect(error.message).toContain('"work"');
  expect(texts(readDisk(ws.path))).toEqual({ work: "unsaved" });
});
