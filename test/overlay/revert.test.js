import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { inChild, inUnprivilegedChild, killedAt } from "../store/child.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { mountsIn, open, summary } from "../support/sandbox.js";
import { faithfulSnapshot, forked, generationsOf, mountOf, sh } from "./support.js";

const TREE = "mkdir -p src/lib docs; echo one > src/a; echo two > src/lib/b; echo doc > docs/c";
const WORK = "echo edited > src/a; rm -r docs; mkdir new; echo unsaved > new/d";

/** A process whose directory is the workspace's. It runs a script when asked, and answers with its output. */
function resident({ path }) {
  const child = spawn("sh", { cwd: path, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await once(child, "close");
  });
  return {
    pid: child.pid,
    async run(script) {
      child.stdin.write(`echo "$(${script})"\n`);
      return String(await once(child.stdout, "data")).trim();
    },
  };
}

test("processes that the host may not inspect do not keep a workspace from getting a new mount", async (context) => {
  const { store, base, ws } = await forked(context, TREE);
  sh(ws.path, WORK);
  const before = generationsOf(store, ws);
  await inUnprivilegedChild(
    store,
    `await (await store.workspaces.get("${ws.id}")).revert("${base.id}"); await store.close();`,
  );
  expect(generationsOf(store, ws)).not.toEqual(before);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
});

test("a stopped workspace gets a new mount, and undo brings its work back", async (context) => {
  const { store, base, ws } = await forked(context, TREE);
  sh(ws.path, `${WORK}; chmod 750 .`);
  const [work, mount, generation] = [readDisk(ws.path), mountOf(ws), generationsOf(store, ws)];
  const { changes } = await ws.revert(base.id);
  expect(changes.map(({ kind, path }) => `${kind} ${path}`)).toEqual([
    "added docs",
    "deleted new",
    "modified src/a",
  ]);
  expect(mountOf(ws)).not.toBe(mount);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
  expect(statSync(ws.path).mode & 0o777).toBe(0o755);

  await store.gc({ cacheBytes: 0 });
  await ws.undo();
  expect(statSync(ws.path).mode & 0o777).toBe(0o750);
  expect(readDisk(ws.path)).toEqual(work);
  await faithfulSnapshot(store, ws);
  await store.close();
  expect(generationsOf(store, ws)).toHaveLength(1);
  expect(generationsOf(store, ws)).not.toEqual(generation);
  expect(mountsIn(ws.path)).toEqual([ws.path]);
});

test("excluded paths are moved to the new mount, not copied", async (context) => {
  const { store, base, ws } = await forked(context, TREE, { exclude: ["cache/", "*.log"], maxFileSize: 100 });
  sh(
    ws.path,
    "mkdir -p src/lib/cache/deep; echo c > src/lib/cache/deep/c; echo l > run.log; seq 999 > src/big; echo e > src/a",
  );
  const kept = ["src/lib/cache/deep/c", "run.log", "src/big"];
  const inodes = () => kept.map((path) => statSync(join(ws.path, path)).ino);
  const [before, mount] = [inodes(), mountOf(ws)];
  await ws.revert(base.id, { touch: false });
  expect(mountOf(ws)).not.toBe(mount);
  expect(inodes()).toEqual(before);
  expect(texts(readDisk(ws.path))).toMatchObject({
    "src/a": "one\n",
    "src/lib/cache/deep/c": "c\n",
    "run.log": "l\n",
  });
  expect((await ws.snapshot()).digest).toBe(base.digest);
  // A path that has been moved once is not moved again.
  sh(ws.path, 'rm run.log; cd /; umount "$1"', ws.path);
  await store.workspaces.get(ws.id);
  expect(readDisk(ws.path)["run.log"]).toBeUndefined();
});

test.for([
  ["a lower directory moved into it", "mkdir -p cache/in; mv docs cache/in", "cache/in/docs/c", "doc\n"],
  ["a lower file moved into it", "mkdir cache; mv src/a cache", "cache/a", "one\n"],
  ["a lower directory that has its name", "mv docs cache", "cache/c", "doc\n"],
  ["a directory above it that the target lacks", "mkdir -p new/cache; echo x > new/cache/x", "new/cache/x", "x\n"],
])("an excluded directory keeps its content, with %s", async ([, script, path, text], context) => {
  const { plain, ws } = await forked(context, TREE, { exclude: ["cache/"] });
  sh(plain.path, "rm -r docs; echo other > src/a");
  const target = await plain.snapshot();
  sh(ws.path, script);
  await ws.revert(target.id);
  expect(texts(readDisk(ws.path))).toEqual({ ...texts(readDisk(plain.path)), [path]: text });
});

test.for(["a run", "a process that no run declares"])(
  "with %s, it is reverted in place, for that to see",
  async (what, context) => {
    const { store, plain, base, ws } = await forked(context, TREE);
    const process = resident(ws);
    if (what === "a run") await ws.start({ pid: process.pid });
    await process.run(WORK);
    const [work, mount] = [readDisk(ws.path), mountOf(ws)];
    await ws.revert(base.id);
    expect(await process.run("cat src/a docs/c; ls")).toBe("one\ndoc\ndocs\nsrc");

    // Lower directories must go, and one of them makes way for a file.
    sh(plain.path, "rm -r src; echo file > src");
    const other = await plain.snapshot();
    await ws.revert(other.id, { undo: false });
    expect(readDisk(ws.path)).toEqual(await readSnapshot(store, other.id));
    expect(await summary(ws.changes())).toEqual([]);
    await ws.undo();
    expect(readDisk(ws.path)).toEqual(work);
    expect(mountOf(ws)).toBe(mount);
  },
);

test("after a long set-up it is reverted in place, until a fork has cached the target", async (context) => {
  const { ws, fork } = await forked(context, TREE);
  sh(ws.path, "for f in $(seq 300); do : > docs/$f; done");
  const [{ id }, saved, mount] = [await ws.snapshot(), readDisk(ws.path), mountOf(ws)];
  for (const isCached of [false, true]) {
    if (isCached) await fork(id);
    sh(ws.path, "echo edited > src/a");
    await ws.revert(id);
    expect([mountOf(ws) !== mount, readDisk(ws.path)]).toEqual([isCached, saved]);
  }
});

test("a mount that turns busy at the last moment is reverted in place, with one undo point", async (context) => {
  const { store, base, ws } = await forked(context, TREE);
  sh(ws.path, WORK);
  const [work, mount] = [readDisk(ws.path), mountOf(ws)];
  let descriptor;
  await ws.revert(base.id, {
    freeze: () => (descriptor = openSync(ws.path, "r")),
    thaw: () => closeSync(descriptor),
  });
  expect(mountOf(ws)).toBe(mount);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
  expect(await ws.undoPoints()).toHaveLength(1);
  await ws.undo();
  expect(readDisk(ws.path)).toEqual(work);
});

test("whichever commit of a swap fails, the old mount is back with all that it had", async (context) => {
  const { store, ws } = await forked(context, TREE, { exclude: ["*.log"] });
  sh(ws.path, `${WORK}; echo log > src/run.log`);
  const work = readDisk(ws.path);
  for (const failpoint of ["restore:journal", "overlay:switch", "restore:finish"]) {
    const setup = `hooks["${failpoint}"] = () => Promise.reject(Object.assign(new Error(), { code: "EIO" }));`;
    expect(
      await inChild(store, 'return ws.revert("base", { touch: false }).catch(({ code }) => code)', { setup }),
    ).toBe("IO");
    expect(readDisk(ws.path)).toEqual(work);
    expect(await ws.undoPoints()).toEqual([]);
    expect(generationsOf(store, ws)).toHaveLength(1);
  }
});

test("a swap that can open nothing after its commit gives its result, and leaves nothing open", async (context) => {
  const { store, ws, base } = await forked(context, TREE);
  sh(ws.path, WORK);
  const setup = `
    const setrlimit = (await import("koffi")).default.load(null).func("int setrlimit(int, void *)");
    const allowDescriptors = (count) => setrlimit(7, BigUint64Array.of(count, 1024n));
    hooks["restore:finish"] = () => allowDescriptors(0n);`;
  const body = `
    const { undoPoint } = await ws.revert("base", { touch: false }).catch(({ details }) => details.result);
    allowDescriptors(1024n);
    await store.close();
    const { existsSync, readdirSync, statSync } = await import("node:fs");
    const open = readdirSync("/proc/self/fd").map((each) => "/proc/self/fd/" + each).filter(existsSync);
    return [typeof undoPoint, open.filter((each) => statSync(each).isDirectory()).length];`;
  expect(await inChild(store, body, { setup })).toEqual(["string", 0]);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
  await store.gc();
  expect(generationsOf(store, ws)).toHaveLength(1);
});

test.for([
  ["umount2", 2],
  ["renameat2", 1],
  ["renameat2", 2],
  ["mount", 1],
  ["unlinkat", 1],
])("after a kill at %s number %i, the next use finishes the revert", async (moment, context) => {
  const { store, ws } = await forked(context, TREE, { exclude: ["*.log"] });
  sh(ws.path, `${WORK}; echo a > a.log; echo b > src/b.log`);
  const work = texts(readDisk(ws.path));
  expect(
    await killedAt(context, moment, store, 'await ws.revert("base", { touch: false }); await store.close()'),
  ).toBe("killed");
  const again = await open(store.path);
  await again.gc();
  const reopened = await again.workspaces.get("main");
  expect(texts(readDisk(ws.path))).toEqual({
    "a.log": "a\n",
    "docs/c": "doc\n",
    "src/a": "one\n",
    "src/b.log": "b\n",
    "src/lib/b": "two\n",
  });
  expect(await summary(reopened.changes())).toEqual([]);
  await reopened.undo();
  expect(texts(readDisk(ws.path))).toEqual(work);
  await again.gc();
  await again.close();
  expect(generationsOf(store, ws)).toHaveLength(1);
  expect(mountsIn(ws.path)).toEqual([ws.path]);
});

test("a reader beside many swaps neither fails nor sees an empty workspace", async (context) => {
  const { store, plain, base, ws } = await forked(context, TREE);
  sh(plain.path, "echo other > src/a");
  const other = await plain.snapshot();
  const reader = await (await open(store.path)).workspaces.get(ws.id);
  let isDone = false;
  const reverting = (async () => {
    for (let round = 0; round < 20; round++) await ws.revert(round % 2 ? base.id : other.id);
  })().finally(() => (isDone = true));
  const seen = new Set();
  while (!isDone) {
    const changes = await summary(reader.changes({ since: base.id }));
    for (const change of changes) seen.add(change);
    await new Promise(setImmediate);
  }
  await reverting;
  expect([...seen].filter((change) => change !== "modified src/a")).toEqual([]);
});
