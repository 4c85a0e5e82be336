import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { manyFiles } from "../capture/specimens.js";
import { readDisk, readInodes, readSnapshot, texts } from "../support/disk.js";
import { directoryOnly, lose, refusal, sandbox, summary, write } from "../support/sandbox.js";

const listed = ({ changes }) => changes.map(({ kind, area, path }) => `${kind} ${area}:${path}`);

test("a revert restores files and state, moves active, and keeps snapshots and default", async () => {
  const { store, ws } = await sandbox({ edited: "1", "gone/a": "2" });
  write(ws.statePath, { memory: "3" });
  const [files, state, first] = [readDisk(ws.path), readDisk(ws.statePath), await ws.snapshot()];
  write(ws.path, { edited: "4", "new/b": "5" });
  const second = await ws.snapshot();
  await ws.setDefault(second.id);
  fs.rmSync(join(ws.path, "gone"), { recursive: true });
  write(ws.statePath, { memory: "6" });

  const inodes = [readInodes(ws.path), readInodes(ws.statePath)];
  const planned = await ws.revert(first.id, { dryRun: true });
  expect([readInodes(ws.path), readInodes(ws.statePath)]).toEqual(inodes);
  expect([(await ws.info()).active, await ws.undoPoints()]).toEqual([second.id, []]);

  const result = await ws.revert(first.id);
  expect(listed(result)).toEqual([
    "modified files:edited",
    "added files:gone",
    "deleted files:new",
    "modified state:memory",
  ]);
  expect(planned).toEqual({ ...result, dryRun: true, undoPoint: null });
  expect([readDisk(ws.path), readDisk(ws.statePath)]).toEqual([files, state]);
  expect(await ws.info()).toMatchObject({ active: first.id, default: second.id });
  expect(await store.snapshots.list()).toHaveLength(2);
});

test("of 1,000 files, only the edited one is touched", async () => {
  const { ws } = await sandbox(manyFiles(1000));
  const saved = await ws.snapshot();
  write(ws.path, { "d5/f500": "edited" });
  const before = readInodes(ws.path);
  await ws.revert(saved.id);
  const touched = Object.entries(readInodes(ws.path)).filter(([path, inode]) => before[path] !== inode);
  expect(touched.map(([path]) => path)).toEqual(["d5", "d5/f500"]);
});

test("a name that only another project has is not found", async () => {
  const { store, ws } = await sandbox({ mine: "unsaved" });
  const other = await store.workspaces.create();
  write(other.path, { theirs: "text" });
  const base = await other.snapshot({ name: "base" });
  await refusal(ws.revert("base"), "SNAPSHOT_NOT_FOUND");
  expect(texts(readDisk(ws.path))).toEqual({ mine: "unsaved" });
  await ws.revert(base.id);
  expect(readDisk(ws.path)).toEqual(readDisk(other.path));
});

test("a directory that is lost is rebuilt", async () => {
  const { ws } = await sandbox({ "d/a": "1" });
  const [original, saved] = [readDisk(ws.path), await ws.snapshot()];
  for (const which of ["path", "statePath"]) lose(ws, which);
  await ws.revert(saved.id);
  expect([readDisk(ws.path), readDisk(ws.statePath)]).toEqual([original, {}]);
});

test("state stays as it is on request, and must fit otherwise", async () => {
  const { ws } = await sandbox({ a: "saved" }, { compat: { golden: "1" } });
  write(ws.statePath, { memory: "saved" });
  const saved = await ws.snapshot();
  await ws.update({ compat: { golden: "2" } });
  write(ws.path, { a: "edited" });
  write(ws.statePath, { memory: "edited" });
  await refusal(ws.revert(saved.id), "SNAPSHOT_NOT_RESTORABLE");
  await ws.revert(saved.id, { state: false });
  expect([texts(readDisk(ws.path)), texts(readDisk(ws.statePath))]).toEqual([{ a: "saved" }, { memory: "edited" }]);
});

test("touch gives the present time to the files written and to no others, and is no change", async () => {
  const { ws } = await sandbox({ edited: "1", same: "2", "gone/a": "3" });
  for (const path of ["edited", "same", "gone/a"]) fs.utimesSync(join(ws.path, path), 1, 1);
  const saved = await ws.snapshot();
  write(ws.path, { edited: "4" });
  fs.rmSync(join(ws.path, "gone"), { recursive: true });
  const mtime = (path) => fs.statSync(join(ws.path, path)).mtimeMs;
  const built = mtime("edited");

  expect((await ws.revert(saved.id, { touch: true })).unapplied).toEqual([]);
  expect(Math.min(mtime("edited"), mtime("gone/a"))).toBeGreaterThanOrEqual(built);
  expect(mtime("same")).toBe(1000);
  expect((await ws.snapshot({ rescan: true })).digest).toBe(saved.digest);
});

describe.for([undefined, ["d/f"]])("with paths %j, nothing is written through", (paths) => {
  test.for([
    ["a symlink in place of a directory", "d", (outside, at) => fs.symlinkSync(outside, at)],
    ["a symlink in place of a file", "d/f", (outside, at) => fs.symlinkSync(join(outside, "f"), at)],
    ["a hard link", "d/f", (outside, at) => fs.linkSync(join(outside, "f"), at)],
  ])("%s", async ([what, path, link], context) => {
    if (what === "a hard link") directoryOnly(context);
    const { root, ws } = await sandbox({ "d/f": "saved" });
    const [original, saved] = [readDisk(ws.path), await ws.snapshot()];
    write(root, { "outside/f": "not ours" });
    const outside = readDisk(join(root, "outside"));
    fs.rmSync(join(ws.path, path), { recursive: true });
    link(join(root, "outside"), join(ws.path, path));

    await ws.revert(saved.id, { paths, touch: false });
    expect(readDisk(ws.path)["d/f"]).toEqual(original["d/f"]);
    expect(readDisk(join(root, "outside"))).toEqual(outside);
  });
});

describe("with paths", () => {
  test("the rest, the state and active stay, and undo takes back those paths alone", async () => {
    const { ws } = await sandbox({ "a/x": "1", "b/x": "1" });
    const first = await ws.snapshot();
    const second = await ws.snapshot();
    write(ws.path, { "a/x": "2", "a/new": "2", "b/x": "2" });
    write(ws.statePath, { memory: "2" });
    const inodes = readInodes(ws.path);

    expect((await ws.revert(first.id, { paths: ["a/", "./a/x"] })).active).toBe(second.id);
    expect(texts(readDisk(ws.path))).toEqual({ "a/x": "1", "b/x": "2" });
    expect(readInodes(ws.path)).toMatchObject({ b: inodes.b, "b/x": inodes["b/x"] });
    expect(texts(readDisk(ws.statePath))).toEqual({ memory: "2" });

    write(ws.path, { "b/x": "3" });
    await ws.undo();
    expect(texts(readDisk(ws.path))).toEqual({ "a/x": "2", "a/new": "2", "b/x": "3" });
  });

  test("missing directories on the way are made, without their other content", async () => {
    const { store, ws } = await sandbox({ "a/b/wanted": "1", "a/b/other": "2" });
    fs.chmodSync(join(ws.path, "a"), 0o750);
    const [{ "a/b/other": _, ...wanted }, saved] = [readDisk(ws.path), await ws.snapshot()];
    fs.rmSync(join(ws.path, "a"), { recursive: true });
    await ws.revert(saved.id, { paths: ["a/b/wanted"], touch: false });
    expect(readDisk(ws.path)).toEqual(wanted);
    expect(await readSnapshot(store, (await ws.snapshot()).id)).toEqual(wanted);
  });

  test.for([
    [["a", "nowhere"], "PATH_NOT_FOUND"],
    [["../a"], "INVALID_ARGUMENT"],
    [[], "INVALID_ARGUMENT"],
  ])("%j is refused", async ([paths, code]) => {
    const { ws } = await sandbox({ a: "unsaved" });
    await refusal(ws.revert(null, { paths }), code);
    expect(texts(readDisk(ws.path))).toEqual({ a: "unsaved" });
  });
});

test.for([0o022, 0o077])("modes are the same by every route under umask %i", async (umask) => {
  const modes = { private: 0o600, tool: 0o755, setuid: 0o4755, open: 0o666, empty: 0o775 };
  const { store, ws } = await sandbox({ private: "", tool: "", setuid: "", open: "", "empty/": "" });
  const setModes = (modeOf) => {
    for (const path of Object.keys(modes)) fs.chmodSync(join(ws.path, path), modeOf(path));
  };
  setModes((path) => modes[path]);
  const [original, saved] = [readDisk(ws.path), await ws.snapshot()];
  const old = process.umask(umask);
  onTestFinished(() => void process.umask(old));

  for (const paths of [undefined, Object.keys(modes)]) {
    setModes(() => 0o700);
    await ws.revert(saved.id, { paths, touch: false });
    expect(readDisk(ws.path)).toEqual(original);
  }
  for (const fork of [await ws.fork(), await store.workspaces.create({ from: saved.id })]) {
    expect(readDisk(fork.path)).toEqual(original);
    expect(fs.statSync(fork.path).mode).toBe(fs.statSync(ws.path).mode);
  }
});

describe("what no snapshot covers", () => {
  test("survives if it is excluded now", async () => {
    const { ws } = await sandbox({ "data/x": "saved" });
    const saved = await ws.snapshot();
    await ws.update({ exclude: ["data/"] });
    write(ws.path, { "data/x": "precious", "new/data/y": "precious", "new/other": "" });
    expect((await ws.revert(saved.id)).kept).toEqual([
      { path: "data", area: "files", reason: "excluded" },
      { path: "new", area: "files", reason: "holds-kept-paths" },
    ]);
    expect(texts(readDisk(ws.path))).toEqual({ "data/x": "precious", "new/data/y": "precious" });
  });

  test("survives if the target excluded or skipped it", async () => {
    const { ws } = await sandbox({ a: "1", large: "12345" }, { exclude: ["data/"], maxFileSize: 4 });
    const saved = await ws.snapshot();
    await ws.update({ exclude: [], maxFileSize: null });
    write(ws.path, { "data/x": "precious", "new/data/y": "precious", "new/other": "" });
    await ws.revert(saved.id);
    expect(texts(readDisk(ws.path))).toEqual({
      a: "1",
      large: "12345",
      "data/x": "precious",
      "new/data/y": "precious",
    });
  });

  test("is not replaced by the target's file, nor is the directory that holds it", async () => {
    const { ws } = await sandbox({ grown: "1", d: "file" }, { exclude: [".env"], maxFileSize: 4 });
    const saved = await ws.snapshot();
    fs.rmSync(join(ws.path, "d"));
    write(ws.path, { grown: "12345", "d/.env": "key" });
    for (const paths of [undefined, ["d", "grown"]]) {
      expect((await ws.revert(saved.id, { paths })).kept.map(({ reason }) => reason)).toEqual([
        "holds-kept-paths",
        "too-large",
      ]);
      expect(texts(readDisk(ws.path))).toEqual({ grown: "12345", "d/.env": "key" });
    }
  });
});

describe("freeze and thaw", () => {
  test("enclose the swap, and what was written until the freeze is in the undo point", async () => {
    const { ws } = await sandbox({ a: "saved", b: "saved" }, { exclude: [".env"] });
    const saved = await ws.snapshot();
    write(ws.path, { a: "edited", "new/c": "edited" });
    const seen = [];
    const read = () => fs.readFileSync(join(ws.path, "a"), "utf8");
    await ws.revert(saved.id, {
      onProgress: ({ phase }) => phase === "write" && seen.length === 0 && seen.push("staged"),
      freeze: () => [seen.push(read()), write(ws.path, { b: "late", "new/.env": "late" })],
      thaw: () => seen.push(read()),
    });
    expect(seen).toEqual(["staged", "edited", "saved"]);
    expect(texts(readDisk(ws.path))).toEqual({ a: "saved", b: "saved", "new/.env": "late" });
    await ws.undo();
    expect(texts(readDisk(ws.path))).toEqual({ a: "edited", b: "late", "new/c": "edited", "new/.env": "late" });
  });

  const fail = () => Promise.reject(new Error("no answer"));

  test("a freeze that fails changes nothing, and is followed by thaw", async () => {
    const { ws } = await sandbox({ a: "unsaved" });
    let thawed = 0;
    await refusal(ws.revert(null, { freeze: fail, thaw: () => thawed++ }), "ABORTED");
    expect([thawed, fs.readdirSync(ws.path), await summary(ws.changes())]).toEqual([1, ["a"], ["added a"]]);
  });

  test("a thaw that fails says that the revert is done", async () => {
    const { ws } = await sandbox({ a: "unsaved" });
    const { details, message } = await refusal(ws.revert(null, { thaw: fail }), "ABORTED");
    expect(details).toMatchObject({ hook: "thaw", result: { undoPoint: (await ws.undoPoints())[0].id } });
    expect(message).toMatch(/no answer.*revert itself is done/);
    expect(readDisk(ws.path)).toEqual({});
  });
});
