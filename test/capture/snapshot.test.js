import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readInodes, readSnapshot, texts } from "../support/disk.js";
import { mountBind, mountTmpfs } from "../support/mounts.js";
import { directoryOnly, lose, open, refusal, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";
import { MiB, manyFiles } from "./specimens.js";

test("a snapshot follows the active one, becomes active, and leaves the default", async () => {
  const { ws } = await sandbox({ a: "1", "d/b": "22", gone: "" });
  const first = await ws.snapshot();
  await ws.setDefault(first.id);
  write(ws.path, { a: "333", "new/c": "4444" });
  write(ws.statePath, { memory: "55555" });
  fs.rmSync(join(ws.path, "gone"));

  const second = await ws.snapshot({ name: "second", description: "why", labels: { step: "2" } });
  expect(first.parent).toBeNull();
  expect(second).toMatchObject({ parent: first.id, workspace: ws.id, name: "second", labels: { step: "2" } });
  expect(second.stats).toEqual({
    ...{ entries: 5, files: 3, bytes: 9, stateBytes: 5 },
    ...{ added: 2, modified: 1, deleted: 1, changedBytes: 7 },
  });
  expect(await ws.info()).toMatchObject({ active: second.id, default: first.id });
});

test("an empty workspace is refused, unless that is allowed or it has an active snapshot", async () => {
  const { store, ws } = await sandbox({ excluded: "" }, { exclude: ["excluded"] });
  await refusal(ws.snapshot(), "EMPTY_WORKSPACE");
  expect(await store.snapshots.list()).toEqual([]);
  const first = await ws.snapshot({ allowEmpty: true });
  expect((await ws.snapshot()).digest).toBe(first.digest);
});

test.for(["path", "statePath"])("a missing %s is an error, not a deletion of everything", async (which) => {
  const { ws } = await sandbox({ a: "1" });
  const saved = await ws.snapshot();
  lose(ws, which);
  expect((await refusal(ws.snapshot(), "IO")).details).toMatchObject({ path: ws[which], errno: "ENOENT" });
  expect((await ws.info()).active).toBe(saved.id);
});

test.for([
  ["file", "d/secret", 0],
  ["directory", "d", 0],
  ["directory that only lists", "d", 0o400],
])("an unreadable %s fails the snapshot by name", async ([, path, mode], context) => {
  directoryOnly(context);
  const { store, ws } = await userSandbox({ f: "old" });
  await asUser(async () => {
    const first = await ws.snapshot();
    write(ws.path, { f: "new", "d/secret": "text" });
    fs.chmodSync(join(ws.path, path), mode);
    expect((await refusal(ws.snapshot(), "IO")).details).toMatchObject({ path, errno: "EACCES" });
    expect((await store.snapshots.list()).map(({ id }) => id)).toEqual([first.id]);

    fs.chmodSync(join(ws.path, path), 0o700);
    expect(texts(await readSnapshot(store, (await ws.snapshot()).id))).toEqual({ f: "new", "d/secret": "text" });
  });
});

describe("what is skipped", () => {
  test("is a socket but not .git, and nothing is written in the workspace", async () => {
    const { root, store, ws } = await sandbox({ ".git/HEAD": "1", "sub/.git": "2", "node_modules/m": "3" });
    const server = createServer().listen(join(ws.path, "sub/socket"));
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const inWorkspace = () => Object.entries(readInodes(root)).filter(([path]) => path.startsWith("main"));
    const [before, { "sub/socket": socket, ...others }] = [inWorkspace(), readDisk(ws.path)];

    for (const saved of [await ws.snapshot(), await ws.snapshot()]) {
      expect(saved.skipped).toEqual([{ path: "sub/socket", area: "files", reason: "socket" }]);
      expect(await readSnapshot(store, saved.id)).toEqual(others);
    }
    expect(inWorkspace()).toEqual(before);
    expect(readDisk((await ws.fork()).path)).toEqual(others);
    await ws.revert(null);
    expect(readDisk(ws.path)).toEqual({ sub: expect.anything(), "sub/socket": socket });
  });

  test("is the store inside the workspace, which a revert to empty spares", async (context) => {
    directoryOnly(context);
    const path = scratch();
    const store = await open(join(path, "deep/store"));
    const ws = await store.workspaces.create({ path });
    write(path, { a: "1", "deep/b": "2" });
    const [first, second] = [await ws.snapshot(), await ws.snapshot()];
    expect(second.digest).toBe(first.digest);
    expect(second.skipped).toEqual([{ path: "deep/store", area: "files", reason: "store" }]);
    expect(texts(readDisk((await ws.fork()).path))).toEqual({ a: "1", "deep/b": "2" });

    await ws.revert(null);
    expect([fs.readdirSync(path), fs.readdirSync(join(path, "deep"))]).toEqual([["deep"], ["store"]]);
    expect(texts(await readSnapshot(store, first.id))).toEqual({ a: "1", "deep/b": "2" });
  });

  test("is any other mount, which no revert touches", async (context) => {
    const { root, store, ws } = await sandbox({ "d/other/hidden": "1", "d/file": "2", "d/plain": "3" });
    const unmounted = await ws.snapshot();
    write(root, { "outside/x": "bound" });
    write(mountTmpfs(context, { at: join(ws.path, "d/other") }), { x: "mounted" });
    mountBind(context, join(root, "outside"), join(ws.path, "d/bound"));
    mountBind(context, join(root, "outside/x"), join(ws.path, "d/file"));

    const saved = await ws.snapshot();
    const mounts = ["d/bound", "d/file", "d/other"];
    expect(saved.skipped).toEqual(mounts.map((path) => ({ path, area: "files", reason: "mount" })));
    expect(texts(await readSnapshot(store, saved.id))).toEqual({ "d/plain": "3" });
    expect((await ws.revert(unmounted.id)).kept.map(({ path }) => path)).toEqual(["d/file", "d/other"]);
    await ws.revert(null);
    expect(texts(readDisk(ws.path))).toEqual({ "d/bound/x": "bound", "d/file": "bound", "d/other/x": "mounted" });
  });

  test("is a file over maxFileSize, though never one of the state", async () => {
    const { store, ws } = await sandbox({ fits: "1234", over: "12345" }, { maxFileSize: 4 });
    write(ws.statePath, { memory: "12345" });
    const saved = await ws.snapshot();
    expect(saved.skipped).toEqual([{ path: "over", area: "files", reason: "too-large" }]);
    expect(texts(await readSnapshot(store, saved.id))).toEqual({ fits: "1234" });
    expect(texts(await readSnapshot(store, saved.id, "state"))).toEqual({ memory: "12345" });
  });
});

describe.for([0, 2])("files that change under a snapshot with %i threads", (threads) => {
  test("are saved as they are when their turn comes", async () => {
    const names = ["appended", "truncated", "deleted", "grown", "linked", "gone/f"];
    const files = Object.fromEntries(names.map((name) => [`z/${name}`, "before"]));
    const { store, ws } = await sandbox(files, { store: { threads } });
    const at = (name) => join(ws.path, "z", name);
    let meddle = () => {
      fs.appendFileSync(at("appended"), " and after");
      fs.truncateSync(at("truncated"), 2);
      fs.writeFileSync(at("grown"), noise(5 * MiB, 0));
      for (const name of ["deleted", "linked", "gone"]) fs.rmSync(at(name), { recursive: true });
      fs.symlinkSync("appended", at("linked"));
      meddle = undefined;
    };
    const scanned = names.length + 2;
    const saved = await ws.snapshot({
      onProgress: ({ phase, done }) => phase === "scan" && done === scanned && meddle?.(),
    });

    expect(texts(await readSnapshot(store, saved.id))).toEqual(texts(readDisk(ws.path)));
    expect([saved.unstable, (await readSnapshot(store, saved.id))["z/linked"].type]).toEqual([[], "symlink"]);
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  });

  test("are read again, and listed as unstable if they never rest under freeze", async () => {
    const { store, ws } = await sandbox({ log: noise(5 * MiB, 0) }, { store: { threads } });
    const path = join(ws.path, "log");
    const appending = (times) => ({
      onProgress: ({ phase }) => phase === "read" && times-- > 0 && fs.appendFileSync(path, "more"),
    });
    const rested = await ws.snapshot(appending(1));
    expect(rested.unstable).toEqual([]);
    expect(await readSnapshot(store, rested.id)).toEqual(readDisk(ws.path));

    const restless = await ws.snapshot({ rescan: true, freeze() {}, ...appending(Number.POSITIVE_INFINITY) });
    expect(restless.unstable).toEqual([{ path: "log", area: "files" }]);
    const stored = fs.readFileSync(join((await store.workspaces.create({ from: restless.id })).path, "log"));
    expect(stored.length).toBe(restless.stats.bytes);
    expect(stored.equals(fs.readFileSync(path).subarray(0, stored.length))).toBe(true);
    expect(await summary(ws.changes())).toEqual(["modified log"]);
  });

  test("never fail it, and the next one is exact", async () => {
    const paths = Object.keys(manyFiles(1200));
    const { store, ws } = await sandbox(manyFiles(1200), { store: { threads } });
    const edits = [(path) => fs.appendFileSync(path, "more"), (path) => fs.truncateSync(path), fs.rmSync];
    let step = 0;
    const churn = setInterval(
      () => step < paths.length && edits[step % 3](join(ws.path, paths[(step++ * 7) % 1200])),
    );
    const saved = await ws.snapshot().finally(() => clearInterval(churn));

    for (const [path, { size, content }] of Object.entries(await readSnapshot(store, saved.id))) {
      const original = `file ${path.split("/f")[1]}`;
      if (path.includes("/")) expect([original, `${original}more`, original.slice(0, size)]).toContain(content);
    }
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(readDisk(ws.path));
  });
});

describe("freeze and thaw", () => {
  test("enclose all reading of files and state", async () => {
    const { store, ws } = await sandbox();
    const writeBoth = (text) => async () => {
      for (const path of [ws.path, ws.statePath]) await fs.promises.writeFile(join(path, "f"), text);
    };
    const saved = await ws.snapshot({ freeze: writeBoth("frozen"), thaw: writeBoth("thawed") });
    for (const area of ["files", "state"]) {
      expect(texts(await readSnapshot(store, saved.id, area))).toEqual({ f: "frozen" });
      expect(await summary(ws.changes({ area }))).toEqual(["modified f"]);
    }
  });

  test.for([
    ["freeze fails", "ABORTED", () => Promise.reject(new Error("no"))],
    ["reading fails", "IO", (ws) => lose(ws)],
  ])("thaw runs when %s", async ([, code, freeze]) => {
    const { store, ws } = await sandbox({ a: "1" });
    let thawed = 0;
    await refusal(ws.snapshot({ freeze: () => freeze(ws), thaw: () => thawed++ }), code);
    expect(thawed).toBe(1);
    expect(await store.snapshots.list()).toEqual([]);
  });
});
