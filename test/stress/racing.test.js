/** Code in a sandbox may be running, and may be hostile. It must not lead the host outside the workspace. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { VarveError } from "varve";
import { describe, expect, onTestFinished, test } from "vitest";
import { readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { needs, needsRoot } from "../support/needs.js";
import { host, until } from "../support/processes.js";
import { collect, directoryOnly, sandbox, write } from "../support/sandbox.js";
import { USER } from "../support/user.js";
import { canary } from "./canary.js";

const RACER = fileURLToPath(new URL("racer.js", import.meta.url));
/** A first name, a last name and a middle name of a path are each opened in another way. */
const SWAPPED = ["top", "still/deep", "still/more/deeper"];
const ROUNDS = 10;

function filesOf(version) {
  const names = ["a", "b", `only-${version}`, "sub/a", "sub/b", `sub/sub-${version}/a`];
  return Object.fromEntries(names.map((name) => [name, `${version} ${name}`]));
}

/** Two snapshots that differ in every way below each swapped directory, and a canary that has the names of both. */
async function stage() {
  const { store, ws, root } = await sandbox({ untouched: "text" });
  const versions = [];
  for (const [index, version] of ["one", "two"].entries()) {
    for (const path of SWAPPED.map((each) => join(ws.path, each))) {
      fs.rmSync(path, { recursive: true, force: true });
      write(path, filesOf(version));
      fs.linkSync(join(path, "a"), join(path, "sub/linked"));
      fs.symlinkSync(version, join(path, "link"));
      for (const directory of [path, join(path, "sub")]) {
        fs.chmodSync(directory, [0o750, 0o777][index]);
        setXattr(directory, "user.version", version);
      }
    }
    versions.push({ id: (await ws.snapshot()).id, disk: readDisk(ws.path) });
  }
  const names = Object.keys({ ...filesOf("one"), ...filesOf("two"), ...filesOf("secret") });
  return { store, ws, root, versions, outside: canary(Object.fromEntries(names.map((name) => [name, "secret"]))) };
}

/** Runs `work` while another process swaps `paths`, which are relative to `cwd`, for symlinks to the canary. */
async function racing(outside, cwd, paths, work) {
  const racer = spawn(process.execPath, [RACER, outside.path, ...paths], { cwd, stdio: ["ignore", "pipe", 2] });
  const exited = once(racer, "exit");
  try {
    await once(racer.stdout, "data");
    return await work();
  } finally {
    racer.kill();
    expect(await exited).toEqual([null, "SIGTERM"]);
  }
}

/** A call whose paths change under it may fail, but only as any call does. */
async function mayFail(call) {
  await call.catch((error) => {
    if (!(error instanceof VarveError && error.code === "IO")) throw error;
  });
}

function expectNoSecret(reading) {
  expect(JSON.stringify(reading)).not.toContain("secret");
}

describe("while directories are swapped for symlinks", () => {
  test.for([
    ["reads", (path) => fs.lstatSync(path).isDirectory() && fs.readFileSync(join(path, "a"))],
    ["writes", (path) => fs.lstatSync(path).isDirectory() && fs.chmodSync(join(path, "sub"), 0o700)],
  ])("a program that checks a path and then %s it does touch the canary", async ([, naive]) => {
    const { ws, outside } = await stage();
    const isCaught = () => {
      for (let attempt = 0; attempt < 1000; attempt++) naive(join(ws.path, "top"));
      return outside.touches().length > 0;
    };
    expect(await racing(outside, ws.path, ["top"], () => until(isCaught))).toBe(true);
  });

  test("a scan reads nothing outside", async () => {
    const { store, ws, outside } = await stage();
    const kinds = new Set();
    await racing(outside, ws.path, SWAPPED, async () => {
      for (let round = 0; round < ROUNDS || !kinds.has("directory") || !kinds.has("symlink"); round++) {
        const saved = await readSnapshot(store, (await ws.snapshot({ rescan: round % 2 === 0 })).id);
        kinds.add(saved.top?.type);
        expectNoSecret([saved, await collect(ws.changes()), await ws.resolve("top/only-secret")]);
      }
    });
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
    expect(outside.touches()).toEqual([]);
  });

  test("revert, undo and cleanup write nothing outside, and work once it is quiet", async () => {
    const { ws, versions, outside } = await stage();
    await racing(outside, ws.path, SWAPPED, async () => {
      for (let round = 0; round < ROUNDS; round++) {
        for (const { id } of versions) await mayFail(ws.revert(id));
        await mayFail(ws.revert(versions[0].id, { paths: SWAPPED.map((path) => `${path}/sub`) }));
        for (const { id } of (await ws.undoPoints()).slice(0, 1)) await mayFail(ws.undo({ id }));
        await mayFail(ws.cleanup({ to: round % 3 === 0 ? "default" : "active" }));
      }
    });
    await ws.revert(versions[0].id);
    expect(readDisk(ws.path)).toEqual(versions[0].disk);
    expect(outside.touches()).toEqual([]);
  });

  test("a fork copies nothing from outside", async () => {
    const { ws, outside } = await stage();
    await racing(outside, ws.path, SWAPPED, async () => {
      for (let round = 0; round < ROUNDS; round++) {
        const copy = readDisk((await ws.fork()).path);
        expect(copy.untouched.content).toBe("text");
        expectNoSecret(copy);
      }
    });
    expect(outside.touches()).toEqual([]);
  });

  test("destroy deletes nothing outside", async (context) => {
    // A mount in which a process works is not destroyed at all.
    directoryOnly(context);
    const { store, root, versions, outside } = await stage();
    for (let round = 0; round < ROUNDS; round++) {
      const path = round % 2 === 0 ? join(root, `fork-${round}`) : undefined;
      const ws = await store.workspaces.create({ from: versions[0].id, path });
      await racing(outside, ws.path, SWAPPED, () =>
        mayFail(store.workspaces.destroy(ws.id, { deleteFiles: true, discard: true })),
      );
      expect(fs.existsSync(ws.path) && path).toBeFalsy();
    }
    await store.gc();
    expect((await store.workspaces.list()).map(({ name }) => name)).toEqual(["main"]);
    expect(outside.touches()).toEqual([]);
  });
});

describe("a revert's staging directory", () => {
  const stagingOf = (ws) => join(ws.path, `.varve-staging-${ws.id}`);

  /** Reverts in another process, which stands still for `meddle` right after its first mkdir. */
  async function revertMeddled(context, { store }, id, { isDue, meddle }) {
    needs(context, spawnSync("strace", ["true"]).status === 0, "strace, and leave to use it");
    const other = await host(store.path, { threads: 0 });
    const inject = ["-e", "trace=?mkdir,mkdirat", "-e", "inject=?mkdir,mkdirat:signal=STOP:when=1"];
    const strace = spawn("strace", ["-o", "/dev/null", ...inject, "-p", other.pid]);
    onTestFinished(() => void strace.kill());
    await once(strace.stderr, "data");
    const revert = other.run(async ({ store }, id) => (await store.workspaces.get("main")).revert(id), id);
    await until(isDue);
    meddle();
    other.proceed();
    return revert;
  }

  test.for([
    ["one of the sandbox's", (path) => fs.chownSync(path, USER.uid, USER.gid)],
    ["one of the host's that is in use", (path) => write(path, { "held/by the sandbox": "" })],
  ])("is not used if it was replaced by %s", async ([, prepare], context) => {
    needsRoot(context);
    directoryOnly(context);
    const box = await sandbox({ file: "saved" });
    const { ws } = box;
    const { id } = await ws.snapshot();
    write(ws.path, { file: "work" });
    const revert = revertMeddled(context, box, id, {
      isDue: () => fs.existsSync(stagingOf(ws)),
      meddle() {
        fs.rmdirSync(stagingOf(ws));
        fs.mkdirSync(stagingOf(ws));
        prepare(stagingOf(ws));
      },
    });
    await expect(revert).rejects.toMatchObject({ code: "IO", retryable: true });
    expect(readDisk(ws.path).file.content).toBe("work");
    await ws.revert(id);
    expect(readDisk(ws.path)).toEqual(await readSnapshot(box.store, id));
  });

  test.for([
    ["a file", (path) => fs.writeFileSync(path, "squatter")],
    ["a symlink", (path, outside) => fs.symlinkSync(outside.path, path)],
    ["a dangling symlink", (path) => fs.symlinkSync("nowhere", path)],
  ])("cannot be blocked for good by %s of its name", async ([, squat]) => {
    const { ws } = await sandbox({ file: "clean" });
    const outside = canary({ file: "secret" });
    await ws.setDefault((await ws.snapshot()).id);
    write(ws.path, { file: "tainted" });
    squat(stagingOf(ws), outside);
    await ws.cleanup();
    expect(Object.keys(readDisk(ws.path))).toEqual(["file"]);
    expect(texts(readDisk(ws.path))).toEqual({ file: "clean" });
    expect(outside.touches()).toEqual([]);
  });

  test("is not made outside while the workspace's own directory is swapped for a symlink", async (context) => {
    directoryOnly(context);
    const { ws, versions, outside } = await stage();
    await racing(outside, dirname(ws.path), ["main"], async () => {
      for (let round = 0; round < 20 * ROUNDS; round++) await mayFail(ws.revert(versions[round % 2].id));
    });
    expect(outside.touches()).toEqual([]);
  });
});
